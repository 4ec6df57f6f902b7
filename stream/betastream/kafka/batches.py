"""Record batches as a broker sends them. Their records are unpacked only if someone asks.

The layout is Kafka's "Record Batch", magic 2.
"""

import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import google_crc32c
from aiokafka import codec
from aiokafka.record import MemoryRecords

from betastream.kafka.values import join_objects

# Base offset, length, magic, checksum, attributes, last offset delta, producer and count.
_HEADER = struct.Struct(">qi4xbIhi16xq6xi")
_LENGTH_FROM, _MAGIC_AT, _CHECKED_FROM = 12, 16, 21
_CODEC, _TRANSACTIONAL, _CONTROL = 0x07, 0x10, 0x20
_DECOMPRESS = {1: codec.gzip_decode, 2: codec.snappy_decode, 3: codec.lz4_decode, 4: codec.zstd_decode}

_Batch = tuple[memoryview, int, int | None]
"""Its bytes, its codec, and its number of records if all of them are wanted and that is known."""


class Chunk(Sequence[Any]):
    """The records of some batches, from an offset on."""

    def __init__(self, batches: list[_Batch], start: int) -> None:
        self._batches, self._start = batches, start

    def joined(self) -> tuple[bytearray, int] | None:
        """As `join_objects` gives them, without unpacking any."""
        counts = [count for _, _, count in self._batches if count is not None]
        if len(counts) < len(self._batches):
            return None
        bodies = [
            _DECOMPRESS[kind](data[_HEADER.size :]) if kind else data[_HEADER.size :]
            for data, kind, _ in self._batches
        ]
        text = join_objects(bodies[0] if len(bodies) == 1 else b"".join(bodies), sum(counts))
        return None if text is None else (text, sum(counts))

    @cached_property
    def _records(self) -> list[Any]:
        unpacked = MemoryRecords(b"".join([data for data, _, _ in self._batches]))
        records: list[Any] = []
        for batch in iter(unpacked.next_batch, None):
            records += batch
        if self._batches[0][2] is None:
            return [record for record in records if record.offset >= self._start]
        return records

    def __getitem__(self, index: Any) -> Any:
        return self._records[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._records)

    def __len__(self) -> int:
        return len(self._records)


@dataclass
class Fetch:
    """What one fetch gave for one partition, less aborted transactions and markers."""

    batches: list[_Batch]
    start: int
    end: int
    """The offset to read next."""

    def add(self, data: memoryview, is_committed: Callable[[int, int, bool], bool]) -> bool:
        """Take in the next batch, and return whether it is intact.

        `is_committed` is given a transactional batch's offset, its producer, and whether it is a marker.
        """
        if data[_MAGIC_AT] < 2:  # written before Kafka 0.11
            old = MemoryRecords(bytes(data)).next_batch()
            self.end = max(self.end, old.next_offset)
            self.batches.append((data, 0, None))
            return bool(old.validate_crc())
        first, _, _, checksum, attributes, last, producer, count = _HEADER.unpack_from(data)
        self.end = max(self.end, first + last + 1)
        if not attributes & _TRANSACTIONAL or is_committed(first, producer, bool(attributes & _CONTROL)):
            self.batches.append((data, attributes & _CODEC, count if first >= self.start else None))
        return bool(google_crc32c.value(data[_CHECKED_FROM:]) == checksum)

    def chunks(self, size: int) -> Iterator[Chunk]:
        """Each ends with the batch that takes it to `size` records."""
        first = records = 0
        for last, (_, _, count) in enumerate(self.batches, 1):
            records += count or 1
            if records >= size or last == len(self.batches):
                yield Chunk(self.batches[first:last], self.start)
                first, records = last, 0

    def records(self) -> Iterator[Any]:
        return (record for chunk in self.chunks(1) for record in chunk)


def split(rest: memoryview) -> Iterator[memoryview]:
    """Each whole batch. The broker may cut the last one short."""
    while len(rest) > _MAGIC_AT and (size := _LENGTH_FROM + int.from_bytes(rest[8:12])) <= len(rest):
        yield rest[:size]
        rest = rest[size:]
