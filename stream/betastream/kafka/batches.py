"""Reads whole record batches from aiokafka. This is the only module that reaches into its private parts.

`getmany` builds objects for each record and checks sums in software, which costs more than all our work on
the record. Here a fetch is handed over as its batches, and records are unpacked only if someone asks.
A test compares the two paths on the pinned version. The layout is Kafka's "Record Batch", magic 2.
"""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import google_crc32c
from aiokafka import codec
from aiokafka.consumer import fetcher
from aiokafka.errors import CorruptRecordException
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


def whole_fetches(value: bytes) -> bytes:
    """With this as a read_committed consumer's `value_deserializer`, `getmany` gives Fetches."""
    return value


class _Buffer:
    """Stands for aiokafka's reader of a fetch, which does not let go of its bytes."""

    def __init__(self, data: bytes) -> None:
        self.data, self._reader = data, MemoryRecords(data)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._reader, name)


class _PartitionRecords(fetcher.PartitionRecords):  # type: ignore[misc]
    next_fetch_offset: int

    def _unpack_records(self) -> Any:
        return (
            self._unpack_fetch() if self._value_deserializer is whole_fetches else super()._unpack_records()
        )

    def _unpack_fetch(self) -> Iterator[Fetch]:
        rest, start = memoryview(self._records.data), self.next_fetch_offset
        fetch = Fetch([], start, start)
        # The broker may cut the last batch short.
        while len(rest) > _MAGIC_AT and (size := _LENGTH_FROM + int.from_bytes(rest[8:12])) <= len(rest):
            data, rest = rest[:size], rest[size:]
            if data[_MAGIC_AT] < 2:  # written before Kafka 0.11
                old = MemoryRecords(bytes(data)).next_batch()
                intact, fetch.end = old.validate_crc(), old.next_offset
                fetch.batches.append((data, 0, None))
            else:
                first, _, _, checksum, attributes, last, producer, count = _HEADER.unpack_from(data)
                intact, fetch.end = google_crc32c.value(data[_CHECKED_FROM:]) == checksum, first + last + 1
                if not attributes & _TRANSACTIONAL or self._is_committed(first, attributes, producer):
                    fetch.batches.append((data, attributes & _CODEC, count if first >= start else None))
            if not intact:
                raise CorruptRecordException(f"invalid CRC in {self._tp}")
        self.next_fetch_offset = fetch.end = max(fetch.end, start)
        yield fetch

    def _is_committed(self, first_offset: int, attributes: int, producer: int) -> bool:
        self._consume_aborted_up_to(first_offset)
        if attributes & _CONTROL:
            self._aborted_producers.discard(producer)  # either marker ends its transaction
            return False
        return producer not in self._aborted_producers


fetcher.MemoryRecords, fetcher.PartitionRecords = _Buffer, _PartitionRecords
