"""What betastream costs when it has nothing to count: `--help`, start-up, and an idle worker."""

import asyncio
import statistics
import subprocess
import sys
import time

import click

from load.harness.bench import Bench, benchmark
from load.harness.processes import cpu_s, ready
from load.harness.progress import following


@benchmark
@click.option("--repeats", type=click.IntRange(1), default=3)
@click.option("--idle-seconds", type=click.IntRange(1), default=15)
async def main(bench: Bench, repeats: int, idle_seconds: int) -> None:
    """Time `betastream --help` and a start with no state, and measure an idle worker's CPU."""
    _report("betastream --help", [_help_s() for _ in range(repeats)])
    _report("start to ready, with no state and no topics", [await _start_s(bench) for _ in range(repeats)])
    print(f"idle, with 20 experiments: {await _idle_share(bench, idle_seconds):.1%} of a core")


def _report(title: str, times_s: list[float]) -> None:
    each = ", ".join(f"{seconds:.2f}" for seconds in times_s)
    print(f"{title}: {statistics.median(times_s):.2f} s ({each})", flush=True)


def _help_s() -> float:
    began = time.perf_counter()
    subprocess.run([sys.executable, "-m", "betastream", "--help"], check=True, capture_output=True)
    return time.perf_counter() - began


async def _start_s(bench: Bench) -> float:
    async with bench.fresh_topics() as topics:
        with bench.worker(topics.name) as worker:
            return await ready(worker)


async def _idle_share(bench: Bench, seconds: int) -> float:
    async with (
        bench.inputs("standard", 20_000) as inputs,
        following(bench.cluster, inputs.topics.snapshots) as progress,
    ):
        with bench.worker(inputs.topics.name) as worker:
            await progress.reach(inputs.workload.expected(), worker.check)
            before_s = cpu_s(worker)
            await asyncio.sleep(seconds)
            return (cpu_s(worker) - before_s) / seconds


if __name__ == "__main__":
    main()
