"""Counts a sample of a shard's outcomes by whether they match an enrolment, at a bounded cost."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from betastream.definitions.model import Ignored
from betastream.join.retention.witnesses import returns
from betastream.join.shard import Shard
from betastream.join.store.layout import ASIDE, MATCHED, Array
from betastream.join.units import Units
from betastream.model import census
from betastream.model.census import Cells, cells_of, coarse
from betastream.model.facts import ABSENT, DAY_ALONE, LINKED, TIMELESS
from betastream.model.tallies import name_id

_DAY_S = 86_400
_MOST_SIBLINGS, _MOST_UNNAMED_METRICS = 32, 8
# An outcome is overdue after twice the wait for their assignment that all but these few stayed within.
_SLOWEST = 0.03


class Sample(NamedTuple):
    rows: int
    """In memory, this many of the latest outcomes are all counted, and ever fewer of those before them."""
    pages: int
    """Of each file."""


_ROW = np.dtype(
    [
        *((field, "i8") for field in ("unit", "experiment", "metric", "time_s", "read_s", "wait_s")),
        ("weight", "f8"),
        ("is_matched", "?"),
    ]
)


def take_census(shard: Shard, sample: Sample, has_read_all: bool = False) -> Cells:
    """Unless it `has_read_all`, outcomes are left out until the clock has passed the time of their reading.

    Their assignments may be in a part of the inputs that is still unread. It also leaves out the times that
    a sweep may have thinned: `hold` takes only unmatched outcomes, and `forget_after` only matched ones.
    """
    rng, names, clock_s = np.random.default_rng(0), shard.names.used, shard.clock_ms // 1000
    found = [_sampled(units, weight, sample.rows, rng) for units, weight in shard.parts(sample.pages)]

    def intact(parts: tuple[Array, ...]) -> Array:
        rows = np.frombuffer(bytearray().join(part.tobytes() for part in parts), _ROW)
        if has_read_all:
            rows["read_s"] = 0
            return rows
        is_held = rows["read_s"] >= clock_s - shard.definitions.hold_ms // 1000
        return rows.compress(is_held & (rows["time_s"] >= names["horizon_ms"][rows["experiment"]] // 1000))

    outcomes, reached, enrolments = map(intact, zip(*found, strict=True))
    outcomes, reached = _unignored(outcomes, shard), _unignored(reached, shard)
    latest_s = int(max(rows["time_s"].max(initial=0) for rows in (outcomes, enrolments)))
    ids = names["id"]

    def cells(what: int, rows: Array) -> Cells:
        return cells_of(what, ids[rows["experiment"]], ids[rows["metric"]], rows["time_s"], rows["weight"])

    def ids_with(rows: Array, patience_s: Array | int = 0) -> Array:
        is_due = np.maximum(rows["time_s"], rows["read_s"]) + patience_s <= clock_s
        return _one_for_each_id(rows.compress(is_due), latest_s)

    is_named = outcomes["experiment"] != ABSENT
    named = outcomes.compress(is_named)
    overdue = ids_with(named, _patience_s(named, len(names))[named["experiment"]])
    parts = [
        cells(census.ACCEPTED, named),
        cells_of(census.ACCEPTED, 0, ids[outcomes["metric"]], outcomes["time_s"], outcomes["weight"]),
        cells(census.MATCHED, overdue.compress(overdue["is_matched"])),
        cells(census.UNMATCHED, overdue.compress(~overdue["is_matched"])),
        cells(census.UNNAMED, ids_with(outcomes.compress(~is_named))),
        cells(census.REACHED, ids_with(reached)),
        *(cells(census.DUE, due) for due in _dues(enrolments, reached, min(latest_s, clock_s), rng)),
    ]
    for name, (came_back, witnesses) in returns(shard).items():
        parts += [
            cells_of(what, name_id(name), 0, [0], count)
            for what, count in ((census.RETURNED, came_back), (census.WITNESSES, witnesses))
        ]
    return census.merged(census.joined(parts), latest_s)


def _sampled(units: Units, weight: float, size: int, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Outcomes; those that name no experiment, for each that their unit had enrolled in; and enrolments."""
    entries = units.entries
    places, weights = _thinned(len(units.nodes), size, rng)
    nodes = units.nodes.take(places)
    owners = entries.take(nodes["entry"])
    rows = _rows(nodes, owners, weights * weight)
    rows["metric"], rows["is_matched"] = nodes["metric"], owners["flags"] & MATCHED != 0
    is_timeless = nodes["time_ms"] == TIMELESS
    last_s = rows["time_s"] + _DAY_S * (nodes["kind"] & DAY_ALONE != 0)
    early_s = np.where(is_timeless, 0, owners["time_ms"] // 1000 - last_s)
    rows["wait_s"] = np.maximum(early_s, owners["read_s"] - rows["read_s"]).clip(0)
    is_outcome = (nodes["metric"] != ABSENT) & (nodes["entry"] != 0)

    reached, walking = [rows[:0]], np.flatnonzero(is_outcome & (owners["experiment"] == ABSENT))
    at = owners["sibling"][walking]
    for _ in range(_MOST_SIBLINGS):
        goes_on = at != nodes["entry"][walking]
        if not goes_on.any():
            break
        walking, siblings = walking[goes_on], entries.take(at[goes_on])
        pairs, enrolled_s, at = rows.take(walking), siblings["time_ms"] // 1000, siblings["sibling"]
        pairs["experiment"], pairs["wait_s"] = siblings["experiment"], pairs["time_s"] - enrolled_s
        reached.append(pairs.compress(_are_enrolled(siblings) & (enrolled_s <= last_s[walking])))

    places, weights = _thinned(len(entries), size, rng)
    chosen = entries.take(places)
    enrolments = _rows(chosen, chosen, weights * weight).compress(_are_enrolled(chosen))
    return rows.compress(is_outcome & (nodes["kind"] & LINKED == 0)), np.concatenate(reached), enrolments


def _are_enrolled(entries: Array) -> Array:
    return np.asarray((entries["arm"] != ABSENT) & (entries["flags"] & ASIDE == 0))


def _unignored(outcomes: Array, shard: Shard) -> Array:
    """So that taking back a bad hour ends the warning about it."""
    if not any(each.ignored for each in shard.definitions.all_experiments):
        return outcomes
    names, is_kept = shard.names.names, np.ones(len(outcomes), bool)
    codes: defaultdict[Ignored, list[int]] = defaultdict(list)
    for code in set(outcomes["experiment"].tolist()) - {ABSENT}:
        for stretch in shard.definitions.experiment(names[code]).ignored:
            codes[stretch] += [code] * (stretch.kind != "assignment")
    times_ms, metrics = outcomes["time_s"] * 1000, shard.names.used["id"][outcomes["metric"]]
    for stretch, experiments in codes.items():
        is_in = (stretch.from_ms <= times_ms) & (times_ms < stretch.to_ms)
        is_in &= stretch.metric is None or metrics == name_id(stretch.metric)
        is_kept &= ~(is_in & np.isin(outcomes["experiment"], experiments))
    return outcomes.compress(is_kept)


def _thinned(count: int, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Rows of an array that is in order of arrival, and how many each stands for. Row 0 is unused."""
    strides = 1 << (np.arange(size * (1 + (count // size).bit_length())) // (size // 2) - 1).clip(0)
    places = count - strides.cumsum() + rng.integers(strides)
    return places[places > 0], strides[places > 0]


def _rows(events: Array, entries: Array, weights: Array) -> Array:
    rows = np.zeros(len(events), _ROW)
    rows["unit"], rows["experiment"], rows["weight"] = entries["unit_low"], entries["experiment"], weights
    rows["time_s"], rows["read_s"] = (events["time_ms"] // 1000).clip(0), events["read_s"]
    return rows


def _one_for_each_id(rows: Array, latest_s: int) -> Array:
    """In each stretch of time, so that one busy bot is not taken for a crowd."""
    keys = rows["unit"] ^ coarse(rows["time_s"], latest_s) ^ rows["metric"] << 32 ^ rows["experiment"] << 44
    return rows.take(np.unique(keys, return_index=True)[1])


def _waits_s(rows: Array, experiments: Array, quantiles: Array | float) -> Array:
    """A quantile of the waits in each of these experiments, or in all where it has none."""
    if not len(rows):
        return np.zeros(len(experiments), np.int64)
    own, pooled = np.lexsort((rows["wait_s"], rows["experiment"])), rows["wait_s"].argsort()
    starts, ends = (rows["experiment"][own].searchsorted(experiments, side) for side in ("left", "right"))
    starts, ends = np.where(starts < ends, [starts, ends], [[len(rows)], [2 * len(rows)]])
    order = np.concatenate([own, pooled])
    below = np.append(0, rows["weight"][order].cumsum())
    places = below.searchsorted(below[starts] + quantiles * (below[ends] - below[starts]), "right") - 1
    return np.asarray(rows["wait_s"][order[np.minimum(places, ends - 1)]])


def _patience_s(named: Array, names: int) -> Array:
    """For each experiment, since some get their assignments in batches, long after the outcomes."""
    return 2 * _waits_s(named.compress(named["is_matched"]), np.arange(names), 1 - _SLOWEST)


def _dues(enrolments: Array, reached: Array, latest_s: int, rng: np.random.Generator) -> Iterator[Array]:
    """For each metric, the enrolments put off by delays like those that its outcomes have had."""
    counts = np.bincount(reached["metric"])
    for metric in np.argsort(-counts)[: min(np.count_nonzero(counts), _MOST_UNNAMED_METRICS)]:
        due, own = enrolments.copy(), reached.compress(reached["metric"] == metric)
        due["metric"] = metric
        due["time_s"] += _waits_s(own, due["experiment"], rng.random(len(due)))
        yield due.compress(due["time_s"] <= latest_s)
