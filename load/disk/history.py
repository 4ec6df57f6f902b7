"""The standard workload at any length, in which a tenth of the events are for old units."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
from aiokafka import TopicPartition

from betastream.kafka.admin.topics import Topics
from betastream.kafka.connect.cluster import Cluster
from load.harness import admin, records
from load.harness.fill import FILL_UNITS, send
from load.harness.workloads import PARTITIONS, SHAPES, Counts, draw, experiment_name

_STANDARD = SHAPES["standard"]
# After those of the live traffic that follows.
EXPERIMENTS = [experiment_name(_STANDARD.experiments + number) for number in range(_STANDARD.experiments)]
_SPAN_MS, _DELAY_MS = 2 * 3_600_000, 1_000
_ASSIGNED_AGAIN = FILL_UNITS * 11 // 100 // PARTITIONS


class _Template:
    """Records that are spelt once, and then given each round's ids and time."""

    def __init__(self, spelt: Iterable[records.Record]) -> None:
        self._keys, self._values = map(b"\n".join, zip(*spelt, strict=True))

    def of_round(self, number: int, time_ms: int) -> Iterator[records.Record]:
        keys, values = (text.replace(b"ffffffff-", b"%08x-" % number) for text in (self._keys, self._values))
        values = values.replace(b"1970-01-01T00:00:00.000", str(np.datetime64(time_ms, "ms")).encode())
        return zip(keys.split(b"\n"), values.split(b"\n"), strict=True)


class History:
    """It is made in rounds, which differ only in their units' ids and times.

    Each round also goes back to an earlier one, drawn at random. Its silent units then report, and some
    of its units are assigned again.
    """

    def __init__(self, facts: int, seed: int) -> None:
        self._rounds = max(round(facts / 1.95 / FILL_UNITS), 1)
        self._revisited = np.random.default_rng(seed).integers(np.arange(self._rounds) + 1).tolist()
        drawn, shape = draw(_STANDARD, FILL_UNITS, seed), replace(_STANDARD, experiments=2 * len(EXPERIMENTS))
        drawn.ids[:, 0] |= 0xFFFFFFFF
        self._round = replace(drawn, shape=shape, experiment=drawn.experiment + _STANDARD.experiments)

    async def fill(self, cluster: Cluster, topics: Topics) -> int:
        """Returns the number of events."""
        names, streams = [topics.assignments, topics.outcomes], []
        await admin.create(cluster, names, PARTITIONS, {"retention.ms": "-1"})
        for partition in range(PARTITIONS):
            part = self._round[partition::PARTITIONS]
            zeros, again = np.zeros(len(part), np.int64), part[:_ASSIGNED_AGAIN]
            assignments = records.assignments(part, zeros), records.assignments(again, zeros[: len(again)])
            outcomes = (
                records.outcomes(each, zeros) for each in (part, replace(part, reported=~part.reported))
            )
            for topic, delay_ms, spelt in zip(names, (0, _DELAY_MS), (assignments, outcomes), strict=True):
                streams.append((TopicPartition(topic, partition), delay_ms, *map(_Template, spelt)))
        start_ms = int(time.time() * 1000) - _SPAN_MS - 60_000
        async with cluster.producer(max_batch_size=_STANDARD.batch_bytes) as producer:
            for number, earlier in enumerate(self._revisited):
                new_ms, old_ms = (start_ms + each * _SPAN_MS // self._rounds for each in (number, earlier))
                await asyncio.gather(
                    *(
                        send(
                            producer,
                            to,
                            chain(new.of_round(number, new_ms + ms), old.of_round(earlier, old_ms + ms)),
                        )
                        for to, ms, new, old in streams
                    )
                )
        return sum((await admin.end_offsets(cluster, names)).values())

    def expected(self) -> Counts:
        revisited, counts = len(set(self._revisited)), Counter[tuple[str, str, str, str]]()
        completed = replace(self._round, reported=self._round.reported | True)
        for workload, times in ((completed, revisited), (self._round, self._rounds - revisited)):
            counts.update({key: count * times for key, count in workload.expected().items()})
        return counts
