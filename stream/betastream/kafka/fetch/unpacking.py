"""Turns the bytes of one batch into runs of records, whatever those bytes are.

The layouts are Kafka's "Record Batch" (magic 2) and, from before Kafka 0.11, its "Message Set".
"""

import struct
import zlib
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

import google_crc32c
import numpy as np
from aiokafka.errors import CorruptRecordException
from aiokafka.record import MemoryRecords
from numpy.typing import NDArray

from betastream.decode.records import NO_RECORD_TIME, Header
from betastream.decode.rejections import Reason
from betastream.kafka.fetch.compression import Undecodable, decompress
from betastream.kafka.fetch.values import sound_records
from betastream.model import limits

# Of a record that is larger than this, only the start is ever held.
HELD_BYTES = 4 << 20
_OLD_BATCH_BYTES = 4 * HELD_BYTES
_LENGTH_FROM, _MAGIC_AT, _CODEC_AT, _COUNT_AT, HEAD_BYTES = 12, 16, 22, 57, 61
CODEC, _APPEND_TIME = 0x07, 0x08
_CHECKSUM, _HEAD = struct.Struct(">17xI"), struct.Struct(">q13xh4xqq")


class Head(NamedTuple):
    """What a record needs of the bytes that stand before a batch's records."""

    first_offset: int
    attributes: int
    first_ms: int
    latest_ms: int

    @classmethod
    def of(cls, batch: bytes | memoryview) -> Head:
        return cls._make(_HEAD.unpack_from(batch))


class Unpacked(NamedTuple):
    offset: int
    timestamp: int | None
    key: bytes | None
    value: bytes | None
    headers: list[Header]


class Unreadable(NamedTuple):
    """A record that cannot be unpacked, or else the rest of a batch, as the value of a record."""

    record: Unpacked
    reason: Reason
    detail: str
    unread_bytes: int = 0


class Run(NamedTuple):
    """Well framed records, still encoded."""

    body: bytes | memoryview
    length: int
    sources: Sequence[tuple[bytes | memoryview, bytes | memoryview]]
    """Each batch that they come from, or only its head, with its part of the body."""
    attributes: int
    """All the bits that the records have. Kafka gives them no meaning, and lets any through."""

    def records(self) -> list[Any]:
        """aiokafka's reader is quicker, but fails on the top attribute, and on a name that is not UTF-8."""
        if self.attributes < 128:
            batches = MemoryRecords(b"".join([_uncompressed(*source) for source in self.sources]))
            with suppress(UnicodeDecodeError, CorruptRecordException):
                return list(chain.from_iterable(iter(batches.next_batch, None)))
        records = []
        for batch, body in self.sources:
            fields, head = _Fields(memoryview(body)), Head.of(batch)
            while fields.has_more:
                records.append(fields.record(head))
        return records

    def only(self, starts: list[int], ends: list[int]) -> Run:
        """The records that lie between these bytes of the body, which must rise."""
        records = [self.body[start:end] for start, end in zip(starts, ends, strict=True)]
        sources, first, end = [], 0, 0
        for batch, body in self.sources:
            if own := records[first : bisect_left(starts, end := end + len(body))]:
                sources.append((_head_for(batch, len(own)), b"".join(own)))
                first += len(own)
        return Run(b"".join(records), len(records), sources, self.attributes)

    def times_ms(self, places: NDArray[np.int64]) -> NDArray[np.int64]:
        """`places` is what `record_places` gives for the body."""
        ends = np.cumsum([len(body) for _, body in self.sources])
        heads = np.array([_HEAD.unpack_from(batch) for batch, _ in self.sources], np.int64)
        _, attributes, first_ms, latest_ms = heads.take(ends.searchsorted(places[:, 0], "right"), 0).T
        return np.asarray(np.where(attributes & _APPEND_TIME, latest_ms, first_ms + places[:, 1]), np.int64)


def _head_for(batch: bytes | memoryview, records: int) -> bytes:
    return bytes(batch[:_COUNT_AT]) + records.to_bytes(4)


def _uncompressed(batch: bytes | memoryview, body: bytes | memoryview) -> bytes | memoryview:
    if len(batch) > HEAD_BYTES and not batch[_CODEC_AT] & CODEC:
        return batch
    head = bytearray(batch[:HEAD_BYTES])
    head[8:_LENGTH_FROM] = (HEAD_BYTES - _LENGTH_FROM + len(body)).to_bytes(4)
    head[_CODEC_AT] &= ~CODEC
    return b"".join([head, body])


def split(rest: memoryview) -> Iterator[memoryview]:
    """Each whole batch. The broker may cut the last one short."""
    while len(rest) > _MAGIC_AT and (size := _LENGTH_FROM + int.from_bytes(rest[8:12])) <= len(rest):
        yield rest[:size]
        rest = rest[size:]


def first_offset(batch: memoryview) -> int:
    """No checksum covers it. An old compressed batch gives its last one instead."""
    return int.from_bytes(batch[:8], signed=True)


def is_old(batch: memoryview) -> bool:
    return len(batch) > _MAGIC_AT and batch[_MAGIC_AT] < 2


def is_intact(batch: memoryview) -> bool:
    if len(batch) >= HEAD_BYTES and batch[_MAGIC_AT] == 2:
        return bool(google_crc32c.value(batch[21:]) == _CHECKSUM.unpack_from(batch)[0])
    return is_old(batch) and zlib.crc32(batch[_MAGIC_AT:]) == int.from_bytes(batch[_LENGTH_FROM:_MAGIC_AT])


def unreadable(batch: memoryview, cause: str) -> Unreadable:
    record = Unpacked(first_offset(batch), None, None, bytes(batch), [])
    return Unreadable(record, "malformed", f"the batch cannot be unpacked: {cause}")


def runs(batch: memoryview, most: int) -> Iterator[Run | Unreadable]:
    """Of at most `most` records each. However much the batch stands for, a few times HELD_BYTES are held."""
    head = Head.of(batch)
    pieces, rest = decompress(head.attributes & CODEC, batch[HEAD_BYTES:]), memoryview(b"")
    try:
        while rest or (rest := memoryview(next(pieces, b""))):
            count, size, attributes = sound_records(rest, most, HELD_BYTES)
            if count:
                yield Run(rest[:size], count, [(_head_for(batch, count), rest[:size])], attributes)
            else:
                size = _Fields(rest).record_size()
                if len(rest) < min(size, HELD_BYTES):
                    rest = memoryview(b"".join([rest, _more(pieces)]))
                    continue
                yield _unreadable_record(head, rest[: min(size, HELD_BYTES)], size)
                while len(rest) < size:
                    size, rest = size - len(rest), memoryview(_more(pieces))
            rest = rest[size:]
    except Undecodable as error:
        yield unreadable(batch, str(error))


def _more(pieces: Iterator[bytes | memoryview]) -> bytes | memoryview:
    if piece := next(pieces, None):
        return piece
    raise Undecodable("it ends inside a record")


def _unreadable_record(head: Head, start: memoryview, size: int) -> Unreadable:
    record = _Fields(start).record(head)
    if size > HELD_BYTES:
        detail = f"the record has {size:,} bytes, and the limit is {limits.RECORD_BYTES:,}"
        return Unreadable(record, "too_large", detail, size - len(start))
    as_it_came = record._replace(key=None, value=bytes(start), headers=[])
    return Unreadable(as_it_came, "malformed", "the record's fields do not add up to its length")


class _Fields:
    """Reads as much as makes sense, and never fails."""

    def __init__(self, data: memoryview) -> None:
        self._data, self._at = data, 0

    @property
    def has_more(self) -> bool:
        return self._at < len(self._data)

    def record_size(self) -> int:
        length = self._number()
        if self._at > len(self._data):
            return self._at
        if length <= 0:
            raise Undecodable(f"a record's length is {length}")
        return self._at + length

    def record(self, head: Head) -> Unpacked:
        self._number()
        self._at += 1
        time_ms, offset = _wrapped(head.first_ms + self._number()), head.first_offset + self._number()
        key, value, headers = self._bytes(), self._bytes(), []
        for _ in range(self._number()):
            if not self.has_more:
                break
            headers.append(((self._bytes() or b"").decode(errors="replace"), self._bytes()))
        time_ms = head.latest_ms if head.attributes & _APPEND_TIME else time_ms
        return Unpacked(offset, None if time_ms == NO_RECORD_TIME else time_ms, key, value, headers)

    def _bytes(self) -> bytes | None:
        if (length := self._number()) < 0:
            return None
        self._at += length
        return bytes(self._data[self._at - length : self._at])

    def _number(self) -> int:
        number, data = 0, self._data
        for shift in range(0, 64, 7):
            byte = data[self._at] if self._at < len(data) else 0
            number, self._at = number | (byte & 127) << shift, self._at + 1
            if byte < 128:
                return (number % 2**64 >> 1) ^ -(number & 1)
        return -1


def _wrapped(number: int) -> int:
    """As a sum of 64-bit numbers comes out in Java."""
    return (number + 2**63) % 2**64 - 2**63


def old_records(batch: memoryview) -> Iterator[list[Unpacked] | Unreadable]:
    try:
        attributes, outer = _old_record(batch)
        if not attributes & CODEC:
            yield [outer]
            return
        text = bytearray()
        for piece in decompress(attributes & CODEC, memoryview(outer.value or b"")):
            text += piece
            if len(text) > _OLD_BATCH_BYTES:
                raise Undecodable(f"in the format of Kafka 0.10 it may hold {_OLD_BATCH_BYTES:,} bytes")
        inner = [_old_record(each)[1] for each in split(memoryview(text))]
    except (Undecodable, struct.error) as error:
        yield unreadable(batch, str(error))
        return
    if attributes & _APPEND_TIME:
        inner = [record._replace(timestamp=outer.timestamp) for record in inner]
    yield [record._replace(offset=outer.offset + record.offset - inner[-1].offset) for record in inner]


def _old_record(data: memoryview) -> tuple[int, Unpacked]:
    """With its attributes."""
    offset, magic, attributes = struct.unpack_from(">q8xbb", data)
    (time_ms,), at = (struct.unpack_from(">q", data, 18), 26) if magic else ((None,), 18)
    fields = []
    for _ in ("key", "value"):
        (length,) = struct.unpack_from(">i", data, at)
        fields.append(None if length < 0 else bytes(data[at + 4 : at + 4 + length]))
        at += 4 + max(length, 0)
    return attributes, Unpacked(offset, time_ms, fields[0], fields[1], [])
