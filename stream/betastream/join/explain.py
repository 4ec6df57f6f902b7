"""The facts that a shard holds for one unit, and what they add to the counts."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from betastream.definitions.model import Metric
from betastream.join.lookup import look_up
from betastream.join.rules import classify, is_early, rule_of, stretch_at
from betastream.join.shard import Shard
from betastream.join.store.layout import (
    ASIDE,
    AT_ODDS,
    IS_SHARED,
    NEAR_SHARED,
    NEVER,
    NO_CLOCK,
    OF_ROW,
    WIPED,
)
from betastream.model import tallies
from betastream.model.facts import (
    ABSENT,
    CORRECTION,
    DEFAULT_METRIC,
    LINKED,
    SUCCESS,
    TIMELESS,
    UNSTATED,
    WITHDRAWN,
    hash_units,
)
from betastream.model.links import SAME, SHARED

_YEAR_10000_MS = 253_402_300_800_000


@dataclass(frozen=True)
class Enrolment:
    """The unit's first assignment from the experiment's start on, or failing that its first."""

    time_ms: int
    arm: str
    group: str | None
    probability: float | None
    conflict: bool
    left_out_by: Literal["start", "end", "ignore"] | None


@dataclass(frozen=True)
class Outcome:
    metric: str
    success: bool
    time_ms: int | None
    """None for an undated row of a file."""
    names_experiment: bool
    states_time: bool
    correction: bool
    arm: str | None
    early: bool
    ignored: bool
    through_link: bool
    """It is an outcome of an id that the unit is linked to."""
    of_row: bool
    """It is the latest version of a table's row. Earlier ones are not kept."""
    changed_ms: int | None
    """When the database made that version."""


@dataclass(frozen=True)
class Judgement:
    rule: Metric
    arm: str
    counts: list[str]
    """The snapshot's fields that the unit adds one to, such as "failures" and "late"."""
    deciding: Outcome | None


@dataclass(frozen=True)
class Explanation:
    as_of_ms: int | None
    enrolment: Enrolment | None
    withdrawn: bool
    outcomes: list[Outcome]
    """Those that name this experiment or none, by time."""
    voids: list[int | None]
    """When each of the unit's rows that now gives no outcome was last changed."""
    metrics: dict[str, Judgement]
    """Declared ones and those of `outcomes`. Empty unless the unit is enrolled and not withdrawn."""
    other_experiments: list[str]
    """Where else the unit is enrolled."""
    links: int
    """How many ids it is linked to."""
    is_shared: bool
    """That is too many for it to pass its outcomes along them."""
    links_to_shared: int
    """How many of those ids pass it nothing, for that reason."""
    forgotten_before_ms: int | None
    """Units enrolled before this have been forgotten."""


def explain(shard: Shard, experiment: str, unit: str) -> Explanation:
    """Of a unit that is erased it gives nothing, as of one that was never heard of."""
    code, rows = int(shard.names.codes([experiment])[0]), look_up(shard, hash_units([unit])[0]).rows
    names, entries, nodes = shard.names.names, shard.units.entries, shard.units.nodes
    rows = {name: at for name, at in rows.items() if not entries[at]["flags"] & WIPED}
    row, unnamed = rows.get(experiment, 0), rows.get("", 0)
    entry, flags = entries[row], int(entries[unnamed]["flags"])
    found = np.flatnonzero(np.isin(nodes["entry"], [at for at in (row, unnamed) if at]))
    kinds, are_outcomes = nodes["kind"][found], nodes["metric"][found] != ABSENT
    voids = found[~are_outcomes & (kinds & (OF_ROW | LINKED) == OF_ROW)].tolist()
    notes = kinds[~are_outcomes].tolist()
    outcomes = {at: _outcome(shard, at, row, code) for at in found[are_outcomes].tolist()}
    enrolment, withdrawn = _enrolment(shard, entry), bool((entry["flags"] | flags) & WITHDRAWN)
    metrics = {}
    if enrolment and not (withdrawn or enrolment.left_out_by):
        declared = shard.definitions.experiment(experiment)
        for metric in sorted({*declared.metrics, *(o.metric for o in outcomes.values())} or {DEFAULT_METRIC}):
            metric_code = int(shard.names.codes([metric])[0])
            store = shard.store
            rule = store.rules[rule_of(store.rules, store.names[code], metric_code)]
            root = entries[unnamed]["outcomes"]
            counts, arm, deciding = classify(store, entry, root, metric_code, rule, shard.clock_ms)
            fields = [name for field, name in enumerate(tallies.COUNT_NAMES) if counts >> field & 1]
            metrics[metric] = Judgement(declared.metric(metric), names[arm], fields, outcomes.get(deciding))
    frozen = shard.frozen.experiments.get(experiment)
    return Explanation(
        as_of_ms=None if shard.clock_ms == NO_CLOCK else shard.clock_ms,
        enrolment=enrolment,
        withdrawn=withdrawn,
        outcomes=sorted(
            outcomes.values(), key=lambda o: (-NEVER if o.time_ms is None else o.time_ms, o.success)
        ),
        voids=[_changed_ms(shard, at) for at in voids],
        metrics=metrics,
        other_experiments=sorted(other for other, at in rows.items() if at != row and entries[at]["arm"]),
        links=notes.count(SAME),
        is_shared=bool(flags & IS_SHARED),
        links_to_shared=notes.count(SHARED) - bool(flags & IS_SHARED and flags & NEAR_SHARED),
        forgotten_before_ms=frozen.horizon_ms if frozen else None,
    )


def _enrolment(shard: Shard, entry: Any) -> Enrolment | None:
    if entry["arm"] == ABSENT:
        return None
    probability = float(str(entry["probability"])) if entry["probability"] >= 0 else None
    names, time_ms, experiment = (
        shard.names.names,
        int(entry["time_ms"]),
        shard.names.rows[entry["experiment"]],
    )
    setting: Literal["start", "end", "ignore"] = (
        "start"
        if time_ms < experiment["start_ms"]
        else "end"
        if time_ms >= experiment["end_ms"]
        else "ignore"
    )
    return Enrolment(
        time_ms=time_ms,
        arm=names[entry["arm"]],
        group=names[entry["group"]] or None,
        probability=probability,
        conflict=bool(entry["flags"] & AT_ODDS),
        left_out_by=setting if entry["flags"] & ASIDE else None,
    )


def _outcome(shard: Shard, at: int, row: int, experiment: int) -> Outcome:
    node, entry, names = shard.units.nodes[at], shard.units.entries[row], shard.names.names
    named, kind, time_ms = bool(node["entry"] == row), int(node["kind"]), int(node["time_ms"])
    store = shard.store
    rule = store.rules[rule_of(store.rules, store.names[experiment], node["metric"])]
    return Outcome(
        metric=names[node["metric"]],
        success=bool(kind & SUCCESS),
        time_ms=None if time_ms == TIMELESS else time_ms,
        names_experiment=named,
        states_time=not kind & UNSTATED,
        correction=bool(kind & CORRECTION),
        arm=names[node["arm"]] or None,
        early=bool(entry["arm"] != ABSENT and is_early(kind, time_ms, entry["time_ms"], named)),
        ignored=stretch_at(store.stretches, rule, time_ms) >= 0,
        through_link=bool(kind & LINKED),
        of_row=bool(kind & OF_ROW),
        changed_ms=_changed_ms(shard, at) if kind & OF_ROW else None,
    )


def _changed_ms(shard: Shard, node: int) -> int | None:
    changed_ms = int(shard.units.rows.versions_of(np.array([node]))["changed_ms"][0])
    return changed_ms if 0 < changed_ms < _YEAR_10000_MS else None
