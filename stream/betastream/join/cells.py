"""Counters under sparse keys, from which tallies are cut."""

from collections.abc import Callable, Iterator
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

    def by_experiment(self, names: Array, wanted: Array) -> Iterator[tuple[int, Rows]]:
        """The code and the tally's rows of each experiment that is true in `wanted` and has any."""
        rows = self.used[wanted[self.used[:, FACET] >> _FACET_BITS]]
        rows = rows[rows[:, :FIELDS].any(axis=1)]
        experiments = rows[:, FACET] >> _FACET_BITS
        order = np.argsort(experiments)
        rows, experiments = rows[order], experiments[order]
        rows[:, FACET] &= (1 << _FACET_BITS) - 1
        ids = names["id"]
        rows[:, METRIC], rows[:, ARM] = ids[rows[:, METRIC]], ids[rows[:, ARM]]
        grouped = rows[:, FACET] == GROUP
        rows[grouped, INDEX] = ids[rows[grouped, INDEX]]
        codes, starts = np.unique(experiments, return_index=True)
        edges = [*starts.tolist(), len(rows)]
        for code, start, end in zip(codes.tolist(), edges, edges[1:], strict=False):
            yield code, rows[start:end]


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
