"""Follows an engine's counts in its output topic, and times them."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any

import numpy as np
import orjson

from betastream.errors import BetastreamError
from betastream.kafka.connect.cluster import Cluster
from betastream.kafka.read.follow import follow
from load.harness import admin
from load.harness.workloads import Counts

STALL_S = 60
# Counts come in bursts, so a rate over less time than this says nothing.
_SHORTEST_S = 0.5
# With `assigned`, these rise by one for each event that counts.
RESULTS = ("successes", "failures", "pending_successes")

Snapshot = dict[str, Any]
Curve = list[tuple[float, int]]
"""Times in seconds, each with the work done by then."""


def counts_of(snapshot: Snapshot, fields: Sequence[str]) -> Counts:
    """`assigned` and the given fields of each metric, where they are above zero."""
    experiment = snapshot["experiment"]
    counts = {(experiment, "", arm["arm"], "assigned"): arm["assigned"] for arm in snapshot["arms"]}
    for metric, results in snapshot["metrics"].items():
        for arm in results["arms"]:
            for field in fields:
                counts[experiment, metric, arm["arm"], field] = arm.get(field, 0)
    return +Counter(counts)


class Progress:
    """The latest snapshot under each key of a topic, and the sum of their counts over time."""

    def __init__(self, fields: Sequence[str]) -> None:
        self._fields = fields
        self.total = 0
        self.curve: Curve = []
        self.listeners: list[Callable[[Snapshot], None]] = []
        self._latest: dict[bytes, tuple[int, Counts]] = {}
        self._moved = time.time()

    def take(self, key: bytes, snapshot: Snapshot, written_s: float) -> None:
        version, before = self._latest.get(key, (-1, Counter()))
        if snapshot["version"] < version:
            return
        counts = counts_of(snapshot, self._fields)
        self._latest[key] = snapshot["version"], counts
        if counts != before:
            self.total += counts.total() - before.total()
            self.curve.append((written_s, self.total))
            self._moved = time.time()
        for listener in self.listeners:
            listener(snapshot)

    def counts(self) -> Counts:
        counts: Counts = Counter()
        for _, part in self._latest.values():
            counts.update(part)
        return counts

    async def begin(self, check: Callable[[], None]) -> None:
        """Wait for the first counts."""
        deadline = time.time() + STALL_S
        while not self.total:
            check()
            if time.time() > deadline:
                raise BetastreamError(f"nothing was counted in {STALL_S} s")
            await asyncio.sleep(0.1)

    async def reach(self, expected: Counts, check: Callable[[], None], stall_s: float = STALL_S) -> None:
        """Wait until the counts are exactly those expected. Fails if they stop anywhere else."""
        goal = expected.total()
        self._moved = time.time()
        while self.total != goal or self.counts() != expected:
            check()
            if time.time() > self._moved + stall_s:
                counts = self.counts()
                wrong = sorted(key for key in counts | expected if counts[key] != expected[key])
                cases = "; ".join(f"{key} is {counts[key]}, not {expected[key]}" for key in wrong[:3])
                raise BetastreamError(f"{len(wrong)} counts are wrong and have stopped moving: {cases}")
            await asyncio.sleep(0.1)


@asynccontextmanager
async def following(
    cluster: Cluster,
    topic: str,
    fields: Sequence[str] = RESULTS,
    decode: Callable[[bytes], Snapshot] = orjson.loads,
) -> AsyncIterator[Progress]:
    """Read a topic from its start, in the background. It need not exist yet."""
    progress = Progress(fields)

    async def read() -> None:
        # `follow` would wait too, but looks only once a second, and says so.
        while topic not in await admin.topics_under(cluster, topic.rpartition(".")[0]):
            await asyncio.sleep(0.25)
        async with aclosing(follow(cluster, topic)) as batches:
            async for records in batches:
                for record in records:
                    progress.take(record.key, decode(record.value), record.timestamp / 1000)
                await asyncio.sleep(0)

    reader = asyncio.create_task(read())
    try:
        yield progress
    finally:
        reader.cancel()
        with suppress(asyncio.CancelledError):
            await reader


def middle_rate(curve: Curve, events: int) -> float:
    """Events a second between 10% and 90% of the way, or NaN if that is too short to time."""
    times, done = np.array(curve).T
    shares = np.maximum.accumulate(done) / done[-1]
    # The first output can be far past 10%. The work before it has no known start, so it is left out.
    first = max(0.1, shares[shares > 0][0])
    start, end = np.interp([first, 0.9], shares, times)
    return (
        float(events * (0.9 - first) / (end - start))
        if first < 0.5 and end - start >= _SHORTEST_S
        else float("nan")
    )
