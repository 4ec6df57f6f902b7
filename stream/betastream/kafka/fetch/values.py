"""Walks a batch's encoded records: checks their framing, and lifts their values out into one text."""

import numpy as np
from numpy.typing import NDArray

from betastream.runtime.jit import inlined, kernel

_NEWLINE, _TAB = b"\n\t"

_Bytes = NDArray[np.uint8]


def sound_records(records: bytes | memoryview, most: int, most_bytes: int) -> tuple[int, int, int]:
    """The number and size of the leading records that are whole, well framed and within `most_bytes`.

    Last come all the bits that their bytes of attributes have.
    """
    return _count_sound(np.frombuffer(records, np.uint8)[:most_bytes], most)


def values_as_lines(records: bytes | memoryview, count: int) -> bytearray:
    """The values of `count` sound records, one a line. A newline within one becomes a tab."""
    text = bytearray(len(records))
    del text[_lift(np.frombuffer(records, np.uint8), count, np.frombuffer(text, np.uint8)) :]
    return text


def record_places(records: bytes | memoryview, count: int) -> NDArray[np.int64]:
    """For each of `count` sound records, a row of five numbers.

    They are where it starts, its time less its batch's first, its value's start and end, and its headers.
    """
    places = np.zeros((count, 5), np.int64)
    _place(np.frombuffer(records, np.uint8), places)
    return places


@kernel
def _place(records: _Bytes, places: NDArray[np.int64]) -> None:
    start = np.int64(0)
    for row in range(len(places)):
        length, at = _varint(records, start)
        places[row, 0], start = start, at + length
        places[row, 1], at = _varint(records, at + 1)
        size, at = _varint(records, _skip(records, _varint(records, at)[1], -1))  # behind the offset and key
        places[row, 2], places[row, 3] = at, at + size
        places[row, 4] = _varint(records, at + size * (size > 0))[0]


@kernel
def _count_sound(records: _Bytes, most: int) -> tuple[int, int, int]:
    size = attributes = np.int64(0)
    for count in range(most):
        length, at = _varint(records, size)
        if not 0 < length <= len(records) - at:
            return count, int(size), int(attributes)
        end, own = at + length, records[at]
        _, at = _varint(records, at + 1)  # the time, behind a byte of attributes
        _, at = _varint(records, at)  # the offset
        at = _skip(records, _skip(records, at, -1), -1)  # the key and the value
        headers, at = _varint(records, at)
        while headers > 0 and at < end:
            at, headers = _skip(records, _skip(records, at, 0), -1), headers - 1
        if headers != 0 or at != end:
            return count, int(size), int(attributes)
        size, attributes = end, attributes | own
    return most, int(size), int(attributes)


@kernel
def _lift(records: _Bytes, count: int, text: _Bytes) -> int:
    at = size = np.int64(0)
    for _ in range(count):
        length, at = _varint(records, at)
        if not 0 < length <= len(records) - at:
            return 0
        end = at + length
        _, at = _varint(records, at + 1)  # the time, behind a byte of attributes
        _, at = _varint(records, at)  # the offset
        length, at = _varint(records, _skip(records, at, -1))  # behind the key
        length = max(length, np.int64(0))  # a record with no value gives an empty line
        if length >= end - at:
            return 0
        value, copy = records[at : at + length], text[size : size + length]
        for i in range(len(value)):
            copy[i] = _TAB if value[i] == _NEWLINE else value[i]
        text[size + length] = _NEWLINE
        at, size = end, size + length + 1
    return int(size)


@inlined
def _skip(data: _Bytes, at: np.int64, shortest: int) -> np.int64:
    """Where a field ends that begins with its length. Past the end of the data if the length is wrong."""
    length, at = _varint(data, at)
    if not shortest <= length <= len(data):
        return np.int64(len(data) + 1)
    return at + (length if length > 0 else 0)


@inlined
def _varint(data: _Bytes, at: np.int64) -> tuple[np.int64, np.int64]:
    """A zigzag number and where it ends. If there is none, -1 and a place past the end of the data."""
    number = shift = np.int64(0)
    while 0 <= at < len(data) and shift < 64:
        byte = data[at]
        number |= np.int64(byte & 127) << shift
        at, shift = at + 1, shift + 7
        if byte < 128:
            return np.int64(np.uint64(number) >> np.uint64(1)) ^ -(number & 1), at
    return np.int64(-1), np.int64(len(data) + 1)
