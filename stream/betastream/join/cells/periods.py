"""Keeps a shard's cells few, by joining the seconds of enrolment into spans and coarsening the timeline.

A span is short enough that the posterior, which sees every shard, can join spans into the same periods
however the units were shared out and in whatever order they came.
"""

from typing import Any, NamedTuple

import numpy as np

from betastream.join.cells.table import (
    CHANGED,
    LIMIT,
    NEW,
    USED,
    Cells,
    add,
    allocate,
    is_news,
    mark,
    place,
    used,
)
from betastream.join.store.layout import NO_CLOCK, SPAN, Array, Store
from betastream.model import spans
from betastream.model.spans import PARTS, SHIFT, SIZE, START, Spans
from betastream.model.tallies import (
    ARM,
    ASSIGNED,
    FACET,
    FACET_BITS,
    FACET_MASK,
    INDEX,
    METRIC,
    PERIOD,
    SILENT,
    SQUARES,
    STATE,
    SUM,
    TIMELINE,
    UNITS,
    Rows,
    find_slot,
    is_empty,
    timeline_step,
)
from betastream.runtime.jit import inlined, kernel, widened

# A shard's share of a period varies by chance. Half a period less this many units is safely within one.
_LUCK = 4
# In a sample it varies far more, so a span falls short by this many of the sample's units.
_SAMPLED_LUCK = 16
_STAYS, _EMPTIED, _MOVES = 1, 2, 4
FEWEST_TO_JOIN = 2 * PARTS * (_LUCK + 1)


def enrolments(rows: Rows) -> Array:
    """Which of these cells count units by period, once each."""
    _find_enrolments(rows, counting := np.empty(len(rows), np.bool_))
    return counting


@kernel
def _find_enrolments(rows: Rows, counting: Array) -> None:
    for at in range(len(rows)):
        cell = rows[at]
        is_enrolment = (cell[METRIC] == SILENT) & (cell[STATE] >> ASSIGNED & 1 == 1)
        counting[at] = is_enrolment & (cell[UNITS] != 0) & (cell[FACET] & FACET_MASK >= PERIOD)


def lay_spans(pieces: Spans, planned_units: int, one_in: int = 1) -> Array:
    """One experiment's spans. None reaches past its latest unit, since more may be on their way.

    The pieces may be estimates, from a sample of one unit in so many.
    """
    pieces, margin = spans.distinct(pieces), _SAMPLED_LUCK * one_in * (one_in > 1)
    before = pieces[:, SIZE].cumsum() - pieces[:, SIZE]
    # A verdict is read from the first `planned_units` alone, so those keep the periods that they had.
    units = np.where(before < 2 * (planned_units and planned_units + margin), before, pieces[:, SIZE].sum())
    limits = units // (2 * PARTS) - _LUCK
    joined = spans.join(pieces, limits - margin, spans.even_shift(pieces), int(pieces[-1, START]))
    joined = joined.compress(joined[:, SHIFT] > 0, axis=0)
    laid = np.zeros(len(joined), SPAN)
    laid["start_s"], laid["shift"], laid["units"] = joined.T
    laid["most"] = 2 * (np.maximum(limits[pieces[:, START].searchsorted(joined[:, START])], 0) + _LUCK)
    return laid


class Sample(NamedTuple):
    """Enrolments that the cells lack."""

    codes: Array
    seconds: Array
    one_in: Array
    """By experiment, how many units each of its enrolments here stands for."""


def fresh_spans(names: Array, cells: Cells, uncounted: Sample | None = None) -> Array:
    """Every experiment's spans, laid afresh. Each holds only the units that the cells have."""
    rows = used(cells).compress(enrolments(used(cells)), axis=0)
    pieces, codes, one_in = spans.spans_of(rows), rows[:, FACET] >> FACET_BITS, np.ones(len(names), np.int64)
    is_uncounted = np.zeros(len(names), bool)
    if uncounted:
        seconds = np.zeros((len(uncounted.codes), 3), np.int64)
        seconds[:, START], seconds[:, SIZE] = uncounted.seconds, uncounted.one_in[uncounted.codes]
        pieces, codes = np.concatenate([pieces, seconds]), np.concatenate([codes, uncounted.codes])
        one_in[: len(uncounted.one_in)], is_uncounted[uncounted.codes] = uncounted.one_in, True
    order, ends = codes.argsort(), np.bincount(codes).cumsum()
    is_worth_it = np.bincount(codes, pieces[:, SIZE]) >= FEWEST_TO_JOIN
    is_worth_it[codes[pieces[:, SHIFT] > 0]] = True
    laid, count = [np.zeros(1, SPAN)], 1
    names["spans"] = 0
    for code in is_worth_it.nonzero()[0].tolist():
        experiment, own = names[code], pieces.take(order[ends[code - 1] : ends[code]], 0)
        laid.append(lay_spans(own, experiment["planned_units"], one_in[code]))
        laid[-1]["units"] *= not is_uncounted[code]
        experiment["first_span"], experiment["spans"] = count, len(laid[-1])
        count += len(laid[-1])
    return np.concatenate(laid)


@inlined
def span_of(store: Store, experiment: Any, time_s: int) -> int:
    """The row of the span that holds a time. Row 0, whose shift is 0, stands for the second by itself."""
    low, high = widened(experiment["first_span"]), experiment["first_span"] + experiment["spans"]
    while low < high:
        middle = (low + high) >> 1
        span = store.spans[middle]
        if time_s < span["start_s"]:
            high = middle
        elif time_s >= span["start_s"] + (1 << span["shift"]):
            low = middle + 1
        else:
            return int(middle)
    return 0


def coarsened(store: Store, cells: Cells, clock_ms: int, most_a_step: int) -> Cells:
    """A copy with each cell added to its span or step, and without the empty ones that need no report."""
    fates = np.empty(cells.sizes[USED], np.uint8)
    staying, emptied, moving = _foresee(store, cells, clock_ms, fates)
    fewer = allocate(staying + emptied + max(moving, staying) + 1024, most_a_step)
    _coarsen(store, cells, fewer, clock_ms, fates)
    # Empty cells only await a report. If they earned room too, the table would grow at every turn.
    filled = np.count_nonzero(used(fewer)[:, UNITS])
    fewer.sizes[LIMIT] = min(fewer.sizes[LIMIT], fewer.sizes[USED] + filled + 1024)
    return fewer


@kernel
def _foresee(store: Store, cells: Cells, clock_ms: int, fates: Array) -> tuple[int, int, int]:
    """Returns how many cells will stay as they are, be left empty, and have their units moved."""
    staying = emptied = moving = 0
    for row in range(len(fates)):
        cell = cells.rows[row]
        if is_empty(cell):
            fates[row] = _EMPTIED * is_news(cells, row)
        elif _coarser(store, cell, clock_ms) == (cell[FACET] & FACET_MASK, cell[INDEX]):
            fates[row] = _STAYS
        else:
            fates[row] = _MOVES | _EMPTIED * (cells.marks[row] != NEW)
        staying += fates[row] == _STAYS
        emptied += fates[row] & _EMPTIED != 0
        moving += fates[row] & _MOVES != 0
    return staying, emptied, moving


@kernel
def _coarsen(store: Store, cells: Cells, fewer: Cells, clock_ms: int, fates: Array) -> None:
    for row in range(len(fates)):
        if fates[row] & (_STAYS | _EMPTIED):
            cell, how = cells.rows[row], cells.marks[row]
            key = cell[METRIC], cell[ARM], cell[FACET], cell[INDEX], cell[STATE]
            at = place(fewer, find_slot(fewer.rows, fewer.slots, *key), *key)
            if fates[row] == _STAYS:
                _add_sums(fewer.rows[at], cell)
            else:
                how = CHANGED
                store.names[cell[FACET] >> FACET_BITS]["unreported"] |= 1
            if how:
                mark(fewer, at, how)
    for row in range(len(fates)):
        if fates[row] & _MOVES:
            cell = cells.rows[row]
            code, (facet, index) = cell[FACET] >> FACET_BITS, _coarser(store, cell, clock_ms)
            at = add(fewer, code, cell[METRIC], cell[ARM], facet, index, cell[STATE], 0)
            _add_sums(fewer.rows[at], cell)


@inlined
def _coarser(store: Store, cell: Array, clock_ms: int) -> tuple[int, int]:
    """The facet and index that a cell belongs under now."""
    facet, index = cell[FACET] & FACET_MASK, cell[INDEX]
    if facet == TIMELINE and clock_ms != NO_CLOCK:
        return facet, timeline_step(index, clock_ms // 1000)
    if facet < PERIOD:
        return facet, index
    start_s = index << facet - PERIOD
    shift = store.spans[span_of(store, store.names[cell[FACET] >> FACET_BITS], start_s)]["shift"]
    return (PERIOD + shift, start_s >> shift) if PERIOD + shift > facet else (facet, index)


@inlined
def _add_sums(cell: Array, other: Array) -> None:
    cell[UNITS] += other[UNITS]
    cell[SUM] += other[SUM]
    cell[SQUARES] += other[SQUARES]
