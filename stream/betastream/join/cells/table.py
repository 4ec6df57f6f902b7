"""A shard's cells, and which of them have changed since they were reported.

Here a cell has codes for names, and its experiment's code above the facet.
"""

from typing import NamedTuple

import numpy as np

from betastream.join.store.layout import Array
from betastream.model.tallies import (
    ARM,
    FACET,
    FACET_BITS,
    FACET_MASK,
    GROUP,
    INDEX,
    METRIC,
    SQUARES,
    STATE,
    SUM,
    TOTAL,
    UNITS,
    WIDTH,
    Rows,
    find_slot,
    is_empty,
)
from betastream.runtime.jit import inlined, kernel

# Indexes of `Cells.sizes`. A kernel stops between steps once USED is past LIMIT.
USED, CHANGES, LIMIT = range(3)
# Marks.
REPORTED, CHANGED, NEW = range(3)


class Cells(NamedTuple):
    sizes: Array
    rows: Array
    slots: Array
    marks: Array
    changes: Array
    """The rows that are CHANGED or NEW."""


def allocate(limit: int, most_a_step: int) -> Cells:
    """From the heap, since tables are replaced so often that fresh pages would cost more than the copy."""
    count = limit + most_a_step
    numbers = np.empty((count + 1) * WIDTH, np.int64)
    start = -numbers.ctypes.data // numbers.itemsize % WIDTH  # so that a cell fills one line of the cache
    return Cells(
        np.array([0, 0, limit]),
        numbers[start : start + count * WIDTH].reshape(count, WIDTH),
        np.zeros(1 << (count * 3 // 2).bit_length(), np.int32),
        np.zeros(count, np.uint8),
        np.empty(count, np.int32),
    )


def used(cells: Cells) -> Rows:
    return cells.rows[: cells.sizes[USED]]


@inlined
def full(cells: Cells) -> bool:
    return bool(cells.sizes[USED] > cells.sizes[LIMIT])


@inlined
def add(
    cells: Cells, experiment: int, metric: int, arm: int, facet: int, index: int, state: int, units: int
) -> int:
    """Returns the row of the cell, which is made if it is new."""
    facet |= experiment << FACET_BITS
    slot = find_slot(cells.rows, cells.slots, metric, arm, facet, index, state)
    row = cells.slots[slot] - 1
    if row < 0:
        row = place(cells, slot, metric, arm, facet, index, state)
        mark(cells, row, NEW)
    else:
        mark(cells, row, CHANGED)
    cells.rows[row, UNITS] += units
    return int(row)


@inlined
def place(cells: Cells, slot: int, metric: int, arm: int, facet: int, index: int, state: int) -> int:
    row: int = cells.sizes[USED]
    if row == len(cells.rows):
        raise IndexError("one step made more cells than there was room for")
    cells.slots[slot] = cells.sizes[USED] = row + 1
    cell = cells.rows[row]
    cell[METRIC], cell[ARM], cell[FACET], cell[INDEX], cell[STATE] = metric, arm, facet, index, state
    cell[UNITS] = cell[SUM] = cell[SQUARES] = 0
    return row


@inlined
def mark(cells: Cells, row: int, how: int) -> None:
    if cells.marks[row] == REPORTED:
        cells.marks[row], cells.changes[cells.sizes[CHANGES]] = how, row
        cells.sizes[CHANGES] += 1


@kernel
def touch(cells: Cells, wanted: Array, clear: bool) -> None:
    """Mark every cell of the experiments that are true in `wanted`, and with `clear` empty it."""
    for row in range(cells.sizes[USED]):
        cell = cells.rows[row]
        if wanted[cell[FACET] >> FACET_BITS] and not is_empty(cell):
            mark(cells, row, CHANGED)
            if clear:
                cell[UNITS] = cell[SUM] = cell[SQUARES] = 0


def take_changes(cells: Cells, names: Array, wanted: Array, owner: int) -> tuple[Rows, Array]:
    """The changed cells of the wanted experiments as a report has them, and where each part starts.

    Part 2 * code has an experiment's totals, and the next its other facets.
    """
    rows, starts = np.empty((cells.sizes[CHANGES], WIDTH), np.int64), np.zeros(2 * len(wanted) + 2, np.int64)
    _take_changes(cells, names, wanted, owner, starts, rows)
    return rows, starts


@kernel
def _take_changes(cells: Cells, names: Array, wanted: Array, owner: int, starts: Array, rows: Rows) -> None:
    """A counting sort."""
    changes = cells.changes[: cells.sizes[CHANGES]]
    for at in changes:
        starts[_part(cells.rows[at]) + 2] += wanted[cells.rows[at, FACET] >> FACET_BITS] and is_news(
            cells, at
        )
    for part in range(2, len(starts)):
        starts[part] += starts[part - 1]
    cells.sizes[CHANGES] = 0
    for at in changes:
        cell = cells.rows[at]
        code, facet = cell[FACET] >> FACET_BITS, cell[FACET] & FACET_MASK
        if not wanted[code]:
            changes[cells.sizes[CHANGES]] = at
            cells.sizes[CHANGES] += 1
            continue
        if is_news(cells, at):
            row = rows[starts[_part(cell) + 1]]
            starts[_part(cell) + 1] += 1
            for column in range(INDEX, WIDTH):
                row[column] = cell[column]
            row[METRIC], row[ARM] = names[cell[METRIC]]["id"], names[cell[ARM]]["id"]
            row[FACET] = facet | owner << FACET_BITS
            if facet == GROUP:
                row[INDEX] = names[cell[INDEX]]["id"]
        cells.marks[at] = REPORTED


@inlined
def _part(cell: Array) -> int:
    return int(2 * (cell[FACET] >> FACET_BITS) + (cell[FACET] & FACET_MASK != TOTAL))


@inlined
def is_news(cells: Cells, row: int) -> bool:
    """One that was made and emptied between two reports is none."""
    return bool(cells.marks[row] == CHANGED or not is_empty(cells.rows[row]))
