"""The facts that a shard holds for one unit, and what they add to the counts."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from betastream.definitions.model import Metric
from betastream.join.rules import classify, is_early, rule_of
from betastream.join.shard import Shard
from betastream.join.store.layout import NEVER, NO_CLOCK, OF_ROW
from betastream.model import tallies
from betastream.model.facts import (
    ABSENT,
    CONFLICT,
    CORRECTION,
    DEFAULT_METRIC,
    SUCCESS,
    TIMELESS,
    UNSTATED,
    WITHDRAWN,
    hash_units,
)

_YEAR_10000_MS = 253_402_300_800_000


@dataclass(frozen=True)
class Enrolment:
    """The unit's first assignment. Later ones are not kept."""

    time_ms: int
    arm: str
    group: str | None
    probability: float | None
    conflict: bool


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
    forgotten_before_ms: int | None
    """Units enrolled before this have been forgotten."""


def explain(shard: Shard, experiment: str, unit: str) -> Explanation:
    code = int(shard.names.codes([experiment])[0])
    high, low = hash_units([unit]).view(np.int64)[0]
    shard.load(np.array([low]))
    names, entries = shard.names.names, shard.units.entries
    rows = np.flatnonzero((entries["unit_low"] == low) & (entries["unit_high"] == high))
    row_in = dict(zip(entries["experiment"][rows].tolist(), rows.tolist(), strict=True))
    row, unnamed = row_in.get(code, 0), row_in.get(ABSENT, 0)
    entry = entries[row]
    found = np.flatnonzero(np.isin(shard.units.nodes["entry"], [at for at in (row, unnamed) if at])).tolist()
    voids = [at for at in found if shard.units.nodes[at]["metric"] == ABSENT]
    outcomes = {at: _outcome(shard, at, row) for at in found if shard.units.nodes[at]["metric"] != ABSENT}
    enrolment, withdrawn = _enrolment(entry, names), bool(entry["flags"] & WITHDRAWN)
    metrics = {}
    if enrolment and not withdrawn:
        declared = shard.definitions.experiment(experiment)
        for metric in sorted({*declared.metrics, *(o.metric for o in outcomes.values())} or {DEFAULT_METRIC}):
            metric_code = int(shard.names.codes([metric])[0])
            store = shard.store
            rule = store.rules[rule_of(store.rules, store.names[code], metric_code)]
            root = entries[unnamed]["outcomes"]
            counts, arm, deciding = classify(
                store.nodes, store.names, store.text, entry, root, metric_code, rule, shard.clock_ms
            )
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
        other_experiments=sorted(
            names[other] for other, at in row_in.items() if at != row and entries[at]["arm"]
        ),
        forgotten_before_ms=frozen.horizon_ms if frozen else None,
    )


def _enrolment(entry: Any, names: list[str]) -> Enrolment | None:
    if entry["arm"] == ABSENT:
        return None
    probability = float(str(entry["probability"])) if entry["probability"] >= 0 else None
    group = names[entry["group"]] or None
    return Enrolment(
        int(entry["time_ms"]), names[entry["arm"]], group, probability, bool(entry["flags"] & CONFLICT)
    )


def _outcome(shard: Shard, at: int, row: int) -> Outcome:
    node, entry, names = shard.units.nodes[at], shard.units.entries[row], shard.names.names
    named, kind, time_ms = bool(node["entry"] == row), int(node["kind"]), int(node["time_ms"])
    return Outcome(
        metric=names[node["metric"]],
        success=bool(kind & SUCCESS),
        time_ms=None if time_ms == TIMELESS else time_ms,
        names_experiment=named,
        states_time=not kind & UNSTATED,
        correction=bool(kind & CORRECTION),
        arm=names[node["arm"]] or None,
        early=bool(entry["arm"] != ABSENT and is_early(kind, time_ms, entry["time_ms"], named)),
        of_row=bool(kind & OF_ROW),
        changed_ms=_changed_ms(shard, at) if kind & OF_ROW else None,
    )


def _changed_ms(shard: Shard, node: int) -> int | None:
    changed_ms = int(shard.units.rows.versions_of(np.array([node]))["changed_ms"][0])
    return changed_ms if 0 < changed_ms < _YEAR_10000_MS else None
