"""Adds up the shards' cells of one experiment into evidence."""

from collections.abc import Mapping
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from betastream.definitions.model import Experiment, Metric
from betastream.model import spans, tallies
from betastream.model.facts import DEFAULT_METRIC
from betastream.model.spans import START, Spans
from betastream.model.tallies import (
    AGE_BINS,
    ARM,
    ASSIGNED,
    CLASS_SHIFT,
    CROSSOVERS,
    FAILURES,
    FIELDS,
    HEARD,
    INDEX,
    METRIC,
    PENDING,
    PERIOD,
    SILENT,
    STATE,
    SUCCESSES,
    SUM,
    UNITS,
    Rows,
    name_id,
    sign_in,
)
from betastream.posterior.evidence.counts import Counts, Detail, Ints
from betastream.posterior.maths.distinct import distinct
from betastream.runtime.jit import kernel

Facets = list[Rows]
"""Cells by facet, with all the periods under PERIOD, and with each arm's place in place of its id."""


def gather_counts(experiment: Experiment, rows: Rows, names: Mapping[int, str]) -> Counts:
    """`names` gives the name of each id in the rows."""
    declared = {name_id(arm): arm for arm in (*experiment.arms, experiment.allocation.serve) if arm}
    arms = {arm: names[arm] for arm in distinct(rows[:, ARM]).tolist()} | declared
    in_order = sorted(arms.items(), key=itemgetter(1))
    metric_ids = distinct(np.append(rows[:, METRIC], SILENT))
    places = places_of(rows[:, METRIC], metric_ids) * len(arms) + _places([arm for arm, _ in in_order], rows)
    sums = add_up(places, rows, len(metric_ids) * len(arms)).reshape(len(metric_ids), len(arms), FIELDS)
    sums[1:] += sums[0]

    metric_at = {metric: at for at, metric in enumerate(metric_ids.tolist())}
    heard = sums[:, :, HEARD].sum(axis=1).tolist()
    listed = {names[metric] for metric, at in metric_at.items() if heard[at]}.union(experiment.metrics)
    metrics = {name: sums[metric_at.get(name_id(name), 0)] for name in sorted(listed or [DEFAULT_METRIC])}
    if sums[0, :, ASSIGNED].all():
        return Counts([name for _, name in in_order], sums[0], metrics)
    counted = sums[:, :, [ASSIGNED, CROSSOVERS]].sum(axis=(0, 2)).tolist()
    present = [count > 0 or arm in declared for count, (arm, _) in zip(counted, in_order, strict=True)]
    return Counts(
        [name for (_, name), kept in zip(in_order, present, strict=True) if kept],
        sums[0][present],
        {name: counts[present] for name, counts in metrics.items()},
    )


def by_facet(rows: Rows, arms: list[str]) -> Facets:
    facets = np.minimum(tallies.facets(rows), PERIOD).astype(np.uint8)
    rows = rows.take(facets.argsort(kind="stable"), axis=0)
    rows[:, ARM] = _places(list(map(name_id, arms)), rows)
    ends = np.bincount(facets, minlength=PERIOD + 1).cumsum().tolist()
    return [rows[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def enrolments(periods: Rows) -> Spans:
    """Every unit once, from the SILENT cells of the periods."""
    pieces = spans.spans_of(periods)
    pieces[:, spans.SIZE] *= periods[:, STATE] >> ASSIGNED & 1
    return pieces


def gather_detail(
    metric: Metric,
    arms: int,
    silent: Facets,
    own: Facets,
    enrolled: Spans,
    names: Mapping[int, str],
    as_of_ms: int | None,
) -> Detail:
    """`enrolled` are the distinct spans of all units."""

    def cells(facet: int) -> Rows:
        return np.concatenate([silent[facet], own[facet]])

    def by_arm(rows: Rows, places: Ints, count: int, fields: int = FIELDS) -> Ints:
        return add_up(places * arms + rows[:, ARM], rows, count * arms, fields).reshape(count, arms, fields)

    periods, shift = cells(PERIOD), spans.even_shift(enrolled)
    starts = distinct(enrolled[:, START] >> shift)
    period_at = starts.searchsorted(spans.spans_of(periods)[:, START] >> shift)

    grouped = cells(tallies.GROUP)
    group_ids = distinct(grouped[:, INDEX])
    groups = [names[group] for group in group_ids.tolist()]
    in_order = sorted(range(len(groups)), key=groups.__getitem__)
    grouped[:, INDEX] = places_of(grouped[:, INDEX], group_ids[in_order])

    enrolling = grouped[:, UNITS] * (grouped[:, STATE] >> ASSIGNED & 1)
    group_sizes = np.bincount(grouped[:, INDEX] * arms + grouped[:, ARM], enrolling, len(groups) * arms)

    at_risk = converted = np.zeros((AGE_BINS, arms), np.int64)
    if metric.missing == "failure" and as_of_ms is not None:
        aged = np.concatenate([cells(tallies.AGE), _aged(cells(tallies.COHORT), metric, as_of_ms)])
        ages = by_arm(aged, aged[:, INDEX], AGE_BINS + 1, PENDING + 1)
        converted = ages[:AGE_BINS, :, SUCCESSES]
        # A unit is at risk in the bin of its conversion, and in each bin that it has lived through.
        at_risk = (converted + ages[1:, :, PENDING])[::-1].cumsum(axis=0)[::-1]

    logged = silent[tallies.PROBABILITY]
    keys = logged[:, INDEX] * arms + logged[:, ARM]
    bands = distinct(keys)
    units, sums = (np.bincount(bands.searchsorted(keys), logged[:, column]) for column in (UNITS, SUM))

    steps_s, timeline, lags = _timeline(cells(tallies.TIMELINE), as_of_ms)
    return Detail(
        period_ms=1000 << shift,
        period_starts_ms=starts * (1000 << shift),
        periods=by_arm(periods, period_at, len(starts)),
        groups=sorted(groups),
        by_group=by_arm(grouped, grouped[:, INDEX], len(groups), FAILURES + 1),
        group_sizes=group_sizes.reshape(len(groups), arms).astype(np.int64),
        group_cells=grouped,
        at_risk=at_risk.T,
        converted=converted.T,
        probability_arms=bands % max(arms, 1),
        probability_units=units.astype(np.int64),
        probability_means=sums / units / tallies.PROBABILITY_SCALE,
        timeline_ms=steps_s * 1000,
        timeline=timeline,
        lags=lags,
    )


def gather_delays(own: Facets) -> Ints:
    """[DELAY_BINS, 2]: deciding successes and failures, by the bit length of their delay in ms."""
    return add_up(own[tallies.DELAY][:, INDEX].copy(), own[tallies.DELAY], tallies.DELAY_BINS, FAILURES + 1)


def _aged(cohorts: Rows, metric: Metric, as_of_ms: int) -> Rows:
    """As cells of AGE. A cohort is as old as its youngest unit could be."""
    lived = np.clip(as_of_ms * AGE_BINS // metric.window_ms - 1 - cohorts[:, INDEX], 0, AGE_BINS)
    converted_in = (cohorts[:, STATE] >> CLASS_SHIFT) - 1
    counts = (converted_in >= 0) & (converted_in < lived)
    cohorts[:, INDEX] = np.where(counts, converted_in, lived)
    cohorts[:, STATE] = np.where(counts, 1 << SUCCESSES, 1 << PENDING)
    return cohorts


def _timeline(rows: Rows, as_of_ms: int | None) -> tuple[Ints, Ints, Ints]:
    """Shards wrote these at different ages, so they are brought to the steps of one."""
    times_s = rows[:, INDEX].copy()
    _to_steps(times_s, -(1 << 50) if as_of_ms is None else as_of_ms // 1000)
    steps_s = distinct(times_s)
    heard = rows[:, STATE] >> HEARD & 1
    places = steps_s.searchsorted(times_s) * 34 + heard + (rows[:, STATE] >> CLASS_SHIFT)
    table = np.bincount(places, rows[:, UNITS], len(steps_s) * 34).reshape(-1, 34).clip(0).astype(np.int64)
    return steps_s, np.column_stack([table[:, 0], table[:, 1:].sum(axis=1)]), table[:, 1:]


@kernel
def _to_steps(times_s: Ints, now_s: int) -> None:
    for at in range(len(times_s)):
        times_s[at] = tallies.timeline_step(times_s[at], now_s)


def _places(arm_ids: list[int], rows: Rows) -> Ints:
    return places_of(rows[:, ARM], np.array(arm_ids, np.int64))


def places_of(ids: Ints, known: Ints) -> Ints:
    """Where each of some `name_id`s stands in `known`, or 0 if it is not there."""
    places = ids.copy()
    _place(places, known, np.zeros(4 << len(known).bit_length(), np.int32))
    return places


@kernel
def _place(ids: Ints, known: Ints, slots: NDArray[np.int32]) -> None:
    """An id is a hash already. A slot holds one more than a place."""
    mask = len(slots) - 1
    for at in range(len(known)):
        slot = known[at] & mask
        while slots[slot]:
            slot = (slot + 1) & mask
        slots[slot] = at + 1
    for at in range(len(ids)):
        slot = ids[at] & mask
        while slots[slot] and known[slots[slot] - 1] != ids[at]:
            slot = (slot + 1) & mask
        ids[at] = max(slots[slot] - 1, 0)


def add_up(places: Ints, rows: Rows, count: int, fields: int = FIELDS) -> Ints:
    """[count, fields]: the first counts of the cells at each place."""
    sums = np.zeros((count, fields), np.int64)
    _add_up(places, rows, sums)
    return sums


@kernel
def _add_up(places: Ints, rows: Rows, sums: Ints) -> None:
    for at in range(len(rows)):
        place, state, units = places[at], rows[at, STATE], rows[at, UNITS]
        if not 0 <= place < len(sums):
            raise IndexError("a cell fits none of the others")
        for field in range(sums.shape[1]):
            sums[place, field] += units * sign_in(state, field)
