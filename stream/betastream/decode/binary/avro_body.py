"""Follows a plan through Avro bodies. The layout is the specification's "Binary Encoding"."""

from typing import Any

import numpy as np

from betastream.decode.binary.reading import (
    BROKEN,
    LEFT_OVER,
    NO_EVENT,
    NO_ROOM,
    NO_SUCH_CHOICE,
    TOO_DEEP,
    TOO_LARGE,
    Bytes,
    Integers,
    Steps,
    find_key,
    past,
    signed,
    word,
)
from betastream.runtime.jit import inlined, kernel

# An EVENT starts a row, and a STRAY is what stands where an event should.
NULL, BYTES, NUMBER, WORD, FIXED, ENUM, UNION, STRAY, EVENT, RECORD, ARRAY, MAP = range(12)

# Nulls and empty records take no bytes, so a few bytes can stand for any amount of work.
_STEPS_A_BYTE = 64


@kernel
def read_avro(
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
    """Returns the number of rows, or NO_ROOM. A value that has or gets a fault gives none."""
    rows = np.int64(0)
    for index in range(len(faults)):
        if faults[index]:
            continue
        fault, filled = _body(data, spans[index, 0] + skip, spans[index, 1], steps, keys, stack, cells, rows)
        if fault == NO_ROOM:
            return NO_ROOM
        if fault:
            faults[index] = fault
            cells[rows:filled] = 0
        else:
            for row in range(rows, filled):
                owners[row] = index
            rows = filled
    return int(rows)


@inlined
def _body(
    data: Bytes, at: Any, end: Any, steps: Steps, keys: Bytes, stack: Integers, cells: Integers, rows: Any
) -> tuple[int, Any]:
    """Its fault, and the number of rows after it."""
    # The steps from `place` to `stop` are next. `left` counts the items of a block that is being read.
    place = depth = left = row = np.int64(0)
    stop, most_rows = np.int64(1), rows + end - at + 1
    for _ in range(_STEPS_A_BYTE * (end - at) + 8 * len(steps)):
        while place == stop and depth:
            depth -= 1
            place, stop, left = stack[depth, 0], stack[depth, 1], stack[depth, 2]
        if at > end or (place == stop and at < end):
            return (BROKEN if at > end else LEFT_OVER), rows
        if place == stop:
            return 0, rows
        step = steps[place]
        if step.op == UNION:
            branch, at = signed(data, at, end)
            if not 0 <= branch < step.length:
                return NO_SUCH_CHOICE, rows
            step = steps[step.first + branch]
        place += 1
        cell = cells[np.uint64(row), np.uint64(step.slot)]
        cell[0] = step.leaf
        if step.op in (BYTES, FIXED):
            size, at = signed(data, at, end) if step.op == BYTES else (step.length, at)
            cell[1], at = at, past(size, at, end)
            cell[2] = at
        elif step.op in (NUMBER, ENUM):
            cell[step.register], at = signed(data, at, end)
            if step.op == ENUM and not 0 <= cell[1] < step.length:
                return NO_SUCH_CHOICE, rows
        elif step.op == WORD:
            cell[1], at = word(data, step.length, at, end)
        elif step.op == STRAY:
            return NO_EVENT, rows
        elif step.op != NULL:
            inner, inner_stop = step.first, step.first + step.length
            if step.op == EVENT:
                if rows in (len(cells), most_rows):
                    return (TOO_LARGE if rows == most_rows else NO_ROOM), rows
                row, rows = rows, rows + 1
            elif step.op != RECORD:
                if not left:
                    left, at = _block(data, at, end)
                if not left:
                    continue
                place, left = place - 1, left - 1
                if step.op == MAP:
                    size, start = signed(data, at, end)
                    at = past(size, start, end)
                    if at > end:
                        return BROKEN, rows
                    inner = find_key(steps, keys, step, data, start, at)
                    inner_stop = inner + 1
            if depth == len(stack):
                return TOO_DEEP, rows
            stack[depth, 0], stack[depth, 1], stack[depth, 2] = place, stop, left
            place, stop, left, depth = inner, inner_stop, np.int64(0), depth + 1
    return TOO_LARGE, rows


@inlined
def _block(data: Bytes, at: Any, end: Any) -> tuple[Any, Any]:
    """How many items come next. A negative count is followed by their size, which we do not need."""
    count, at = signed(data, at, end)
    if count < 0:
        _, at = signed(data, at, end)
    return abs(count), at
