"""Replaces the workers of an earlier release while events flow, with less memory than their state needs."""

import asyncio
from contextlib import ExitStack
from pathlib import Path

import click

from betastream.runtime.processes import LOOPBACK, free_port
from load.disk.history import History
from load.harness.bench import Bench, benchmark
from load.harness.processes import peak_bytes, pinned, ready
from load.harness.progress import following


@benchmark
@click.option("--old", type=click.Path(exists=True, path_type=Path), required=True, help="Its `betastream`.")
@click.option("--facts", type=click.IntRange(100_000), default=10_000_000)
@click.option("--memory-budget", metavar="SIZE", default="512MiB")
@click.option("--rolling", is_flag=True, help="Start the new worker before the old ones are stopped.")
async def main(bench: Bench, old: Path, facts: int, memory_budget: str, rolling: bool) -> None:
    """Two old workers count until half of the events are in, and a new one must finish with exact counts."""
    history = History(facts, bench.seed)
    expected = history.expected()
    async with bench.fresh_topics() as topics, following(bench.cluster, topics.snapshots) as progress:
        filling = asyncio.create_task(history.fill(bench.cluster, topics))
        command = [str(old), "run", f"--brokers={bench.cluster.brokers}", f"--name={topics.name}"]
        arguments = ["--memory-budget", memory_budget, "--data", str(bench.folder / "data")]
        with ExitStack() as stack:
            await asyncio.sleep(2)  # for the inputs to be created
            olds = [
                stack.enter_context(
                    pinned(
                        "an old worker",
                        [*command, f"--http={LOOPBACK}:{free_port()}"],
                        bench.folder / f"old-{number}.log",
                        bench.core,
                    )
                )
                for number in range(2)
            ]
            while progress.total < expected.total() / 2:
                for each in olds:
                    each.check()
                await asyncio.sleep(0.1)
            print(
                f"the old workers have counted {progress.total:,} of {expected.total():,} facts", flush=True
            )
            if rolling:
                worker = stack.enter_context(bench.worker(topics.name, "", arguments))
                await asyncio.sleep(20)
            print("they ended with status", [await asyncio.to_thread(each.stop) for each in olds], flush=True)
            if not rolling:
                worker = stack.enter_context(bench.worker(topics.name, "", arguments))
            await ready(worker)
            await filling
            await progress.reach(expected, worker.check)
            print(f"the counts are right, and the new worker's peak was {peak_bytes(worker) >> 20:,} MiB")


if __name__ == "__main__":
    main()
