"""Brings a shard back from its changelog."""

import asyncio
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition

from betastream.definitions.model import Definitions
from betastream.errors import BetastreamError
from betastream.join.clock import Clock
from betastream.join.shard import Shard
from betastream.join.store.layout import Array
from betastream.kafka.admin.provision import partition_counts
from betastream.kafka.admin.topics import Topics
from betastream.kafka.connect.cluster import Cluster
from betastream.kafka.fetch.fetches import whole_fetches
from betastream.kafka.fetch.patches import patch_aiokafka
from betastream.model import stored
from betastream.model.facts import hash_units
from betastream.model.routing import shard_of
from betastream.model.wire import FactsRecord
from betastream.worker.changelog.saves import Contents, Save

READ_OPTIONS = {
    "max_partition_fetch_bytes": 8 << 20,
    "fetch_max_wait_ms": 10,
    "value_deserializer": whole_fetches,
}


@dataclass
class Progress:
    """A shard, and how far into its partition of `facts` it is."""

    shard: Shard
    position: int = 0
    clock: Clock = field(default_factory=Clock)
    appended_ms: int = 0

    def take(self, record: FactsRecord, offset: int, appended_ms: int) -> Array | None:
        """Returns the fates of the record's facts, if it has any."""
        fates = self.shard.add(record.block) if record.facts else None
        if record.tick is not None:
            self.clock.take(record.tick, appended_ms)
            self.shard.advance(self.clock.as_of_ms(self.shard.definitions.grace_ms))
        self.position, self.appended_ms = offset + 1, max(self.appended_ms, appended_ms)
        return fates


@dataclass
class Restored:
    progress: Progress
    saves: dict[Save, list[int]]
    end_offset: int


async def restore(
    consumer: AIOKafkaConsumer,
    partition: TopicPartition,
    definitions: Definitions,
    each_step: Callable[[], None],
) -> Restored:
    """`each_step` is called between steps, and may raise to give up."""
    contents, end_offset = Contents(partition.topic), 0
    async for record in _read_to_end(consumer, partition):
        contents.take(record.key, record.value)
        end_offset = record.offset + 1
        each_step()
    saves = {save: list(pieces) for save, pieces in contents.saves.items()}
    return Restored(await load(contents, definitions, each_step), saves, end_offset)


async def load(contents: Contents, definitions: Definitions, each_step: Callable[[], None]) -> Progress:
    chain = contents.chain()
    if not chain:
        return Progress(Shard(definitions))
    head = contents.head(chain[-1])
    shard = Shard(definitions, head.as_of_ms, contents.head(chain[0]).frozen)
    for save in chain:
        for block in contents.blocks(save):
            shard.add(block)
            each_step()
            await asyncio.sleep(0)
    return Progress(shard, chain[-1].end, head.clock, head.appended_ms)


async def read_shard_of(cluster: Cluster, topics: Topics, definitions: Definitions, unit: str) -> Shard:
    """The unit's shard as a worker would have it now. It joins no group and writes nothing."""
    async with cluster.admin() as admin:
        shards = (await partition_counts(admin, [topics.facts])).get(topics.facts)
    if shards is None:
        raise BetastreamError(
            f"there is no topic {topics.facts}: has a worker run with --name {topics.name}?"
        )
    number = int(shard_of(hash_units([unit])[:, 0], shards)[0])
    async with cluster.consumer(**READ_OPTIONS) as consumer:
        progress = (
            await restore(consumer, TopicPartition(topics.units, number), definitions, lambda: None)
        ).progress
        async for record in _read_to_end(consumer, TopicPartition(topics.facts, number), progress.position):
            progress.take(
                stored.decode(record.value, FactsRecord, topics.facts), record.offset, record.timestamp
            )
    return progress.shard


async def _read_to_end(
    consumer: AIOKafkaConsumer, partition: TopicPartition, start: int | None = None
) -> AsyncIterator[Any]:
    patch_aiokafka()
    consumer.assign([partition])
    if start is not None:
        consumer.seek(partition, start)
    end = (await consumer.end_offsets([partition]))[partition]
    while await consumer.position(partition) < end:
        for fetch in (await consumer.getmany(timeout_ms=500)).get(partition, []):
            for record in fetch.records():
                yield record
