"""Brings a shard back from its changelog, holding only a few records at a time.

The changelog is read twice: to learn which saves to load, and then to load them.
"""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition

from betastream.definitions.model import Definitions
from betastream.errors import BetastreamError
from betastream.join.clock import Clock
from betastream.join.saving import repeats_up_to
from betastream.join.shard import Room, Shard
from betastream.join.store.layout import Array
from betastream.kafka.admin.provision import partition_counts
from betastream.kafka.admin.topics import Topics
from betastream.kafka.connect.cluster import Cluster
from betastream.kafka.fetch.fetches import whole_fetches
from betastream.kafka.patches import patch_aiokafka
from betastream.model import stored
from betastream.model.facts import Block, hash_units
from betastream.model.routing import shard_of
from betastream.model.wire import FactsRecord
from betastream.worker.changelog.saves import CHECKPOINT, Contents, Head, Known, Save

READ_OPTIONS = {
    "max_partition_fetch_bytes": 8 << 20,
    "fetch_max_wait_ms": 10,
    "value_deserializer": whole_fetches,
}

Log = Callable[[int | None], AsyncGenerator[Any]]
"""Gives a partition's records from an offset, or from its start, to where it ends now."""


@dataclass
class Progress:
    """A shard, and how far into its partition of `facts` it is."""

    shard: Shard
    position: int = 0
    clock: Clock = field(default_factory=Clock)
    appended_ms: int = 0
    starts_ms: dict[str, int] = field(default_factory=dict)
    """The experiments' starts for which it has kept every assignment that matters, or has asked for them."""

    def take(
        self, record: FactsRecord, offset: int, appended_ms: int, outbox: list[Block] | None = None
    ) -> Array | None:
        """Returns the fates of the record's facts, if it has any. `outbox` is as `Shard.add` has it."""
        fates = self.shard.add(record.block, outbox) if record.facts else None
        if record.sources:
            self.clock.note_links()
        if record.passed is not None:
            self.clock.take_passed(record.passed)
        if record.tick is not None:
            self.clock.take(record.tick, appended_ms)
        if record.tick or record.passed:
            self.shard.advance(self.clock.as_of_ms(self.shard.definitions.grace_ms))
        self.position, self.appended_ms = offset + 1, max(self.appended_ms, appended_ms)
        return fates


@dataclass
class Restored:
    progress: Progress
    known: Known


class _Moved(Exception):
    """Another worker has replaced a save since the first reading, and compaction has taken it."""


class Recovery:
    def __init__(
        self, log: Log, topic: str, each_step: Callable[[Shard | None], None] = lambda _: None
    ) -> None:
        """`each_step` is given the shard so far, and may raise to give up."""
        self._log, self._topic, self._each_step = log, topic, each_step

    async def restore(self, definitions: Definitions, room: Room | None = None) -> Restored:
        while True:
            contents = await self._survey(Known())
            if not (chain := contents.chain()):
                return Restored(Progress(Shard(definitions, room=room)), contents.known)
            try:
                first, last = await self._head(contents, chain[0]), await self._head(contents, chain[-1])
                progress = Progress(Shard(definitions, last.as_of_ms, first.frozen, room))
                await self._load(contents, chain, progress)
            except _Moved:
                continue
            return Restored(progress, contents.known)

    async def carry_on(self, known: Known, position: int, revive: Callable[[], Progress]) -> Restored | None:
        """From a shard as it was at `position`, when the changelog held what is `known`.

        None if what has been saved since does not follow on from that, as after a sweep.
        """
        contents = await self._survey(known)
        chain = contents.chain(position)
        reached = max([position, *(save.end for save in chain)])
        if any(save.start == CHECKPOINT or save.end > reached for save in contents.complete):
            return None
        try:
            await self._load(contents, chain, progress := revive())
        except _Moved:
            return None
        return Restored(progress, contents.known)

    async def _survey(self, known: Known) -> Contents:
        contents = Contents(self._topic, known)
        async for record in self._log(known.offset or None):
            contents.take(record.key, record.value, record.offset)
            self._each_step(None)
        return contents

    async def _head(self, contents: Contents, save: Save) -> Head:
        async with aclosing(self._items(contents, [save])) as items:
            return stored.decode((await anext(items))[1], Head, self._topic)

    async def _load(self, contents: Contents, chain: list[Save], progress: Progress) -> None:
        head, begun = None, None
        async for save, item in self._items(contents, chain):
            if save is begun:
                progress.shard.add(stored.decode(item, FactsRecord, self._topic).block)
                self._each_step(progress.shard)
                await asyncio.sleep(0)
            else:
                head, begun = stored.decode(item, Head, self._topic), save
                if head.repeats_unmarked:
                    progress.shard.add(repeats_up_to(head.appended_ms))
        if head:
            progress.position, progress.clock = chain[-1].end, head.clock
            progress.appended_ms, progress.starts_ms = head.appended_ms, head.starts_ms
            progress.shard.advance(head.as_of_ms)

    async def _items(self, contents: Contents, saves: list[Save]) -> AsyncGenerator[tuple[Save, bytes]]:
        records, last, pieces = None, 0, []
        for save in saves:
            for offset in contents.offsets(save):
                if records is None or offset < last:
                    records = self._log(offset)
                while (record := await anext(records, None)) and record.offset < offset:
                    self._each_step(None)
                if record is None or record.offset != offset:
                    raise _Moved
                last = offset
                pieces.append(stored.decode(record.value, stored.Piece, self._topic))
                if not pieces[-1].continued:
                    yield save, next(stored.mend(pieces))
                    pieces = []


async def read_shard_of(cluster: Cluster, topics: Topics, definitions: Definitions, unit: str) -> Shard:
    """The unit's shard as a worker would have it now. It joins no group and writes nothing to Kafka."""
    async with cluster.admin() as admin:
        shards = (await partition_counts(admin, [topics.facts])).get(topics.facts)
    if shards is None:
        raise BetastreamError(
            f"there is no topic {topics.facts}: has a worker run with --name {topics.name}?"
        )
    number = int(shard_of(hash_units([unit])[:, 0], shards)[0])
    async with cluster.consumer(**READ_OPTIONS) as consumer:
        recovery = Recovery(log_of(consumer, TopicPartition(topics.units, number)), topics.units)
        progress = (await recovery.restore(definitions)).progress
        async for record in log_of(consumer, TopicPartition(topics.facts, number))(progress.position):
            progress.take(
                stored.decode(record.value, FactsRecord, topics.facts), record.offset, record.timestamp
            )
    return progress.shard


def log_of(consumer: AIOKafkaConsumer, partition: TopicPartition) -> Log:
    """Each reading takes over the consumer from the one before."""
    patch_aiokafka()
    return partial(_read_to_end, consumer, partition)


async def _read_to_end(
    consumer: AIOKafkaConsumer, partition: TopicPartition, start: int | None
) -> AsyncGenerator[Any]:
    if consumer.assignment() != {partition}:
        consumer.assign([partition])
    if start is None:
        await consumer.seek_to_beginning(partition)
    else:
        consumer.seek(partition, start)
    end = (await consumer.end_offsets([partition]))[partition]
    while await consumer.position(partition) < end:
        for fetch in (await consumer.getmany(timeout_ms=500)).get(partition, []):
            for record in fetch.records():
                yield record
