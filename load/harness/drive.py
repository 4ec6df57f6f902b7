"""Sends live traffic at a steady rate, and measures how closely the snapshots follow it."""

import asyncio
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from aiokafka import AIOKafkaProducer, TopicPartition

from betastream.errors import BetastreamError
from betastream.kafka.admin.topics import Topics
from betastream.kafka.connect.cluster import Cluster
from load.harness import admin
from load.harness.fill import send
from load.harness.progress import STALL_S, Progress, Snapshot, following
from load.harness.traffic import FIELDS, Batch, Cell, Traffic

_TICK_S = 0.02
_PATIENCE_S = 900


@dataclass(frozen=True)
class Report:
    events: int
    rate: float
    lags: list[int]
    """Events sent and not yet counted, each second."""
    latencies_s: list[float]
    fault: str | None
    """How the final counts differ from what was sent."""

    def __str__(self) -> str:
        lines = [f"Rate     {self.rate:,.0f} events/s achieved; {self.events:,} events in all"]
        if self.lags:
            lines.append(f"Lag      {np.median(self.lags):,.0f} events, and {max(self.lags):,} at most")
        if self.latencies_s:
            p50, p90, p99, most = np.percentile(self.latencies_s, [50, 90, 99, 100]) * 1000
            spread = f"p50 {p50:.0f} ms, p90 {p90:.0f} ms, p99 {p99:.0f} ms, max {most:.0f} ms"
            lines.append(f"Latency  {spread}, over {len(self.latencies_s):,} timed outcomes")
        return "\n".join([*lines, f"Counts   {f'WRONG: {self.fault}' if self.fault else 'right'}"])


class Stopwatch:
    """Times each probe from its send until a snapshot that holds it is read."""

    def __init__(self) -> None:
        self.latencies_s: list[float] = []
        self._sent: defaultdict[Cell, deque[float]] = defaultdict(deque)
        self._seen: Counter[Cell] = Counter()

    def start(self, probes: list[Cell], now: float) -> None:
        for cell in probes:
            self._sent[cell].append(now)

    def stop(self, snapshot: Snapshot, now: float) -> None:
        for arm in snapshot["metrics"]["default"]["arms"]:
            cell = snapshot["experiment"], arm["arm"]
            while self._seen[cell] < arm["crossovers"] and self._sent[cell]:
                self._seen[cell] += 1
                self.latencies_s.append(now - self._sent[cell].popleft())


async def drive(
    cluster: Cluster, topics: Topics, traffic: Traffic, rate: int, seconds: float, check: Callable[[], None]
) -> Report:
    """Wait for a worker, send for `seconds`, send the outcomes still due, and check the counts.

    `check` raises if a worker has died.
    """
    stopwatch = Stopwatch()
    lags: list[int] = []
    async with (
        following(cluster, topics.snapshots, FIELDS) as progress,
        cluster.producer(max_batch_size=256 << 10) as producer,
    ):
        await _first_snapshot(progress, check)
        progress.listeners.append(lambda snapshot: stopwatch.stop(snapshot, time.time()))
        began = now = time.time()
        events, achieved = 0, 0.0
        while now < began + seconds or traffic.outstanding:
            check()
            enrolling = now < began + seconds
            # A generator that falls behind does not make it up in one burst.
            owed = min(int((now + _TICK_S - began) * rate) - events, rate // 4 + 1) if enrolling else 0
            batch = traffic.batch(int(now * 1000), owed)
            stopwatch.start(batch.probes, time.time())
            await _send(producer, topics, batch)
            events += len(batch)
            await asyncio.sleep(now + _TICK_S - time.time())
            now = time.time()
            if enrolling:
                achieved = events / (now - began)
                if now > began + len(lags) + 1:
                    lags.append(traffic.countable - _counted(progress))
                    if len(lags) % 5 == 0:
                        print(f"{len(lags):5d} s  {achieved:,.0f} events/s, lag {lags[-1]:,}", flush=True)
        print("All is sent. Waiting for the last windows to close.", flush=True)
        fault = await _settle(cluster, topics, traffic, progress, check)
    return Report(events, achieved, lags, stopwatch.latencies_s, fault)


async def _first_snapshot(progress: Progress, check: Callable[[], None]) -> None:
    """Wait until the inputs are being read."""
    reading = asyncio.Event()
    progress.listeners.append(lambda snapshot: reading.set() if snapshot["as_of"] else None)
    deadline = time.time() + _PATIENCE_S
    while not reading.is_set():
        check()
        if time.time() > deadline:
            raise BetastreamError(f"no worker published a snapshot in {_PATIENCE_S // 60} minutes")
        await asyncio.sleep(0.1)


async def _send(producer: AIOKafkaProducer, topics: Topics, batch: Batch) -> None:
    sends = []
    for topic, records in (topics.assignments, batch.assignments), (topics.outcomes, batch.outcomes):
        partitions = await producer.partitions_for(topic)
        for partition in partitions:
            share = records[partition :: len(partitions)]
            sends.append(send(producer, TopicPartition(topic, partition), share))
    await asyncio.gather(*sends)


def _counted(progress: Progress) -> int:
    raised_by_events = ("assigned", "successes", "failures")
    return sum(count for (*_, field), count in progress.counts().items() if field in raised_by_events)


async def _settle(
    cluster: Cluster, topics: Topics, traffic: Traffic, progress: Progress, check: Callable[[], None]
) -> str | None:
    try:
        await progress.reach(traffic.expected, check, STALL_S + traffic.mix.window_ms / 1000)
    except BetastreamError as error:
        return str(error)
    # A worker that restarts may write a dead letter twice, so only a shortfall is a fault.
    letters = sum((await admin.end_offsets(cluster, [topics.dead_letters])).values())
    if letters < traffic.malformed:
        return f"{traffic.malformed:,} records were malformed, but there are {letters:,} dead letters"
    return None
