"""Reads what a topic holds now and then stops.

It is apart from `scan`, which the client uses, because it loads the compiled loops and alters aiokafka.
"""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiokafka import TopicPartition

from betastream.kafka.connect.cluster import Cluster
from betastream.kafka.fetch.batches import Chunk, Fetch
from betastream.kafka.fetch.fetches import whole_fetches
from betastream.kafka.patches import patch_aiokafka
from betastream.kafka.read.scan import Scanner, scanner

log = logging.getLogger(__name__)

_BATCH = 1_024
_PATIENCE_S = 30


class Browser(Scanner):
    async def read(self, partition: TopicPartition, span: range) -> AsyncIterator[Chunk]:
        """Unpacked as a worker does it, so no record or batch stops this."""
        consumer = self._consumer
        consumer.assign([partition])
        consumer.seek(partition, span.start)
        while (position := await consumer.position(partition)) < span.stop:
            fetches: list[Fetch] = []
            async with asyncio.timeout(_PATIENCE_S):
                while not fetches and await consumer.position(partition) == position:
                    fetches = (await consumer.getmany(timeout_ms=200)).get(partition, [])
            for chunk in (chunk for fetch in fetches for chunk in fetch.chunks(_BATCH)):
                records = [record for record in chunk if record.offset < span.stop]
                yield Chunk(records, [each for each in chunk.unreadable if each.record.offset < span.stop])

    async def read_all(self, topic: str) -> AsyncIterator[Chunk]:
        for partition, span in (await self.spans(topic)).items():
            async for chunk in self.read(partition, span):
                for record, _, detail, _ in chunk.unreadable:
                    where = topic, partition.partition, record.offset
                    log.warning("passing over %s, partition %d, offset %d: %s", *where, detail)
                yield chunk


@asynccontextmanager
async def browser(cluster: Cluster) -> AsyncIterator[Browser]:
    patch_aiokafka()
    async with scanner(cluster, value_deserializer=whole_fetches) as opened:
        yield Browser(opened._consumer, opened._partitions)
