"""Seeded studies behind the figures of docs/statistics.md: python -m load.statistics [delays|looking]"""

import click

from load.statistics import delays, looking

STUDIES = {"delays": delays.study, "looking": looking.study}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(STUDIES)))
@click.option("--scale", type=click.IntRange(1), default=1, help="Multiplies the number of runs.")
def main(names, scale):
    """Together they take about ten minutes of one core."""
    for name in names or STUDIES:
        for title, figures in STUDIES[name](scale):
            click.echo(title)
            for label, figure in figures.items():
                click.echo(f"  {label:<42}{figure:>9{',' if isinstance(figure, int) else '.3f'}}")


main()
