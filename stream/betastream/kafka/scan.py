"""Reads what a topic holds now and then stops. It joins no group, commits nothing and creates nothing."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError

from betastream.errors import BetastreamError
from betastream.kafka.batches import Chunk, Fetch
from betastream.kafka.cluster import Cluster
from betastream.kafka.fetches import whole_fetches

log = logging.getLogger(__name__)

_BATCH = 1_024
_PATIENCE_S = 30


class Scanner:
    def __init__(self, consumer: AIOKafkaConsumer, partitions: dict[str, list[TopicPartition]]) -> None:
        self._consumer = consumer
        self._partitions = partitions

    def sees(self, topic: str) -> bool:
        """False if the topic does not exist, or is hidden from us."""
        return topic in self._partitions

    async def spans(self, topic: str) -> dict[TopicPartition, range]:
        """The offsets that each partition holds."""
        partitions = self._partitions[topic]
        self._consumer.assign(partitions)
        starts = await self._consumer.beginning_offsets(partitions)
        ends = await self._consumer.end_offsets(partitions)
        return {partition: range(starts[partition], ends[partition]) for partition in partitions}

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


async def visible_partitions(cluster: Cluster) -> dict[str, list[TopicPartition]]:
    """Of every topic. Asking for one by name would make some clusters create it, with the wrong settings."""
    async with cluster.admin() as admin:
        return {
            topic["topic"]: sorted(
                TopicPartition(topic["topic"], p["partition"]) for p in topic["partitions"]
            )
            for topic in await admin.describe_topics()
        }


@asynccontextmanager
async def scanner(cluster: Cluster) -> AsyncIterator[Scanner]:
    try:
        partitions = await visible_partitions(cluster)
        async with cluster.consumer(fetch_max_wait_ms=100, value_deserializer=whole_fetches) as consumer:
            yield Scanner(consumer, partitions)
    except (KafkaError, TimeoutError) as error:
        raise BetastreamError(f"Kafka at {cluster.brokers} failed: {str(error) or 'no answer'}") from error
