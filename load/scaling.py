"""Events for each CPU-second with two workers, against one."""

import statistics
from dataclasses import replace

import click

from load.harness.bench import Bench, benchmark
from load.harness.fill import Inputs
from load.harness.processes import cpu_s
from load.harness.progress import following
from load.harness.workloads import PARTITIONS


@benchmark
@click.option("--rate", type=click.IntRange(1), default=200_000, help="Events a second, for all workers.")
@click.option("--units", type=click.IntRange(1_000), default=1_500_000)
@click.option("--repeats", type=click.IntRange(1), default=3, help="Runs of each, for the median.")
async def main(bench: Bench, rate: int, units: int, repeats: int) -> None:
    """Feed the standard workload live to one worker, then to two. Start-up is left out."""
    rates: dict[int, list[float]] = {1: [], 2: []}
    for count in [*rates] * repeats:
        async with bench.inputs("standard", units, fill=False) as inputs:
            rates[count].append(measured := await _events_per_cpu_second(bench, inputs, count, rate))
        print(f"{count} worker(s): {measured:,.0f} events a CPU-second; the counts are right", flush=True)
    print(f"two against one: {statistics.median(rates[2]) / statistics.median(rates[1]):.2f}")


async def _events_per_cpu_second(bench: Bench, inputs: Inputs, count: int, rate: int) -> float:
    workload = inputs.workload
    warm = len(workload) // 20 // PARTITIONS * PARTITIONS
    async with (
        following(bench.cluster, inputs.topics.snapshots) as progress,
        bench.team(inputs.topics.name, "", count) as team,
    ):
        await replace(inputs, workload=workload[:warm]).feed(rate)
        await progress.reach(workload[:warm].expected(), team.check)
        before_s = sum(map(cpu_s, team))
        await replace(inputs, workload=workload[warm:]).feed(rate)
        await progress.reach(workload.expected(), team.check)
        return workload[warm:].events / (sum(map(cpu_s, team)) - before_s)


if __name__ == "__main__":
    main()
