"""Follows a plan through Protobuf bodies, each behind Confluent's indexes of its message in the schema.

The plan starts with a tree of the schema's messages. In each branch, the first step reads that message, and
the rest are the branches for the messages declared in it.
"""

from typing import Any

import numpy as np

from betastream.decode.binary.reading import (
    BROKEN,
    NO_SUCH_CHOICE,
    Bytes,
    Integers,
    Steps,
    find_key,
    past,
    signed,
    varint,
    word,
)
from betastream.runtime.jit import inlined, kernel

VALUE, MESSAGE, MAP = range(3)
VARINT, EIGHT_BYTES, SIZED, GROUP, GROUP_END, FOUR_BYTES = range(6)  # wire types

_KEY_TAG = 1 << 3 | SIZED


@kernel
def read_protobuf(
    data: Bytes,
    spans: Integers,
    skip: int,
    steps: Steps,
    keys: Bytes,
    stack: Integers,
    cells: Integers,
    owners: Integers,
    faults: Integers,
) -> int:
    """Returns the number of rows. A value that has or gets a fault gives none."""
    rows = 0
    for index in range(len(faults)):
        if not faults[index]:
            end = spans[index, 1]
            message, at = _indexed(data, spans[index, 0] + skip, end, steps)
            fault = (
                _body(data, at, end, steps, keys, stack, cells[rows], message) if message else NO_SUCH_CHOICE
            )
            faults[index], owners[rows] = fault, index
            if fault:
                cells[rows] = 0
            else:
                rows += 1
    return rows


@inlined
def _indexed(data: Bytes, at: Any, end: Any, steps: Steps) -> tuple[Any, Any]:
    """The place of the message's step, or zero. No indexes at all mean the first message."""
    count, at = signed(data, at, end)
    branch = np.int64(0)
    for _ in range(max(count, 1)):
        index, at = signed(data, at, end) if count else (np.int64(0), at)
        if count < 0 or not 0 <= index < steps[branch].length - 1:
            return np.int64(0), at
        branch = steps[branch].first + 1 + index
    return steps[branch].first, at


@inlined
def _body(
    data: Bytes, at: Any, end: Any, steps: Steps, keys: Bytes, stack: Integers, row: Integers, message: Any
) -> int:
    """Only messages on a path are entered, and no path is long enough to fill the stack."""
    depth = groups = 0
    _enter(steps, message, row)
    while at < end or depth:
        if at == end and not groups:
            depth -= 1
            message, end = stack[depth, 0], stack[depth, 1]
            continue
        tag, number, at = _field(data, at, end)
        groups += (tag & 7 == GROUP) - (tag & 7 == GROUP_END)
        if at > end or groups < 0:
            return BROKEN
        place, stop = steps[message].first, steps[message].first + steps[message].length
        while place < stop and steps[np.uint64(place)].tag != tag:
            place += 1
        if place == stop or groups:
            continue
        step = steps[np.uint64(place)]
        cell = row[np.uint64(step.slot)]
        cell[0] = step.leaf
        if step.op == VALUE and tag & 7 == SIZED:
            cell[1], cell[2] = at - number, at
        elif step.op == VALUE:
            cell[step.register] = number
        else:
            stack[depth, 0], stack[depth, 1] = message, end
            message, at, end, depth = place, at - number, at, depth + 1
            if step.op == MAP:
                key_start, key_stop = _key(data, at, end)
                message = find_key(steps, keys, step, data, key_start, key_stop)
            _enter(steps, message, row)
    return BROKEN if at > end or groups else 0


@inlined
def _enter(steps: Steps, message: Any, row: Integers) -> None:
    for place in range(steps[message].first, steps[message].first + steps[message].length):
        step = steps[np.uint64(place)]
        if not row[np.uint64(step.slot), 0]:
            row[np.uint64(step.slot), 0] = step.default


@inlined
def _field(data: Bytes, at: Any, end: Any) -> tuple[Any, Any, Any]:
    """Its tag, its number or else its size, and where it ends."""
    tag, at = varint(data, at, end)
    wire, number = tag & 7, np.int64(0)
    if tag < 8 or wire > FOUR_BYTES:
        at = end + 1
    elif wire in (VARINT, SIZED):
        number, at = varint(data, at, end)
        at = past(number, at, end) if wire == SIZED else at
    elif wire in (EIGHT_BYTES, FOUR_BYTES):
        number, at = word(data, 8 if wire == EIGHT_BYTES else 4, at, end)
    return tag, number, at


@inlined
def _key(data: Bytes, at: Any, end: Any) -> tuple[Any, Any]:
    """Where the key of a map's entry is, which may be after its value."""
    start = stop = at
    while at < end:
        tag, size, at = _field(data, at, end)
        if tag == _KEY_TAG and at <= end:
            start, stop = at - size, at
    return start, stop
