"""Builds Kafka's "Record Batch" from many small values, or from a few large ones."""

import struct
import time
from collections.abc import Buffer, Iterator, Sequence
from itertools import count, takewhile
from typing import Any, NamedTuple

import google_crc32c
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.record.util import encode_varint

_HEAD = struct.Struct(">8xiibIhiqqqhii")
_LENGTH_FROM, _CHECKSUM_AT, _CHECKED_FROM = 12, 17, 21
_NO_EPOCH, _MAGIC, _UNCOMPRESSED = -1, 2, 0


def batches_of(
    values: Sequence[Buffer | None],
    most_bytes: int,
    keys: Sequence[bytes | None] = (),
    headers: Sequence[list[Any]] = (),
    times_ms: Sequence[int] = (),
) -> Iterator[BatchBuilder]:
    """By default the records have no key, and are dated now. No Python statement runs for each."""
    size, start, now_ms = len(values), 0, time.time_ns() // 1_000_000
    columns = times_ms or [now_ms] * size, keys or [None] * size, values, headers or [[]] * size
    while start < size:
        batch = BatchBuilder(most_bytes, _UNCOMPRESSED)
        added = map(batch._builder.append, count(), *(column[start:] for column in columns))
        batch._relative_offset = len(list(takewhile(bool, added)))
        start += batch.record_count()
        yield batch


def expect_large_values(producer: Any) -> None:
    """It may then send no headers, and a value must not change once it has been given."""
    accumulator = producer._message_accumulator
    most_bytes = accumulator._batch_size
    accumulator.create_builder = lambda **_: LargeValues(most_bytes)


class _Added(NamedTuple):
    offset: int
    timestamp: int


class LargeValues:
    """Stands for aiokafka's BatchBuilder, which would checksum in software, at a sixth of the speed."""

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes, self._bytes, self._is_closed = most_bytes, _HEAD.size, False
        self._parts: list[Buffer] = [bytes(_HEAD.size)]
        self._times_ms: list[int] = []
        self._producer = -1, -1, 0
        self._built = bytearray()

    def append(
        self, *, timestamp: int | None, key: bytes | None, value: bytes | None, headers: Sequence[Any] = ()
    ) -> _Added | None:
        assert not headers
        time_ms, offset = time.time_ns() // 1_000_000 if timestamp is None else timestamp, len(self._times_ms)
        head = b"\0" + _varints(time_ms - self._times_ms[0] if offset else 0, offset, _length(key))
        head += (key or b"") + _varints(_length(value))
        length = _varints(size := len(head) + len(value or b"") + 1)
        self._is_closed |= offset > 0 and self._bytes + len(length) + size > self._most_bytes
        if self._is_closed:
            return None
        self._parts += length, head, value or b"", b"\0"
        self._bytes += len(length) + size
        self._times_ms.append(time_ms)
        return _Added(offset, time_ms)

    def close(self) -> None:
        self._is_closed = True

    def closed(self) -> bool:
        return self._is_closed

    def size(self) -> int:
        return self._bytes

    def record_count(self) -> int:
        return len(self._times_ms)

    def _set_producer_state(self, producer_id: int, producer_epoch: int, base_sequence: int) -> None:
        self._producer = producer_id, producer_epoch, base_sequence

    def _build(self) -> bytearray:
        if not self._built:
            batch, records = bytearray().join(self._parts), len(self._times_ms)
            start = len(batch) - _LENGTH_FROM, _NO_EPOCH, _MAGIC, 0, _UNCOMPRESSED, records - 1
            _HEAD.pack_into(
                batch, 0, *start, self._times_ms[0], max(self._times_ms), *self._producer, records
            )
            struct.pack_into(
                ">I", batch, _CHECKSUM_AT, google_crc32c.value(memoryview(batch)[_CHECKED_FROM:])
            )
            self._built, self._parts, self._is_closed = batch, [], True
        return self._built


def _length(field: bytes | None) -> int:
    return -1 if field is None else len(field)


def _varints(*numbers: int) -> bytearray:
    encoded = bytearray()
    for number in numbers:
        encode_varint(number, encoded.append)
    return encoded
