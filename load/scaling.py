"""Two workers against one, on the cores that the broker has too."""

import asyncio
import os
import statistics
import time
from contextlib import ExitStack

import click
import psutil

from load.harness.bench import Bench, benchmark
from load.harness.fill import Inputs
from load.harness.processes import Team, cpu_s
from load.harness.progress import following, middle_rate


@benchmark
@click.option("--units", type=click.IntRange(1_000), help="By default, 3 million.")
@click.option("--repeats", type=click.IntRange(1), default=3, help="Runs of each, for the median.")
async def main(bench: Bench, units: int | None, repeats: int) -> None:
    """Read the standard workload as a backlog, and say where the CPU went."""
    rates: dict[int, list[float]] = {1: [], 2: []}
    async with bench.inputs("standard", units) as inputs:
        for count in [*rates] * repeats:
            await inputs.forget_progress()
            rates[count].append(await _rate(bench, inputs, count))
    print(f"two against one: {statistics.median(rates[2]) / statistics.median(rates[1]):.2f}")


async def _rate(bench: Bench, inputs: Inputs, count: int) -> float:
    expected, events = inputs.workload.expected(), inputs.workload.events
    async with following(bench.cluster, inputs.topics.snapshots) as progress:
        with ExitStack() as stack:
            team = Team()
            for core in [bench.core, *os.sched_getaffinity(0)][:count]:
                team.append(stack.enter_context(bench.on(core).worker(inputs.topics.name)))
            while progress.total < expected.total() / 10:
                team.check()
                await asyncio.sleep(0.1)
            began = time.time(), sum(map(cpu_s, team)), psutil.cpu_times().idle, progress.total
            await progress.reach(expected, team.check)
            ended = time.time(), sum(map(cpu_s, team)), psutil.cpu_times().idle, progress.total
    took_s, used_s, idle_s, counted = (end - start for start, end in zip(began, ended, strict=True))
    rate, efficiency = middle_rate(progress.curve, events), events * counted / progress.total / used_s
    print(
        f"{count} worker(s): {rate:,.0f} events a second, and {efficiency:,.0f} "
        f"a CPU-second. They used {used_s / took_s:.2f} cores, and {idle_s / took_s:.2f} were idle",
        flush=True,
    )
    return rate


if __name__ == "__main__":
    main()
