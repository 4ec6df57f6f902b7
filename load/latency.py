"""The time from an outcome's send to a snapshot that holds it, on one core."""

import click

from load.harness.bench import Bench, benchmark
from load.harness.drive import drive
from load.harness.traffic import Mix, Traffic


@benchmark
@click.option("--rate", type=click.IntRange(1), default=50_000, help="Events a second.")
@click.option("--seconds", type=click.IntRange(1), default=20)
@click.option("--workers", type=click.IntRange(1, 8), default=1, help="They share the one core.")
async def main(bench: Bench, rate: int, seconds: int, workers: int) -> None:
    """Time outcomes under `missing = "exclude"`, in 20 experiments of 3 arms."""
    mix = Mix(delay_ms=200, window_ms=2_000, late=0, malformed=0)
    async with bench.fresh_topics() as topics, bench.team(topics.name, mix.definitions(), workers) as team:
        report = await drive(bench.cluster, topics, Traffic(mix, bench.seed), rate, seconds, team.check)
    print(report)
    if report.fault:
        raise SystemExit(1)


if __name__ == "__main__":
    main()
