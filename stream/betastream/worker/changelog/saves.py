"""The `units` changelog: a shard's state, as saves that each cover a stretch of the `facts` topic.

A checkpoint holds the whole state as of its `end`. Any other save holds the facts that were new between
its `start` and `end`. A restore takes the furthest checkpoint, then every save that carries on from
there. No key is used twice, and a save is deleted only by a writer that has stored one that covers it,
so a worker that was paused and replaced can add saves but never spoil them.
"""

import asyncio
import itertools
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
from aiokafka import AIOKafkaProducer, TopicPartition

from betastream.join.clock import Clock
from betastream.join.retention.frozen import Frozen
from betastream.kafka.admin.faults import recreated
from betastream.model import stored
from betastream.model.facts import Block
from betastream.model.stored import Piece
from betastream.model.wire import FactsRecord

_FOUNDED = b"founded"


class Save(NamedTuple):
    end: int
    start: int
    """CHECKPOINT for one that holds everything."""
    id: str

    def key(self, piece: int) -> bytes:
        return f"{self.start}/{self.end}/{self.id}/{piece}".encode()


CHECKPOINT = -1


class Head(msgspec.Struct):
    """The first item of a save. Each further item is a block."""

    as_of_ms: int
    clock: Clock
    appended_ms: int
    """The latest broker's time on any record before `end`."""
    frozen: Frozen | None = None

    def from_format_1(self) -> Head:
        return msgspec.structs.replace(self, frozen=self.frozen and self.frozen.from_format_1())


@dataclass
class Contents:
    """What a partition of the changelog holds. Give it every record, in order."""

    topic: str
    saves: dict[Save, dict[int, Piece]] = field(default_factory=dict)

    def take(self, key: bytes | None, value: bytes | None) -> None:
        if key == _FOUNDED:
            return
        piece = None if value is None else stored.decode(value, Piece, self.topic)
        start, end, identity, number = (key or b"").decode().split("/")
        save = Save(int(end), int(start), identity)
        if piece is not None:
            self.saves.setdefault(save, {})[int(number)] = piece
        elif save in self.saves:
            self.saves[save].pop(int(number), None)
            if not self.saves[save]:
                del self.saves[save]

    def chain(self) -> list[Save]:
        """The saves to load, in order. Of checkpoints with one `end`, the last written has forgotten most."""
        complete = [save for save, pieces in self.saves.items() if _is_complete(pieces)]
        complete.sort(key=lambda save: save.end)
        chain = [save for save in complete if save.start == CHECKPOINT][-1:]
        for save in sorted(complete, key=lambda save: (save.start, -save.end)):
            if 0 <= save.start <= (chain[-1].end if chain else 0) < save.end:
                chain.append(save)
        return chain

    def head(self, save: Save) -> Head:
        return stored.decode(next(_items(self.saves[save].copy())), Head, self.topic)

    def blocks(self, save: Save) -> Iterator[Block]:
        """Lets go of each piece as it is used."""
        items = _items(self.saves[save])
        next(items)
        return (stored.decode(item, FactsRecord, self.topic).block for item in items)


def _is_complete(pieces: dict[int, Piece]) -> bool:
    return max(pieces) == len(pieces) - 1 and pieces[len(pieces) - 1].last


def _items(pieces: dict[int, Piece]) -> Iterator[bytes]:
    return stored.mend(map(pieces.pop, range(len(pieces))))


async def mark_founded(producer: AIOKafkaProducer, topic: str, shards: int) -> None:
    """With this no partition is ever empty, unless its topic was recreated."""
    sends = [await producer.send(topic, stored.encode(None), _FOUNDED, shard) for shard in range(shards)]
    await asyncio.gather(*sends)


class Writer:
    def __init__(
        self,
        producer: AIOKafkaProducer,
        partition: TopicPartition,
        saves: dict[Save, list[int]],
        end_offset: int,
    ) -> None:
        self._producer, self._partition, self._end_offset = producer, partition, end_offset
        self.saves = saves
        """Those that we know the changelog to hold, and the numbers of their pieces."""

    async def write(self, start: int, end: int, head: Head, blocks: Iterable[Block]) -> None:
        """Store a save, and once that is acknowledged, delete those that it covers."""
        save = Save(end, start, uuid.uuid4().hex)
        pieces = stored.cut(itertools.chain([head], map(FactsRecord.of, blocks)))
        count = await self._send((save.key(n), stored.encode(piece)) for n, piece in enumerate(pieces))
        covered = [other for other in self.saves if start <= other.start and other.end <= end]
        await self._send((other.key(number), None) for other in covered for number in self.saves.pop(other))
        self.saves[save] = list(range(count))

    async def _send(self, records: Iterable[tuple[bytes, bytearray | None]]) -> int:
        topic, partition = self._partition
        sends = [await self._producer.send(topic, value, key, partition) for key, value in records]
        for written in await asyncio.shield(asyncio.gather(*sends)):
            # The offset is -1 when the broker answers that it has the record already.
            if 0 <= written.offset < self._end_offset:
                raise recreated(topic)
            self._end_offset = max(self._end_offset, written.offset)
        return len(sends)
