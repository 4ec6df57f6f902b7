"""Lifts the values out of a batch's records into one text, so that they can be parsed in one call."""

import numpy as np
from numpy.typing import NDArray

from betastream import limits
from betastream.jit import inlined, kernel

_OPEN, _CLOSE, _NEWLINE = b"{}\n"
_CASE = 32  # the one bit in which [ differs from {
_NESTING, _RECORD_BYTES = limits.NESTING, limits.RECORD_BYTES

_Bytes = NDArray[np.uint8]


def join_objects(records: bytes | memoryview, count: int) -> bytearray | None:
    """The values of `count` encoded records, one a line. None unless they are fit for `parse_joined`."""
    text = bytearray(len(records))
    size = _join(np.frombuffer(records, np.uint8), count, np.frombuffer(text, np.uint8))
    if size < 0:
        return None
    del text[size:]
    return text


@kernel
def _join(records: _Bytes, count: int, text: _Bytes) -> int:
    at = size = np.int64(0)
    for _ in range(count):
        length, at = _varint(records, at)
        end = at + length
        _, at = _varint(records, at + 1)  # the time, behind a byte of attributes
        _, at = _varint(records, at)  # the offset
        key_length, at = _varint(records, at)
        length, at = _varint(records, at + (key_length if key_length > 0 else 0))
        if not (2 <= length <= _RECORD_BYTES and 0 < at < at + length <= end <= len(records)):
            return -1
        value, copy, openings = records[at : at + length], text[size : size + length], np.int32(0)
        for i in range(len(value)):
            copy[i] = value[i]
            openings = np.int32(openings + (value[i] | _CASE == _OPEN))
        if value[0] != _OPEN or value[length - 1] != _CLOSE or openings > _NESTING:
            return -1
        text[size + length] = _NEWLINE
        at, size = end, size + length + 1
    return int(size)


@inlined
def _varint(data: _Bytes, at: np.int64) -> tuple[np.int64, np.int64]:
    """A zigzag number and where it ends. Past the end of the data it is -1."""
    number = shift = np.int64(0)
    while 0 <= at < len(data):
        byte = data[at]
        number |= np.int64(byte & 127) << shift
        at, shift = at + 1, shift + 7
        if byte < 128:
            return (number >> 1) ^ -(number & 1), at
    return np.int64(-1), at
