"""Finds the topics and their offsets. It joins no group, commits nothing and creates nothing."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError

from betastream.errors import BetastreamError
from betastream.kafka.connect.cluster import Cluster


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
async def scanner(cluster: Cluster, **options: Any) -> AsyncIterator[Scanner]:
    try:
        partitions = await visible_partitions(cluster)
        async with cluster.consumer(fetch_max_wait_ms=100, **options) as consumer:
            yield Scanner(consumer, partitions)
    except (KafkaError, TimeoutError) as error:
        raise BetastreamError(f"Kafka at {cluster.brokers} failed: {str(error) or 'no answer'}") from error
