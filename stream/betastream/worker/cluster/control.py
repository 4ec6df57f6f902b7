"""The `control` topic: the little that workers must tell each other. Every worker reads all of it."""

import asyncio
import uuid
from collections.abc import Awaitable
from contextlib import aclosing
from typing import Any

import msgspec
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition

from betastream.decode.names import Entry, Names
from betastream.definitions.model import DAY_MS
from betastream.kafka.connect.cluster import Cluster
from betastream.kafka.read.follow import follow
from betastream.model import stored
from betastream.web.lookup.messages import OWNER_KEY, Owner
from betastream.worker.ingest.bookmarks import Bookmark, Reread, Sources
from betastream.worker.ingest.rejected import Rejected
from betastream.worker.join.forgetting import Retention

_ENTRIES_A_RECORD = 400
# An experiment that is first heard of this soon after a loss may have begun among what was lost.
_SUSPECT_MS = DAY_MS


class Manifest(msgspec.Struct, tag=True):
    """Written once the internal topics exist, so that a later change to them can be noticed."""

    shards: int
    tally_partitions: int
    first_version: int
    """Above every snapshot version from before a rebuild."""
    bookmarked: bool = False
    """Ingest has kept bookmarks from the start, so nothing was read that none speaks of."""


class Admitted(msgspec.Struct, tag=True):
    entries: list[Entry]


class Counting(msgspec.Struct, tag=True):
    """The definitions that a shard's owner has."""

    shard: int
    stamp: str


class Resend(msgspec.Struct, tag=True):
    """Asks every shard for a whole report."""

    partition: int


class Lost(msgspec.Struct, tag=True):
    """When events were last passed over for good, with no way to tell whose they were."""

    time_ms: int


Message = (
    Manifest
    | Admitted
    | Counting
    | Resend
    | Lost
    | Bookmark
    | Sources
    | Reread
    | Retention
    | Owner
    | Rejected
)
_MESSAGE: Any = Message


async def post(producer: AIOKafkaProducer, topic: str, message: Message) -> Awaitable[Any]:
    """Await the result too, for the acknowledgement. Compaction keeps the last message of each key."""
    match message:
        case Admitted():
            key = f"names/{uuid.uuid4().hex}"
        case Reread():
            key = f"reread/{uuid.uuid4().hex}"
        case Counting():
            key = f"counting/{message.shard}"
        case Owner():
            key = f"{OWNER_KEY}{message.shard}"
        case Resend():
            key = f"resend/{message.partition}"
        case Bookmark() | Rejected():
            key = f"{type(message).__name__.lower()}/{message.topic}/{message.partition}"
        case _:
            key = type(message).__name__.lower()
    sent: Awaitable[Any] = await producer.send(topic, stored.encode(message), key.encode(), 0)
    return sent


class Control:
    def __init__(self, topic: str, producer: AIOKafkaProducer, names: Names) -> None:
        self._topic, self._producer, self._names = topic, producer, names
        self.manifest: Manifest | None = None
        self.stamps: dict[int, str] = {}
        self.resends: dict[int, int] = {}
        """For each partition of the tallies, the offset of the latest request."""
        self.bookmarks: dict[TopicPartition, Bookmark] = {}
        self.rejected: dict[TopicPartition, Rejected] = {}
        self.sources: Sources | None = None
        self.rereads: dict[int, Reread] = {}
        """By their offsets."""
        self.latest_reread = -1
        self.retention: Retention | None = None
        self._lost_ms = 0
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
            case Lost():
                self._lost_ms = message.time_ms
            case Bookmark():
                self.bookmarks[TopicPartition(message.topic, message.partition)] = message
            case Rejected():
                self.rejected[TopicPartition(message.topic, message.partition)] = message
            case Sources():
                self.sources = message
            case Reread():
                self.rereads[offset], self.latest_reread = message, offset
            case Retention():
                self.retention = message
        self.read_to = offset + 1

    async def post(self, message: Message) -> Awaitable[Any]:
        return await post(self._producer, self._topic, message)

    async def tell(self, message: Message, reader: AIOKafkaConsumer) -> None:
        """Post it, and wait until we have read it back."""
        await asyncio.shield(await self.post(message))
        await self.read_to_end(reader)

    async def lose(self, now_ms: int, reader: AIOKafkaConsumer) -> None:
        """Mark every experiment as incomplete, for good. Await this before passing over the events."""
        await self.tell(Lost(now_ms), reader)
        await asyncio.shield(asyncio.gather(*await self.share_names(now_ms)))

    def may_read_again(self, inputs: dict[str, int], now_ms: int) -> bool:
        """Whether ingest may be about to go back in any of these topics, each with its partition count."""
        return (self.sources is not None and not self.sources.are_agreed(now_ms)) or any(
            mark.mixed or mark.reread < self.latest_reread
            for mark in self.bookmarks.values()
            if mark.partition < inputs.get(mark.topic, 0)
        )

    async def share_names(self, now_ms: int) -> list[Awaitable[Any]]:
        """Post those that we have newly admitted or marked, so that they hold over workers and restarts."""
        if now_ms - self._lost_ms < _SUSPECT_MS:
            self._names.lose_all()
        entries = self._names.drain()
        starts = range(0, len(entries), _ENTRIES_A_RECORD)
        return [await self.post(Admitted(entries[start : start + _ENTRIES_A_RECORD])) for start in starts]
