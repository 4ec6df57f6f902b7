"""What one unit adds to the cells of each facet. A `sign` of -1 takes the same away again."""

import math
from typing import Any

import numpy as np

from betastream.join.cells.periods import span_of
from betastream.join.cells.table import Cells, add
from betastream.join.rules import classify, is_closed, next_metric, rule_of, silence
from betastream.join.store.index import unnamed_entry
from betastream.join.store.layout import (
    ASIDE,
    AT_ODDS,
    DEFAULT_CODE,
    NEAR_SHARED,
    NEVER,
    NO_CLOCK,
    UNCOUNTED,
    Store,
)
from betastream.model.facts import ABSENT, CORRECTION, SUCCESS, TIMELESS, WITHDRAWN
from betastream.model.spans import PARTS
from betastream.model.tallies import (
    AGE,
    AGE_BINS,
    ASSIGNED,
    BANDS,
    CLASS_SHIFT,
    COHORT,
    CONFLICTS,
    DELAY,
    DELAY_BINS,
    EVEN,
    FAILURES,
    FIELDS,
    GROUP,
    HEARD,
    LOGGED,
    MOVED,
    PENDING,
    PENDING_SUCCESSES,
    PERIOD,
    PROBABILITY,
    PROBABILITY_SCALE,
    SHARED_IDS,
    SILENT,
    SQUARES,
    SUCCESSES,
    SUM,
    TIMELINE,
    TOTAL,
    WEIGHT_SCALE,
    WITHDRAWALS,
    bit_length,
    timeline_step,
)
from betastream.runtime.jit import inlined, subroutine, widened

CELLS_A_METRIC = 13
"""The most that `count_metric` can make: three cells in three facets, two ages and two times."""
_LEAST_WEIGHED = 1e-3


@subroutine
def count_enrolment(store: Store, cells: Cells, row: int, clock_ms: int, sign: int) -> None:
    """All that an enrolled unit adds."""
    entry = store.entries[row]
    if entry["flags"] & (UNCOUNTED | ASIDE):
        return
    code = widened(entry["experiment"])
    experiment = store.names[code]
    experiment["units"] += sign
    span = store.spans[span_of(store, experiment, entry["time_ms"] // 1000)]
    span["units"] += sign
    if span["shift"] and span["units"] > span["most"]:
        experiment["recount"] |= experiment["planned_units"] or span["units"] > experiment["units"] // PARTS
    step = _step(entry["time_ms"], entry["read_s"], clock_ms)
    add(cells, code, SILENT, ABSENT, TIMELINE, step, 1 << ASSIGNED, sign)
    if entry["probability"] > 0:
        band = int(-8 * math.log2(max(entry["probability"], 1 / PROBABILITY_SCALE)))
        at = add(cells, code, SILENT, widened(entry["arm"]), PROBABILITY, band, 1 << ASSIGNED, sign)
        cells.rows[at, SUM] += sign * int(entry["probability"] * PROBABILITY_SCALE + 0.5)
    if entry["flags"] & NEAR_SHARED:
        add(cells, code, SILENT, ABSENT, SHARED_IDS, 0, 1 << ASSIGNED, sign)
    count_results(store, cells, row, clock_ms, sign)


@subroutine
def count_results(store: Store, cells: Cells, row: int, clock_ms: int, sign: int) -> None:
    """The part that the clock can change."""
    entry = store.entries[row]
    experiment = store.names[entry["experiment"]]
    experiment["unreported"] += 1
    other = store.rules[experiment["first_rule"]]
    state = 1 << ASSIGNED | (entry["probability"] > 0) << LOGGED
    state |= (entry["flags"] & AT_ODDS != 0) << CONFLICTS
    state |= 1 << WITHDRAWALS if entry["flags"] & WITHDRAWN else silence(entry, other, clock_ms)
    _spread(store, cells, entry, SILENT, widened(entry["arm"]), state, True, sign)
    if entry["flags"] & WITHDRAWN:
        return
    if other["conversions"]:
        _age(cells, entry, SILENT, other, NEVER, clock_ms, sign)
    unnamed = widened(store.entries[unnamed_entry(store, row)]["outcomes"])
    metric = next_metric(store.nodes, store.rules, experiment, entry, unnamed, ABSENT)
    while metric != NEVER:
        count_metric(store, cells, row, unnamed, metric, clock_ms, sign)
        metric = next_metric(store.nodes, store.rules, experiment, entry, unnamed, metric)


@subroutine
def count_metric(
    store: Store, cells: Cells, row: int, unnamed: int, metric: int, clock_ms: int, sign: int
) -> None:
    """How the unit differs from a silent one in this metric."""
    entry = store.entries[row]
    code, assigned = widened(entry["experiment"]), widened(entry["arm"])
    experiment = store.names[code]
    experiment["unreported"] += 1
    its_rule = rule_of(store.rules, experiment, metric)
    rule, other = store.rules[its_rule], store.rules[experiment["first_rule"]]
    counts, arm, deciding = classify(store, entry, unnamed, metric, rule, clock_ms)
    may_lead = _may_lead(experiment, metric, its_rule != experiment["first_rule"], counts, sign)
    silent = silence(entry, other, clock_ms)
    if counts != silent:
        _spread(store, cells, entry, metric, assigned, counts | silent << FIELDS, may_lead, sign)
    if arm != assigned:
        _spread(store, cells, entry, metric, assigned, counts << FIELDS | MOVED, may_lead, sign)
        _spread(store, cells, entry, metric, arm, counts | MOVED, may_lead, sign)
    node = store.nodes[deciding]
    delay_ms = max(node["time_ms"] - entry["time_ms"], 0)
    converted = counts & (1 << SUCCESSES | 1 << PENDING_SUCCESSES) != 0
    if may_lead and rule["conversions"]:
        _age(cells, entry, metric, rule, delay_ms if converted else NEVER, clock_ms, sign)
    if may_lead and other["conversions"]:
        _age(cells, entry, metric, other, NEVER, clock_ms, -sign)
    if deciding == 0 or node["kind"] & CORRECTION or node["time_ms"] == TIMELESS:
        return
    if may_lead:
        # An outcome that was read along with its assignment, as from a backlog or a file, was not held up.
        lag_s = max(node["read_s"] - max(node["time_ms"] // 1000, entry["read_s"]), 0)
        step = _step(node["time_ms"], node["read_s"], clock_ms)
        add(
            cells,
            code,
            metric,
            ABSENT,
            TIMELINE,
            step,
            1 << HEARD | bit_length(lag_s >> 1) << CLASS_SHIFT,
            sign,
        )
    if not rule["conversions"]:
        result = 1 << SUCCESSES if node["kind"] & SUCCESS else 1 << FAILURES
        add(cells, code, metric, ABSENT, DELAY, min(bit_length(delay_ms), DELAY_BINS - 1), result, sign)


@inlined
def _may_lead(experiment: Any, metric: int, has_own_rule: bool, counts: int, sign: int) -> bool:
    """Whether the metric may be the primary one. Only that is kept by group, age and time.

    Where the definitions leave it open it is `default` or the sole metric, and so the first to be heard.
    """
    if not experiment["lead_is_open"]:
        return bool(metric == experiment["lead"])
    if has_own_rule or not counts >> HEARD & 1:
        return has_own_rule
    experiment["lead"] = experiment["lead"] or metric
    if metric == experiment["lead"]:
        experiment["lead_units"] += sign
    return bool(metric == experiment["lead"] or metric == DEFAULT_CODE)


@inlined
def _spread(
    store: Store, cells: Cells, entry: Any, metric: int, arm: int, state: int, by_group: bool, sign: int
) -> None:
    code, time_s = widened(entry["experiment"]), entry["time_ms"] // 1000
    add(cells, code, metric, arm, TOTAL, 0, state, sign)
    weight, band = _weight_and_band(np.float64(entry["probability"]))
    shift = widened(store.spans[span_of(store, store.names[code], time_s)]["shift"])
    stratum = (entry["split"] * BANDS + band) << CLASS_SHIFT
    _weigh(
        cells,
        add(cells, code, metric, arm, PERIOD + shift, time_s >> shift, state | stratum, sign),
        weight,
        sign,
    )
    if by_group and entry["group"] != ABSENT:
        _weigh(
            cells, add(cells, code, metric, arm, GROUP, widened(entry["group"]), state, sign), weight, sign
        )


@inlined
def _weight_and_band(probability: float) -> tuple[int, int]:
    """A unit that was sure of its arm has no counterpart in any other, and so no weight."""
    if probability <= 0:
        return WEIGHT_SCALE, 0
    if probability >= 1:
        return 0, 0
    log_odds = min(max(math.log(probability / (1 - probability)), 1 - EVEN), EVEN - 1)
    return int(WEIGHT_SCALE / max(probability, _LEAST_WEIGHED) + 0.5), int(EVEN + log_odds + 0.5)


@inlined
def _weigh(cells: Cells, row: int, weight: int, sign: int) -> None:
    cells.rows[row, SUM] += sign * weight
    cells.rows[row, SQUARES] += sign * weight * weight


@subroutine
def _age(cells: Cells, entry: Any, metric: int, rule: Any, delay_ms: int, clock_ms: int, sign: int) -> None:
    """`delay_ms` is that of the unit's conversion, or NEVER."""
    code, arm, window_ms = widened(entry["experiment"]), widened(entry["arm"]), rule["window_ms"]
    converted = delay_ms != NEVER
    age = min(delay_ms * AGE_BINS // window_ms, AGE_BINS - 1) if converted else AGE_BINS
    if is_closed(entry, rule, clock_ms):
        add(cells, code, metric, arm, AGE, age, 1 << SUCCESSES if converted else 1 << PENDING, sign)
    else:
        cohort = entry["time_ms"] * AGE_BINS // window_ms
        add(cells, code, metric, arm, COHORT, cohort, converted * (age + 1) << CLASS_SHIFT, sign)


@inlined
def _step(time_ms: int, read_s: int, clock_ms: int) -> int:
    return timeline_step(time_ms // 1000, widened(read_s) if clock_ms == NO_CLOCK else clock_ms // 1000)
