"""The standard workload at any length, in which a tenth of the events are for old units."""

import asyncio
import struct
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from time import time_ns

import google_crc32c
import numpy as np
from aiokafka import TopicPartition
from aiokafka.producer.message_accumulator import BatchBuilder

from betastream.kafka.admin.topics import Topics
from betastream.kafka.connect.cluster import Cluster
from load.harness import admin, records
from load.harness.fill import FILL_UNITS, batches_of, send_batches
from load.harness.workloads import PARTITIONS, SHAPES, Counts, draw, experiment_name

_STANDARD = SHAPES["standard"]
# After those of the live traffic that follows.
EXPERIMENTS = [experiment_name(_STANDARD.experiments + number) for number in range(_STANDARD.experiments)]
_SPAN_MS, _DELAY_MS = 2 * 3_600_000, 1_000
_EPOCH = b"1970-01-01T00:00:00.000"
_CHECKSUM_AT, _TIMES_AT, _COUNT_AT = 17, 27, 57  # in a batch
_ASSIGNED_AGAIN = FILL_UNITS * 11 // 100 // PARTITIONS


class _Template:
    """Batches that are encoded once, and then given each round's ids and time."""

    def __init__(self, spelt: Iterable[records.Record]) -> None:
        self._batches = [
            bytes(each._build())
            for each in batches_of(spelt, partial(BatchBuilder, _STANDARD.batch_bytes, 0))
        ]

    def of_round(self, number: int, time_ms: int) -> Iterator[BatchBuilder]:
        time, now_ms = str(np.datetime64(time_ms, "ms")).encode(), time_ns() // 1_000_000
        for template in self._batches:
            data = bytearray(template.replace(b"ffffffff-", b"%08x-" % number).replace(_EPOCH, time))
            struct.pack_into(">qq", data, _TIMES_AT, now_ms, now_ms)
            struct.pack_into(">I", data, _CHECKSUM_AT, google_crc32c.value(bytes(data[_CHECKSUM_AT + 4 :])))
            batch = BatchBuilder(0, 0)
            batch._buffer, batch._relative_offset = data, int.from_bytes(data[_COUNT_AT : _COUNT_AT + 4])
            yield batch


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
        start_ms = time_ns() // 1_000_000 - _SPAN_MS - 60_000
        async with cluster.producer(enable_idempotence=False) as producer:
            for number, earlier in enumerate(self._revisited):
                new_ms, old_ms = (start_ms + each * _SPAN_MS // self._rounds for each in (number, earlier))
                await asyncio.gather(
                    *(
                        send_batches(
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
