"""The `units` changelog: a shard's state, as saves that each cover a stretch of the `facts` topic.

A checkpoint holds the whole state as of its `end`. Any other save holds the facts that were new between
its `start` and `end`. A restore takes the furthest checkpoint, then every save that carries on from
there. No key is used twice, and a save is deleted only by a writer that has stored one that covers it,
so a worker that was paused and replaced can add saves but never spoil them.
"""

import asyncio
import itertools
import uuid
from collections.abc import Iterable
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
    starts_ms: dict[str, int] = {}
    repeats_unmarked: bool = False
    """The save does not say up to when units were assigned again."""

    def from_format_1(self) -> Head:
        frozen = self.frozen and self.frozen.from_format_1()
        return msgspec.structs.replace(self, frozen=frozen, repeats_unmarked=True)


class Known(msgspec.Struct):
    """What a partition of the changelog is known to hold."""

    saves: dict[Save, list[int]] = {}
    """With the numbers of their pieces."""
    offset: int = 0
    """Every record before this has been seen."""


class _Place(NamedTuple):
    offset: int
    last: bool


class Contents:
    """Where each save lies in a partition. Give it, in order, every record that is not `known` already."""

    def __init__(self, topic: str, known: Known) -> None:
        self._topic, self._offset, self._earlier = topic, known.offset, dict(known.saves)
        self._saves: dict[Save, dict[int, _Place]] = {}

    def take(self, key: bytes | None, value: bytes | None, offset: int) -> None:
        self._offset = offset + 1
        if key == _FOUNDED:
            return
        piece = None if value is None else stored.decode(value, Piece, self._topic)
        start, end, identity, number = (key or b"").decode().split("/")
        save = Save(int(end), int(start), identity)
        if piece is not None:
            self._saves.setdefault(save, {})[int(number)] = _Place(offset, piece.last)
        elif save in self._saves:
            self._saves[save].pop(int(number), None)
            if not self._saves[save]:
                del self._saves[save]
        elif left := [each for each in self._earlier.pop(save, ()) if each != int(number)]:
            self._earlier[save] = left

    @property
    def known(self) -> Known:
        return Known(
            {save: list(pieces) for save, pieces in self._saves.items()} | self._earlier, self._offset
        )

    @property
    def complete(self) -> list[Save]:
        return [save for save, pieces in self._saves.items() if _is_complete(pieces)]

    def chain(self, position: int = 0) -> list[Save]:
        """The saves to load, in order. Of checkpoints with one `end`, the last written has forgotten most."""
        complete = sorted(self.complete, key=lambda save: save.end)
        chain = [save for save in complete if save.start == CHECKPOINT][-1:]
        for save in sorted(complete, key=lambda save: (save.start, -save.end)):
            if 0 <= save.start <= (chain[-1].end if chain else position) < save.end:
                chain.append(save)
        return chain

    def offsets(self, save: Save) -> list[int]:
        return [place.offset for _, place in sorted(self._saves[save].items())]


def _is_complete(pieces: dict[int, _Place]) -> bool:
    return max(pieces) == len(pieces) - 1 and pieces[len(pieces) - 1].last


async def mark_founded(producer: AIOKafkaProducer, topic: str, shards: int) -> None:
    """With this no partition is ever empty, unless its topic was recreated."""
    sends = [await producer.send(topic, stored.encode(None), _FOUNDED, shard) for shard in range(shards)]
    await asyncio.gather(*sends)


class Writer:
    def __init__(self, producer: AIOKafkaProducer, partition: TopicPartition, known: Known) -> None:
        self._producer, self._partition, self._end_offset = producer, partition, known.offset
        self.known = known

    async def write(self, start: int, end: int, head: Head, blocks: Iterable[Block]) -> None:
        """Store a save, and once that is acknowledged, delete those that it covers."""
        save = Save(end, start, uuid.uuid4().hex)
        pieces = stored.cut(itertools.chain([head], map(FactsRecord.of, blocks)))
        count = await self._send((save.key(n), stored.encode(piece)) for n, piece in enumerate(pieces))
        saves = self.known.saves
        covered = [other for other in saves if start <= other.start and other.end <= end]
        await self._send((other.key(number), None) for other in covered for number in saves.pop(other))
        saves[save] = list(range(count))

    async def _send(self, records: Iterable[tuple[bytes, bytearray | None]]) -> int:
        topic, partition = self._partition
        sends = [await self._producer.send(topic, value, key, partition) for key, value in records]
        for written in await asyncio.shield(asyncio.gather(*sends)):
            # The offset is -1 when the broker answers that it has the record already.
            if 0 <= written.offset < self._end_offset:
                raise recreated(topic)
            self._end_offset = max(self._end_offset, written.offset)
            self.known.offset += written.offset == self.known.offset  # until another worker writes
        return len(sends)
