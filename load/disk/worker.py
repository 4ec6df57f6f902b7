"""Far more facts than its budget holds, through Kafka and one worker; then an edit, restarts and latency."""

import asyncio
import shutil
import time
from collections import defaultdict
from itertools import pairwise

import click
import numpy as np
from aiokafka import TopicPartition

from betastream.demo.worker import LocalWorker
from betastream.errors import BetastreamError
from betastream.kafka.admin.topics import DEFAULT_SHARDS, Topics
from betastream.worker.changelog.recovery import READ_OPTIONS, log_of
from load.disk.history import EXPERIMENTS, History
from load.harness.bench import Bench, benchmark
from load.harness.drive import drive
from load.harness.processes import cpu_s, peak_bytes, ready
from load.harness.progress import Progress, following, middle_rate
from load.harness.traffic import Mix, Traffic
from load.harness.workloads import Counts
from load.state import gauge

_MIX = Mix(delay_ms=200, window_ms=2_000, late=0, malformed=0)
_STALL_S = 300


def _definitions(first_window: str = "30d") -> str:
    windows = dict.fromkeys(EXPERIMENTS, "30d") | {EXPERIMENTS[0]: first_window}
    return _MIX.definitions() + "".join(f'[experiments.{e}]\nwindow = "{w}"\n' for e, w in windows.items())


def _say(line: str, worker: LocalWorker | None = None) -> None:
    print(
        line
        + (f"; peak {peak_bytes(worker) >> 20:,} MiB, {cpu_s(worker):.0f} s of CPU so far" if worker else ""),
        flush=True,
    )


@benchmark
@click.option("--facts", type=click.IntRange(100_000), default=100_000_000)
@click.option("--memory-budget", metavar="SIZE", default="1GiB")
@click.option("--seconds", type=click.IntRange(1), default=90, help="Of live traffic, for the latency.")
async def main(bench: Bench, facts: int, memory_budget: str, seconds: int) -> None:
    """Every window is 30 days long, and open. It takes about 330 bytes of disk for each fact."""
    history, data = History(facts, bench.seed), bench.folder / "data"
    arguments = ["--memory-budget", memory_budget, "--data", str(data)]
    async with bench.fresh_topics() as topics:
        events, expected = await history.fill(bench.cluster, topics), history.expected()
        facts = expected.total()
        _say(f"filled: {events:,} events, which hold {facts:,} facts")
        async with following(bench.cluster, topics.snapshots) as progress:
            with bench.worker(topics.name, _definitions(), arguments) as worker:
                await ready(worker)
                began_s = cpu_s(worker)
                await progress.reach(expected, worker.check, _STALL_S)
                rates = middle_rate(progress.curve, events), events / (cpu_s(worker) - began_s)
                _say("backlog: {:,.0f} events a second, {:,.0f} a CPU-second".format(*rates), worker)
                await _edit(worker, progress, expected)
            on_disk = sum(path.stat().st_size for path in data.glob("*/*"))
            in_kafka = await _changelog_bytes(bench, topics)
            _say(f"at rest: {on_disk / facts:.1f} bytes a fact on disk, {in_kafka / facts:.1f} in Kafka")
            with bench.worker(topics.name, _definitions("29d"), arguments) as worker:
                _say(f"restart on the same disk: ready in {await ready(worker):.1f} s", worker)
                await _afresh(worker, progress, expected)
                await _latency(bench, topics, worker, traffic := Traffic(_MIX, bench.seed), expected, seconds)
            shutil.rmtree(data, ignore_errors=True)
            expected = progress.counts()
            with bench.worker(topics.name, _definitions("29d"), arguments) as worker:
                await ready(worker, 3_600)
                took_s = gauge(worker, "recovery_seconds")
                await _afresh(worker, progress, expected)
                _say(
                    f"from the changelog: {took_s:.1f} s, {traffic.countable / took_s:,.0f} facts a second",
                    worker,
                )
            shutil.rmtree(data, ignore_errors=True)
    _say("the counts were right each time")


async def _afresh(worker: LocalWorker, progress: Progress, expected: Counts) -> None:
    """Wait for this worker's own snapshot of every experiment, and check them."""
    waiting = set(EXPERIMENTS)
    progress.listeners.append(lambda snapshot: waiting.discard(snapshot["experiment"]))
    while waiting:
        worker.check()
        await asyncio.sleep(0.1)
    await progress.reach(expected, worker.check)


async def _edit(worker: LocalWorker, progress: Progress, expected: Counts) -> None:
    seen_s, began_s = defaultdict[str, list[float]](list), time.time()
    windows_ms = set[int]()

    def note(snapshot: dict) -> None:  # type: ignore[type-arg]
        seen_s[snapshot["experiment"]].append(time.time())
        windows_ms.add(snapshot["metrics"]["default"]["window_ms"])

    progress.listeners.append(note)
    worker.config.write_text(_definitions("29d"))
    while 29 * 86_400_000 not in windows_ms:
        worker.check()
        if time.time() > began_s + _STALL_S:
            raise BetastreamError("the edit never showed")
        await asyncio.sleep(0.1)
    await progress.reach(expected, worker.check)
    times_s = ([began_s, *seen_s[name], time.time()] for name in EXPERIMENTS[1:])
    gap_s = max(later - sooner for each in times_s for sooner, later in pairwise(each))
    took_s = time.time() - began_s
    _say(f"edit of one window: shown in {took_s:.1f} s; the others waited {gap_s:.1f} s at most", worker)


async def _latency(
    bench: Bench, topics: Topics, worker: LocalWorker, traffic: Traffic, expected: Counts, seconds: int
) -> None:
    traffic.expected.update(expected)
    traffic.countable, ages_ms, began_s = expected.total(), [], time.time()
    async with following(bench.cluster, topics.snapshots) as progress:
        progress.listeners.append(
            lambda each: time.time() > began_s + 5 and ages_ms.append(each["detail_age_ms"])
        )  # type: ignore[arg-type,func-returns-value]
        report = await drive(bench.cluster, topics, traffic, 50_000, seconds, worker.check)
    print(report)
    if report.fault:
        raise BetastreamError(report.fault)
    _say(
        "age of the detail: p99 {:,.0f} ms, {:,.0f} ms at most".format(*np.percentile(ages_ms, [99, 100])),
        worker,
    )


async def _changelog_bytes(bench: Bench, topics: Topics) -> int:
    """What compaction would keep."""
    sizes = {}
    async with bench.cluster.consumer(**READ_OPTIONS) as consumer:
        for shard in range(DEFAULT_SHARDS):
            async for record in log_of(consumer, TopicPartition(topics.units, shard))(None):
                sizes[shard, record.key] = len(record.key) + len(record.value) if record.value else 0
    return sum(sizes.values())


if __name__ == "__main__":
    main()
