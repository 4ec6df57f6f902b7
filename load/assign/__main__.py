import click

from load.assign import changes, speed
from load.harness.bench import Bench, benchmark

PARTS = ("speed", "kill-switch", "swing")


@benchmark
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option(
    "--units", type=click.IntRange(1_000), default=1_000_000, help="Stored before assigning is timed."
)
@click.option("--seconds", type=click.FloatRange(0, min_open=True), default=10.0, help="Of each timing.")
@click.option("--repeats", type=click.IntRange(1), default=5, help="Of the kill switch.")
async def main(bench: Bench, parts: tuple[str, ...], units: int, seconds: float, repeats: int) -> None:
    """Time the routes that applications call. All the servers share one core. By default, every part."""
    parts = parts or PARTS
    if "speed" in parts:
        await speed.measure(bench, units, seconds)
    if "kill-switch" in parts:
        await changes.kill_switch(bench, repeats)
    if "swing" in parts:
        await changes.swing(bench)


if __name__ == "__main__":
    main()
