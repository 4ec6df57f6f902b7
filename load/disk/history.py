"""The standard workload at any length, in which a tenth of the events are for old units."""

import asyncio
import time
from collections import Counter
from dataclasses import replace
from itertools import chain

import numpy as np
from aiokafka import TopicPartition

from betastream.kafka.admin.topics import Topics
from betastream.kafka.connect.cluster import Cluster
from load.harness import admin, records
from load.harness.fill import FILL_UNITS, send
from load.harness.workloads import PARTITIONS, SHAPES, Counts, Workload, draw, experiment_name

_STANDARD = SHAPES["standard"]
# After those of the live traffic that follows.
EXPERIMENTS = [experiment_name(_STANDARD.experiments + number) for number in range(_STANDARD.experiments)]
_SPAN_MS, _DELAY_MS = 20 * 3_600_000, 1_000
_ASSIGNED_AGAIN = FILL_UNITS * 11 // 100


class History:
    """It is made in rounds. Each also goes back to an earlier one, drawn at random, whose silent units then
    report, and some of whose other units are assigned again.
    """

    def __init__(self, facts: int, seed: int) -> None:
        self._rounds, self._seed = max(round(facts / 1.95 / FILL_UNITS), 1), seed
        self._revisited = np.random.default_rng(seed).integers(np.arange(self._rounds) + 1)
        self._start_ms = int(time.time() * 1000) - _SPAN_MS - 60_000

    def _round(self, number: int) -> Workload:
        drawn = draw(_STANDARD, FILL_UNITS, self._seed << 32 | number)
        shape = replace(_STANDARD, experiments=2 * _STANDARD.experiments)
        return replace(drawn, shape=shape, experiment=drawn.experiment + _STANDARD.experiments)

    def _times_ms(self, number: int) -> np.ndarray:
        places = np.arange(number * FILL_UNITS, (number + 1) * FILL_UNITS)
        return self._start_ms + places * _SPAN_MS // (self._rounds * FILL_UNITS)

    async def fill(self, cluster: Cluster, topics: Topics) -> int:
        """Returns the number of events."""
        names = [topics.assignments, topics.outcomes]
        await admin.create(cluster, names, PARTITIONS, {"retention.ms": "-1"})
        async with cluster.producer(max_batch_size=_STANDARD.batch_bytes) as producer:
            for number, earlier in enumerate(self._revisited.tolist()):
                new, old, sends = self._round(number), self._round(earlier), []
                new_ms, old_ms = self._times_ms(number), self._times_ms(earlier)
                for partition in range(PARTITIONS):
                    rows = np.arange(partition, FILL_UNITS, PARTITIONS)
                    silent, again = rows[~old.reported[rows, 0]], rows[: _ASSIGNED_AGAIN // PARTITIONS]
                    late = replace(old[silent], reported=~old.reported[silent])  # type: ignore[index]
                    own = new[partition::PARTITIONS]
                    streams = (
                        chain(
                            records.assignments(own, new_ms[rows]),
                            records.assignments(old[again], old_ms[again]),  # type: ignore[index]
                        ),
                        chain(
                            records.outcomes(own, new_ms[rows] + _DELAY_MS),
                            records.outcomes(late, old_ms[silent] + _DELAY_MS),
                        ),
                    )
                    sends += [
                        send(producer, TopicPartition(topic, partition), stream)
                        for topic, stream in zip(names, streams, strict=True)
                    ]
                await asyncio.gather(*sends)
        return sum((await admin.end_offsets(cluster, names)).values())

    def expected(self) -> Counts:
        counts: Counts = Counter()
        revisited = set(self._revisited.tolist())
        for number in range(self._rounds):
            workload = self._round(number)
            counts.update(replace(workload, reported=workload.reported | (number in revisited)).expected())
        return counts
