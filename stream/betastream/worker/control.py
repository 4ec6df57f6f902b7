"""The `control` topic: the little that workers must tell each other. Every worker reads all of it."""

import asyncio
import uuid
from collections.abc import Awaitable
from contextlib import aclosing
from typing import Any

import msgspec
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition

from betastream import stored
from betastream.events.names import Entry, Names
from betastream.kafka.cluster import Cluster
from betastream.kafka.follow import follow

_ENTRIES_A_RECORD = 400


class Manifest(msgspec.Struct, tag=True):
    """Written once the internal topics exist, so that a later change to them can be noticed."""

    shards: int
    tally_partitions: int
    first_version: int
    """Above every snapshot version from before a rebuild."""


class Admitted(msgspec.Struct, tag=True):
    entries: list[Entry]


class Counting(msgspec.Struct, tag=True):
    """The definitions that a shard's owner has."""

    shard: int
    stamp: str


class Resend(msgspec.Struct, tag=True):
    """Asks every shard for a whole report."""

    partition: int


Message = Manifest | Admitted | Counting | Resend
_MESSAGE: Any = Message


class Control:
    def __init__(self, topic: str, producer: AIOKafkaProducer, names: Names) -> None:
        self._topic, self._producer, self._names = topic, producer, names
        self.manifest: Manifest | None = None
        self.stamps: dict[int, str] = {}
        self.resends: dict[int, int] = {}
        """For each partition of the tallies, the offset of the latest request."""
        self.read_to = 0

    async def follow(self, cluster: Cluster) -> None:
        async with aclosing(follow(cluster, self._topic)) as batches:
            async for records in batches:
                for record in records:
                    self.take(record.value, record.offset)

    async def read_to_end(self, reader: AIOKafkaConsumer) -> None:
        """Wait until `follow` has taken all that the topic holds now."""
        (end,) = (await reader.end_offsets([TopicPartition(self._topic, 0)])).values()
        while self.read_to < end:
            await asyncio.sleep(0.01)

    def take(self, record: bytes | None, offset: int) -> None:
        message: Message = stored.decode(record, _MESSAGE, self._topic)
        match message:
            case Manifest():
                self.manifest = message
            case Admitted():
                self._names.learn(message.entries)
            case Counting():
                self.stamps[message.shard] = message.stamp
            case Resend():
                self.resends[message.partition] = offset
        self.read_to = offset + 1

    async def post(self, message: Message) -> Awaitable[Any]:
        """Await the result too, for the acknowledgement."""
        match message:
            case Manifest():
                key = "manifest"
            case Admitted():
                key = f"names/{uuid.uuid4().hex}"
            case Counting():
                key = f"counting/{message.shard}"
            case Resend():
                key = f"resend/{message.partition}"
        sent: Awaitable[Any] = await self._producer.send(self._topic, stored.encode(message), key.encode(), 0)
        return sent

    async def share_names(self) -> list[Awaitable[Any]]:
        """Post those that we have newly admitted, so that the limits hold over workers and restarts."""
        entries = self._names.drain()
        starts = range(0, len(entries), _ENTRIES_A_RECORD)
        return [await self.post(Admitted(entries[start : start + _ENTRIES_A_RECORD])) for start in starts]
