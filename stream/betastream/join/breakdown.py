"""Breaks units down by period, group, age and so on, for the checks and the live posterior.

These are too bulky to keep current like the totals, so a scan of the entries makes them afresh.
"""

import math
from typing import Any

import numpy as np

from betastream.events.facts import ABSENT, CORRECTION, SUCCESS, TIMELESS, WITHDRAWN
from betastream.jit import inlined, kernel, subroutine
from betastream.join.cells import Cells, add, cell, full
from betastream.join.counting import enrolment_counts, unnamed_entry
from betastream.join.layout import NEVER, NO_CLOCK, Array, Store
from betastream.join.rules import is_closed, judge, next_metric, rule_of, silence
from betastream.tallies import (
    AGE,
    AGE_BINS,
    ASSIGNED,
    DELAY,
    DELAY_BINS,
    FAILURES,
    GROUP,
    HEARD,
    MAX_PERIODS,
    PENDING,
    PENDING_SUCCESSES,
    PERIOD,
    PROBABILITY,
    PROBABILITY_SCALE,
    SILENT,
    SUCCESSES,
    TIMELINE,
)

_LEAST_PROBABILITY = np.float32(1 / PROBABILITY_SCALE)


@kernel
def break_down(store: Store, cells: Cells, wanted: Array, clock_ms: int, start: int, end: int) -> int:
    """Add the entries of a range whose experiment is true in `wanted`."""
    for row in range(start, end):
        entry = store.entries[row]
        code, arm = entry["experiment"] + 0, entry["arm"] + 0
        if arm == ABSENT or code >= len(wanted) or not wanted[code]:
            continue
        if full(cells):
            return row
        experiment = store.names[code]
        cells.rows[
            cell(cells, code, SILENT, ABSENT, TIMELINE, _step(entry["time_ms"], clock_ms)), ASSIGNED
        ] += 1
        if entry["probability"] >= 0:
            band = int(-8 * math.log2(max(entry["probability"], _LEAST_PROBABILITY)))
            at = cell(cells, code, SILENT, arm, PROBABILITY, band)
            cells.rows[at, ASSIGNED] += 1
            cells.rows[at, HEARD] += int(entry["probability"] * PROBABILITY_SCALE + 0.5)
        other, size = store.rules[experiment["first_rule"]], cells.rows[0, 0]
        silent = 0 if entry["flags"] & WITHDRAWN else silence(entry, other, clock_ms)
        _spread(cells, experiment, entry, SILENT, arm, enrolment_counts(entry) | silent, 1)
        if cells.rows[0, 0] > size:
            _note_period(cells, experiment, entry)
        if entry["flags"] & WITHDRAWN:
            continue
        _age(cells, experiment, entry, SILENT, other, NEVER, clock_ms, 1)
        unnamed = store.entries[unnamed_entry(store, row)]["outcomes"] + 0
        metric = next_metric(store.nodes, store.rules, experiment, entry, unnamed, ABSENT)
        while metric != NEVER:
            _spread(cells, experiment, entry, metric, arm, silent, -1)
            _age(cells, experiment, entry, metric, other, NEVER, clock_ms, -1)
            _break_down_metric(store, cells, entry, unnamed, metric, clock_ms)
            metric = next_metric(store.nodes, store.rules, experiment, entry, unnamed, metric)
    return end


@inlined
def _break_down_metric(
    store: Store, cells: Cells, entry: Any, unnamed: int, metric: int, clock_ms: int
) -> None:
    code = entry["experiment"] + 0
    experiment = store.names[code]
    rule = store.rules[rule_of(store.rules, experiment, metric)]
    counts, arm, deciding = judge(
        store.nodes, store.names, store.text, entry, unnamed, metric, rule, clock_ms
    )
    _spread(cells, experiment, entry, metric, arm, counts, 1)
    node = store.nodes[deciding]
    delay_ms = max(node["time_ms"] - entry["time_ms"], 0)
    succeeded = counts & (1 << SUCCESSES | 1 << PENDING_SUCCESSES) != 0
    _age(cells, experiment, entry, metric, rule, delay_ms if succeeded else NEVER, clock_ms, 1)
    if deciding == 0 or node["kind"] & CORRECTION or node["time_ms"] == TIMELESS:
        return
    cells.rows[cell(cells, code, metric, ABSENT, TIMELINE, _step(node["time_ms"], clock_ms)), HEARD] += 1
    if not rule["conversions"]:
        at = cell(cells, code, metric, ABSENT, DELAY, min(_bit_length(delay_ms), DELAY_BINS - 1))
        cells.rows[at, SUCCESSES if node["kind"] & SUCCESS else FAILURES] += 1


@inlined
def _spread(cells: Cells, experiment: Any, entry: Any, metric: int, arm: int, counts: int, sign: int) -> None:
    code, shift = entry["experiment"] + 0, experiment["period_shift"] + 0
    add(
        cells, cell(cells, code, metric, arm, PERIOD + shift, entry["time_ms"] // 1000 >> shift), counts, sign
    )
    if entry["group"] != ABSENT:
        add(cells, cell(cells, code, metric, arm, GROUP, entry["group"] + 0), counts, sign)


@inlined
def _note_period(cells: Cells, experiment: Any, entry: Any) -> None:
    """Lengthen the experiment's periods once it has too many. Rows already made are merged by the reader."""
    size, shift = cells.rows[0, 0], experiment["period_shift"] + 0
    cell(cells, entry["experiment"] + 0, SILENT, ABSENT, PERIOD + shift, entry["time_ms"] // 1000 >> shift)
    experiment["periods"] += cells.rows[0, 0] - size
    if experiment["periods"] > MAX_PERIODS:
        experiment["period_shift"], experiment["periods"] = shift + 1, 0


@inlined
def _age(
    cells: Cells, experiment: Any, entry: Any, metric: int, rule: Any, delay_ms: int, clock_ms: int, sign: int
) -> None:
    """`delay_ms` is that of the unit's conversion, or NEVER."""
    if rule["conversions"]:
        _add_age(cells, experiment, entry, metric, rule, delay_ms, clock_ms, sign)


@subroutine
def _add_age(
    cells: Cells, experiment: Any, entry: Any, metric: int, rule: Any, delay_ms: int, clock_ms: int, sign: int
) -> None:
    window_ms = rule["window_ms"]
    index, field = AGE_BINS, PENDING
    if not is_closed(entry, rule, clock_ms):
        index = max(clock_ms - entry["time_ms"] - 1, 0) * AGE_BINS // window_ms
        experiment["rescan_ms"] = min(experiment["rescan_ms"], clock_ms + window_ms // (2 * AGE_BINS))
    if delay_ms != NEVER:
        converted_in = min(delay_ms * AGE_BINS // window_ms, AGE_BINS - 1)
        if converted_in < index:
            index, field = converted_in, SUCCESSES
    cells.rows[cell(cells, entry["experiment"] + 0, metric, entry["arm"] + 0, AGE, index), field] += sign


@inlined
def _step(time_ms: int, clock_ms: int) -> int:
    """The start, in seconds, of a step that holds this time and is at most a quarter of its age long."""
    distance_s = abs(clock_ms - time_ms) // 1000 if clock_ms != NO_CLOCK else 1 << 16
    shift = max(_bit_length(distance_s) - 3, 0)
    return time_ms // 1000 >> shift << shift


@inlined
def _bit_length(number: int) -> int:
    """From the exponent of its float."""
    return max(int(np.float64(number).view(np.int64) >> 52) - 1022, 0) + 0
