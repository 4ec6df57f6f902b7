"""Columns that are held as MessagePack, for compiled loops to read.

To make, look at and free an object for each value would cost more than parsing it did.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from betastream.decode.fields import messagepack as pack
from betastream.decode.fields.messagepack import Bytes, are_same, end_of, head, word
from betastream.runtime.jit import kernel, widened
from betastream.runtime.words import Words, copy, words_of

Places = NDArray[np.int32]

_encoder, _decode = msgspec.msgpack.Encoder(), msgspec.msgpack.decode
_NEWLINE, _QUOTE, _BACKSLASH = b'\n"\\'


@dataclass(frozen=True, eq=False)
class Compact(Sequence[Any]):
    data: Bytes
    """It ends with SPARE_BYTES."""
    starts: Places
    """Of each row's value."""

    @classmethod
    def of(cls, values: list[Any]) -> Compact:
        """Raises OverflowError for an integer of more than 64 bits."""
        data, starts = _padded([_encoder.encode(values)]), np.empty(len(values), np.int32)
        _find_items(data, starts)
        return cls(data, starts)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, row: Any) -> Any:
        start = int(self.starts[row])
        return _decode(self.data.data[start : _end(self.data, start)])

    def __iter__(self) -> Iterator[Any]:
        return iter(self.values)

    def take(self, rows: Any) -> Compact:
        return Compact(self.data, self.starts.take(rows))

    @cached_property
    def is_empty(self) -> bool:
        return _are_nil(self.data, self.starts)

    @cached_property
    def values(self) -> list[Any]:
        packed = np.empty(_size(self.data, self.starts) + pack.LONG_HEAD_BYTES + pack.SPARE_BYTES, np.uint8)
        size = _gather(self.data, words_of(self.data), self.starts, packed, words_of(packed))
        values: list[Any] = _decode(packed.data[:size])
        return values

    @cached_property
    def distinct(self) -> tuple[list[Any], Places]:
        """Each value once, and the place of each row's among those."""
        slots, (firsts, places) = (
            np.zeros(2 << len(self).bit_length(), np.int32),
            np.empty((2, len(self)), "i4"),
        )
        count = _find_distinct(self.data, words_of(self.data), self.starts, slots, firsts, places)
        return Compact(self.data, firsts[:count]).values, places

    def json_lines(self) -> Bytes | None:
        """None unless each value is null, an integer, or text that needs no escape."""
        text = np.empty(3 * _size(self.data, self.starts) + 5 * len(self) + pack.SPARE_BYTES, np.uint8)
        return text if _spell(self.data, self.starts, text) else None


def fields_of(batches: Iterable[list[msgspec.Struct]], keys: list[str], count: int) -> list[Compact | None]:
    """A column for each key of `count` structs that omit their defaults, or None where no struct has it.

    Raises OverflowError as `Compact.of` does.
    """
    parts, room = [_encoder.encode([None, *keys])], bytearray()
    for structs in batches:
        _encoder.encode_into(structs, room)  # a buffer of its own would be copied each time that it grew
        parts.append(bytes(room))
    data, starts = _padded(parts), np.empty((len(keys), count), np.int32)
    key_starts, is_used = np.empty(1 + len(keys), np.int32), np.zeros(len(keys), np.bool_)
    _find_items(data, key_starts)
    _find_fields(data, words_of(data), key_starts, starts, is_used)
    return [Compact(data, own) if used else None for own, used in zip(starts, is_used.tolist(), strict=True)]


def _padded(parts: list[bytes]) -> Bytes:
    return np.frombuffer(bytearray().join([*parts, bytes(pack.SPARE_BYTES)]), np.uint8)


@kernel
def _end(data: Bytes, start: int) -> int:
    return end_of(data, start)


@kernel
def _are_nil(data: Bytes, starts: Places) -> bool:
    row = 0
    while row < len(starts) and data[starts[row]] == pack.NIL:
        row += 1
    return row == len(starts)


@kernel
def _size(data: Bytes, starts: Places) -> int:
    size = 0
    for start in starts:
        size += end_of(data, widened(start)) - start
    return size


@kernel
def _find_items(data: Bytes, starts: Places) -> None:
    """Of the array that the data starts with."""
    at = head(data, widened(0))[2]
    for row in range(len(starts)):
        starts[row], at = at, end_of(data, at)


@kernel
def _find_fields(data: Bytes, words: Words, key_starts: Places, starts: Places, is_used: Any) -> None:
    """The data is an array of nil and the keys, then arrays of maps that have their keys in that order."""
    at, row = end_of(data, widened(0)), 0
    while row < starts.shape[1]:
        kind, pairs, at = head(data, at)
        if kind == pack.ARRAY:
            continue
        field = 0
        for _ in range(pairs):
            value_at = end_of(data, at)
            while not are_same(words, widened(key_starts[field + 1]), at, value_at - at):
                field += 1
            if not is_used[field]:
                starts[field, :], is_used[field] = key_starts[0], True
            starts[field, row], at, field = value_at, end_of(data, value_at), field + 1
        row += 1


@kernel
def _gather(data: Bytes, words: Words, starts: Places, packed: Bytes, packed_words: Words) -> int:
    at: int = pack.put_long_head(packed, widened(0), pack.ARRAY_32, len(starts))
    for start in starts:
        at = copy(words, widened(start), packed_words, at, end_of(data, widened(start)) - start)
    return at


@kernel
def _find_distinct(
    data: Bytes, words: Words, starts: Places, slots: Places, firsts: Places, places: Places
) -> int:
    """By open addressing. A slot holds one more than a place in `firsts`."""
    count, mask = 0, len(slots) - 1
    for row in range(len(starts)):
        start, hashed = widened(starts[row]), 0
        size = end_of(data, start) - start
        for done in range(0, size, 8):
            hashed ^= word(words, start + done, size - done)
            hashed = (hashed ^ hashed >> 32) * 0x2545F4914F6CDD1D
        slot = np.uint64(hashed >> 40 & mask)
        while slots[slot] and not are_same(words, widened(firsts[np.uint64(slots[slot] - 1)]), start, size):
            slot = np.uint64(widened(slot) + 1 & mask)
        if not slots[slot]:
            firsts[count], slots[slot], count = start, count + 1, count + 1
        places[row] = slots[slot] - 1
    return count


@kernel
def _spell(data: Bytes, starts: Places, text: Bytes) -> bool:
    at = widened(0)
    for start in starts:
        kind, number, contents = head(data, widened(start))
        if kind == pack.TEXT:
            own, spelt, is_plain = data[contents : contents + number], text[at + 1 :], True
            for place in range(len(own)):
                spelt[place] = byte = own[place]
                is_plain &= (byte > _NEWLINE) & (byte != _QUOTE) & (byte != _BACKSLASH)
            if not is_plain:
                return False
            text[at], text[at + 1 + number], at = _QUOTE, _QUOTE, at + number + 2
        elif kind in (pack.NATURAL, pack.NEGATIVE):
            at = pack.put_digits(text, at, kind, number)
        elif data[start] == pack.NIL:
            text[at], text[at + 1], text[at + 2], text[at + 3], at = (
                ord("n"),
                ord("u"),
                ord("l"),
                ord("l"),
                at + 4,
            )
        else:
            return False
        text[at], at = _NEWLINE, at + 1
    return True
