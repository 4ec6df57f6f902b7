"""Creates, measures and deletes the topics of a run."""

import asyncio
from collections.abc import Iterable, Mapping
from contextlib import suppress

from aiokafka import TopicPartition
from aiokafka.admin import NewTopic
from aiokafka.errors import CommitFailedError, for_code

from betastream.errors import BetastreamError
from betastream.kafka.connect.cluster import Cluster


async def create(cluster: Cluster, names: Iterable[str], partitions: int, config: dict[str, str]) -> None:
    """Create topics and wait for their leaders. One that exists already is an error."""
    names = list(names)
    async with cluster.admin() as admin:
        replicas = min(3, len((await admin.describe_cluster())["brokers"]))
        wanted = [NewTopic(name, partitions, replicas, topic_configs=config) for name in names]
        for name, code, *_ in (await admin.create_topics(wanted)).topic_errors:
            if code:
                raise BetastreamError(f"cannot create the topic {name}: {for_code(code).message}")
        async with asyncio.timeout(60):
            while any(topic["error_code"] for topic in await admin.describe_topics(names)):
                await asyncio.sleep(0.1)


async def topics_under(cluster: Cluster, name: str) -> set[str]:
    async with cluster.admin() as admin:
        return {topic for topic in await admin.list_topics() if topic.startswith(f"{name}.")}


async def delete(cluster: Cluster, name: str, keep: Iterable[str] = ()) -> None:
    """Delete the topics under a name. Kafka drops their committed offsets with them."""
    doomed = await topics_under(cluster, name) - set(keep)
    if doomed:
        async with cluster.admin() as admin, asyncio.timeout(60):
            await admin.delete_topics(sorted(doomed))
            while doomed & set(await admin.list_topics()):
                await asyncio.sleep(0.1)


async def end_offsets(cluster: Cluster, names: Iterable[str]) -> dict[TopicPartition, int]:
    async with cluster.admin() as admin, cluster.consumer() as consumer:
        partitions = [
            TopicPartition(topic["topic"], partition["partition"])
            for topic in await admin.describe_topics(list(names))
            for partition in topic["partitions"]
        ]
        return dict(await consumer.end_offsets(partitions))


async def set_offsets(cluster: Cluster, group: str, offsets: Mapping[TopicPartition, int]) -> None:
    """Move a group's committed offsets, once it has no members left."""
    async with asyncio.timeout(90):
        while True:
            async with cluster.consumer(group_id=group) as consumer:
                consumer.assign(list(offsets))
                with suppress(CommitFailedError):
                    await consumer.commit(dict(offsets))
                    return
            await asyncio.sleep(0.5)
