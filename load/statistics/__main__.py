"""The seeded studies behind docs/evidence.md: python -m load.statistics [WORLD ...]"""

import time

import click

from load.statistics.worlds import WORLDS, measure


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(WORLDS)), metavar="[WORLD]...")
@click.option("--runs", type=click.IntRange(1), default=400, show_default=True)
@click.option(
    "--arms", type=click.Choice([2, 3, 10]), multiple=True, help="Only with this many arms. Repeat it."
)
@click.option("--seed", type=click.IntRange(0), default=0, help="The number of the first run.")
def main(names, runs, arms, seed):
    """Prints each figure beside what it must be, and fails if one is off by more than chance allows."""
    missed = False
    click.echo(f"{'World':<18}{'Arms':>5}  {'Figure':<46}{'Runs':>5}{'Got':>8}  Must be")
    for name in names or WORLDS:
        for count in WORLDS[name].arms:
            if arms and count not in arms:
                continue
            for figure, values in measure(name, count, runs, seed):
                value, mark = figure.judge(values)
                missed |= mark == "MISS"
                got = f"{figure.label:<46}{len(values):>5}{figure.show(value):>8}"
                click.echo(f"{name:<18}{count:>5}  {got}  {figure.target:<14}{mark if figure.target else ''}")
    click.echo(f"{time.process_time():.0f} s of CPU")
    raise SystemExit(missed)


main()
