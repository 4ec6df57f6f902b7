"""Writes a workload to its input topics: all at once, or live at a set rate."""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.producer.message_accumulator import BatchBuilder

from betastream.kafka.admin.topics import Topics
from betastream.kafka.connect.cluster import Cluster
from load.harness import admin, records
from load.harness.workloads import PARTITIONS, SHAPES, Workload, draw

FILL_UNITS = 2_000 * PARTITIONS
"""A fill writes all the records of this many units before any of the next."""
_HISTORY_MS = 2 * 3_600_000
_OUTCOME_DELAY_MS = 1_000
# The events of an older fill would be leaving their 24-hour windows.
_REUSE_MS = 12 * 3_600_000


@dataclass(frozen=True)
class Inputs:
    """A workload and the place where it is written."""

    cluster: Cluster
    topics: Topics
    workload: Workload

    @classmethod
    def of(cls, cluster: Cluster, shape: str, units: int | None, seed: int) -> Inputs:
        units = units or SHAPES[shape].units
        return cls(cluster, Topics(f"load-{shape}-{units}-{seed}"), draw(SHAPES[shape], units, seed))

    @property
    def segment_topic(self) -> str:
        return f"{self.topics.name}.segment"

    @property
    def names(self) -> list[str]:
        if self.workload.shape.spelling == "segment":
            return [self.segment_topic]
        return [self.topics.assignments, self.topics.outcomes]

    @property
    def definitions(self) -> str:
        return self.workload.definitions(self.segment_topic)

    async def create(self) -> None:
        """Start again with empty topics."""
        await admin.delete(self.cluster, self.topics.name)
        await admin.create(self.cluster, self.names, PARTITIONS, {"retention.ms": "-1"})

    async def fill(self) -> None:
        """Write the whole workload, unless an earlier run left it there."""
        if not await self._filled():
            await self.create()
            await self.feed()

    async def forget_progress(self) -> None:
        """Leave only the inputs, so that the next worker starts as the first did."""
        await admin.delete(self.cluster, self.topics.name, keep=self.names)
        partitions = await admin.end_offsets(self.cluster, self.names)
        await admin.set_offsets(self.cluster, self.topics.ingest_group, dict.fromkeys(partitions, 0))

    async def feed(self, rate: float | None = None) -> None:
        """Send events dated over the last two hours, or at `rate` a second and dated now."""
        workload, shape = self.workload, self.workload.shape
        per_second = rate * len(workload) / workload.events if rate else None
        step = PARTITIONS * max(1, int(per_second / 50 / PARTITIONS)) if per_second else FILL_UNITS
        compression = "lz4" if shape.spelling == "segment" else None
        began = time.time()
        options = {"max_batch_size": shape.batch_bytes, "compression_type": compression}
        async with self.cluster.producer(**options) as producer:
            for start in range(0, len(workload), step):
                if per_second:
                    await asyncio.sleep(began + start / per_second - time.time())
                    age_ms = 0.0
                else:
                    age_ms = _HISTORY_MS * (1 - start / len(workload))
                first_ms = int(time.time() * 1000 - age_ms) - _OUTCOME_DELAY_MS
                sends = []
                for partition in range(PARTITIONS):
                    part = workload[start + partition : start + step : PARTITIONS]
                    times_ms = first_ms - np.arange(len(part))[::-1]
                    kinds: list[Iterable[records.Record]] = [
                        records.encoded(part, records.assignments(part, times_ms)),
                        records.encoded(part, records.outcomes(part, times_ms + _OUTCOME_DELAY_MS)),
                    ]
                    streams = kinds if len(self.names) == len(kinds) else [chain(*kinds)]
                    for topic, stream in zip(self.names, streams, strict=True):
                        sends.append(send(producer, TopicPartition(topic, partition), stream))
                await asyncio.gather(*sends)

    async def sent(self) -> int:
        return sum((await admin.end_offsets(self.cluster, self.names)).values())

    async def _filled(self) -> bool:
        if not set(self.names) <= await admin.topics_under(self.cluster, self.topics.name):
            return False
        if await self.sent() != self.workload.events:
            return False
        async with self.cluster.consumer() as consumer:
            consumer.assign([TopicPartition(self.names[0], 0)])
            return bool(time.time() * 1000 - (await consumer.getone()).timestamp < _REUSE_MS)


async def send(producer: AIOKafkaProducer, to: TopicPartition, stream: Iterable[records.Record]) -> None:
    """Write records in whole batches, which is quicker than one by one, and wait for the broker."""
    await send_batches(producer, to, batches_of(stream, producer.create_batch))


def batches_of(
    stream: Iterable[records.Record], new_batch: Callable[[], BatchBuilder]
) -> Iterator[BatchBuilder]:
    now_ms, batch = int(time.time() * 1000), new_batch()
    for key, value in stream:
        while batch.append(timestamp=now_ms, key=key, value=value) is None:
            yield batch
            batch = new_batch()
    if batch.record_count():
        yield batch


async def send_batches(
    producer: AIOKafkaProducer, to: TopicPartition, batches: Iterable[BatchBuilder]
) -> None:
    receipts = [await producer.send_batch(batch, to.topic, partition=to.partition) for batch in batches]
    await asyncio.gather(*receipts)
