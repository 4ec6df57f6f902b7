"""Walks JSON's kinds of value, as msgspec writes them in MessagePack. No other bytes ever come here."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from betastream.runtime.jit import inlined, widened
from betastream.runtime.words import Words

Bytes = NDArray[np.uint8]

NIL, ARRAY_32, TEXT_32 = 0xC0, 0xDD, 0xDB
_TEXT_8 = 0xD9
LONG_HEAD_BYTES = 5
SPARE_BYTES = 8
"""After the last value, so that a word can be read from any place in it."""
MOST_DIGITS = 20

TEXT, ARRAY, MAP, NATURAL, NEGATIVE, OTHER = range(6)


def _heads() -> NDArray[np.int64]:
    """For each first byte: the kind, the number that it starts, and how many more bytes that has."""
    heads = np.zeros((256, 3), np.int64)
    heads[:, 0], heads[0xCA:0xCC, 2] = OTHER, (4, 8)
    short = (NATURAL, 0, 128), (MAP, 0x80, 16), (ARRAY, 0x90, 16), (TEXT, 0xA0, 32), (NEGATIVE, 0xE0, 32)
    for kind, first, count in short:
        for number in range(count):
            heads[first + number] = kind, number - count * (kind == NEGATIVE), 0
    long = (NATURAL, 0xCC, "1248"), (NEGATIVE, 0xD0, "1248"), (TEXT, _TEXT_8, "124"), (ARRAY, 0xDC, "24")
    for kind, first, widths in (*long, (MAP, 0xDE, "24")):
        for byte, width in enumerate(widths, first):
            heads[byte] = kind, -(kind == NEGATIVE), int(width)
    return heads


_HEADS = _heads()
# Of each value whose first byte tells it, or else 0.
_SIZES = np.where(_HEADS[:, 0] == TEXT, (1 + _HEADS[:, 1]) * (_HEADS[:, 2] == 0), 1 + _HEADS[:, 2])
_SIZES = (_SIZES * ~np.isin(_HEADS[:, 0], (ARRAY, MAP))).astype(np.uint8)


@inlined
def head(data: Bytes, at: int) -> tuple[int, int, int]:
    """A value's kind; its length, or the integer that it is; and where its contents start."""
    first = np.uint64(data[np.uint64(at)])
    number, width = _HEADS[first, 1], _HEADS[first, 2]
    for place in range(width):
        number = number << 8 | data[np.uint64(at + 1 + place)]
    return _HEADS[first, 0], number, at + 1 + width


@inlined
def end_of(data: Bytes, at: int) -> int:
    first = np.uint64(data[np.uint64(at)])
    if _SIZES[first]:
        return at + widened(_SIZES[first])
    if first == _TEXT_8:
        return at + 2 + widened(data[np.uint64(at + 1)])
    values = 1
    while values:
        kind, number, at = head(data, at)
        at += number * (kind == TEXT)
        values += number * ((kind == ARRAY) + 2 * (kind == MAP)) - 1
    return at


@inlined
def word(words: Words, at: int, size: int) -> int:
    """The first eight of so many bytes."""
    return widened(words[np.uint64(at)] << 8 * max(8 - size, 0))


@inlined
def are_same(words: Words, one: int, other: int, size: int) -> bool:
    done = 0
    while done < size and word(words, one + done, size - done) == word(words, other + done, size - done):
        done += 8
    return done >= size


@inlined
def put_long_head(data: Bytes, at: Any, first: int, length: int) -> Any:
    data[np.uint64(at)] = first
    for place in range(4):
        data[np.uint64(at + 1 + place)] = length >> 24 - 8 * place & 255
    return at + LONG_HEAD_BYTES


@inlined
def put_digits(text: Bytes, at: int, kind: int, number: int) -> int:
    """Of an integer as `head` gives it. Returns where they end."""
    if kind == NEGATIVE:
        text[at], at = ord("-"), at + 1
    rest = shrinking = np.uint64(np.int64(-number if kind == NEGATIVE else number))
    ten, end = np.uint64(10), at + 1
    while shrinking >= ten:
        shrinking, end = shrinking // ten, end + 1
    for place in range(end - 1, at - 1, -1):
        text[np.uint64(place)], rest = np.uint64(ord("0")) + rest % ten, rest // ten
    return end
