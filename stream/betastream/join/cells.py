"""Counters under sparse keys, from which tallies are cut."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from betastream.jit import inlined, kernel
from betastream.join.layout import Array, blank
from betastream.tallies import ARM, FACET, FIELDS, GROUP, INDEX, METRIC, WIDTH, Rows

# A cell is a tally's row with codes for names, and with the experiment's code above the facet.
_FACET_BITS = 8


class Cells(NamedTuple):
    rows: Array
    """Row 0 holds the number of rows in use, then the number that any one step may add."""
    slots: Array


class Counters:
    def __init__(self) -> None:
        self.cells = _allocate(256)
        self.cells.rows[0, 0] = 1

    @property
    def used(self) -> Rows:
        return self.cells.rows[1 : self.cells.rows[0, 0]]

    def fill(self, run: Callable[[Cells, int], int], start: int, end: int, most_a_step: int) -> None:
        """Run a kernel over a range. It returns where it stopped, which is early if the cells are `full`."""
        while start < end:
            size = self.cells.rows[0, 0]
            self.cells.rows[0, 1] = most_a_step
            if full(self.cells):
                larger = _allocate(1 << int(2 * size + most_a_step).bit_length())
                larger.rows[:size] = self.cells.rows[:size]
                _reindex(larger)
                self.cells = larger
            start = run(self.cells, start)

    def by_experiment(self, names: Array, wanted: Array) -> tuple[Rows, Array]:
        """The tallies' rows of the experiments that are true in `wanted`, and where each code's start.

        The next code's start is its end.
        """
        rows, starts = np.empty_like(self.used), np.zeros(len(wanted) + 2, np.int64)
        _sort_out(self.used, names, wanted, starts, rows)
        return rows, starts


def _allocate(count: int) -> Cells:
    return Cells(blank(count * WIDTH, np.int64).reshape(count, WIDTH), blank(2 * count, np.int32))


@inlined
def full(cells: Cells) -> bool:
    return bool(cells.rows[0, 0] + cells.rows[0, 1] > len(cells.rows))


@inlined
def cell(cells: Cells, experiment: int, metric: int, arm: int, facet: int, index: int) -> int:
    """The row of a key, which is added if it is new."""
    rows = cells.rows
    facet |= experiment << _FACET_BITS
    slot = _slot(cells, metric, arm, facet, index)
    if cells.slots[slot] == 0:
        row = cells.slots[slot] = rows[0, 0]
        rows[0, 0] += 1
        rows[row, METRIC], rows[row, ARM], rows[row, FACET], rows[row, INDEX] = metric, arm, facet, index
    return int(cells.slots[slot]) + 0


@inlined
def add(cells: Cells, row: int, counts: int, amount: int) -> None:
    """Add `amount` to each field whose bit is set in `counts`."""
    for field in range(FIELDS):
        cells.rows[row, field] += amount * (counts >> field & 1)


@inlined
def _slot(cells: Cells, metric: int, arm: int, facet: int, index: int) -> int:
    rows, slots = cells
    hashed = ((facet << 24) + (metric << 12) + arm + index * 0x5851F42D4C957F2D) * 0x2545F4914F6CDD1D
    mask = len(slots) - 1
    slot = (hashed >> 36 ^ hashed >> 18) & mask
    while slots[slot] != 0:
        row = slots[slot]
        same_names = rows[row, FACET] == facet and rows[row, ARM] == arm and rows[row, METRIC] == metric
        if same_names and rows[row, INDEX] == index:
            break
        slot = (slot + 1) & mask
    return slot


@kernel
def _reindex(cells: Cells) -> None:
    rows = cells.rows
    for row in range(1, rows[0, 0]):
        cells.slots[_slot(cells, rows[row, METRIC], rows[row, ARM], rows[row, FACET], rows[row, INDEX])] = row


@kernel
def _sort_out(cells: Rows, names: Array, wanted: Array, starts: Array, rows: Rows) -> None:
    """A counting sort, which leaves out the cells that hold only zeros."""
    for cell in cells:
        if _is_wanted(cell, wanted):
            starts[(cell[FACET] >> _FACET_BITS) + 2] += 1
    for code in range(2, len(starts)):
        starts[code] += starts[code - 1]
    for cell in cells:
        if _is_wanted(cell, wanted):
            following = (cell[FACET] >> _FACET_BITS) + 1
            row = rows[starts[following]]
            starts[following] += 1
            for field in range(FIELDS):
                row[field] = cell[field]
            row[METRIC], row[ARM] = names[cell[METRIC]]["id"], names[cell[ARM]]["id"]
            row[FACET] = cell[FACET] & (1 << _FACET_BITS) - 1
            row[INDEX] = names[cell[INDEX]]["id"] if row[FACET] == GROUP else cell[INDEX]


@inlined
def _is_wanted(cell: Array, wanted: Array) -> bool:
    if not wanted[cell[FACET] >> _FACET_BITS]:
        return False
    bits = 0
    for field in range(FIELDS):
        bits |= cell[field]
    return bits != 0
