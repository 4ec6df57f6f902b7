"""The counting rules: what one enrolled unit adds to one metric. docs/counting.md states them."""

from typing import Any

from betastream.join.store.layout import NEVER, Array, Store
from betastream.join.store.names import sorts_before
from betastream.join.store.outcomes import first_from, neighbours
from betastream.model.facts import ABSENT, CORRECTION, DAY_ALONE, SUCCESS, UNSTATED
from betastream.model.tallies import (
    CLOSED,
    CROSSOVERS,
    EARLY,
    FAILURES,
    HEARD,
    LATE,
    MISSING,
    NAMED_EARLY,
    NAMED_HEARD,
    PENDING,
    PENDING_SUCCESSES,
    SUCCESSES,
)
from betastream.runtime.jit import inlined, widened

SKEW_MS = 60_000
_DAY_MS = 86_400_000

Classification = tuple[int, int, int]
"""The counts that a unit adds one to, as a bit for each field; their arm; and the deciding node, or 0."""


@inlined
def is_closed(entry: Any, rule: Any, clock_ms: int) -> bool:
    return bool(clock_ms > entry["time_ms"] + rule["window_ms"])


@inlined
def is_early(kind: int, time_ms: int, enrolled_ms: int, names_experiment: bool) -> bool:
    """Whether an outcome is dated too soon to belong to an enrolment."""
    exempt = names_experiment and kind & (CORRECTION | UNSTATED) != 0
    return not exempt and time_ms < _earliest_ms(kind, enrolled_ms, names_experiment)


@inlined
def _earliest_ms(kind: int, enrolled_ms: int, names_experiment: bool) -> int:
    earliest_ms = enrolled_ms - SKEW_MS * names_experiment
    return earliest_ms - earliest_ms % _DAY_MS if kind & DAY_ALONE else earliest_ms


@inlined
def silence(entry: Any, rule: Any, clock_ms: int) -> int:
    """The counts of a unit that nothing has decided."""
    if not is_closed(entry, rule, clock_ms):
        return 1 << PENDING
    return 1 << CLOSED | (1 << FAILURES if rule["conversions"] else 1 << MISSING)


@inlined
def classify(store: Store, entry: Any, unnamed: int, metric: int, rule: Any, clock_ms: int) -> Classification:
    """`unnamed` is the root of the unit's outcomes that name no experiment."""
    deciding, notes = _deciding(store, entry, unnamed, metric, rule)
    arm = widened(entry["arm"])
    if deciding == 0:
        return notes | silence(entry, rule, clock_ms), arm, 0
    node = store.nodes[deciding]
    success = node["kind"] & SUCCESS != 0
    late = node["kind"] & CORRECTION == 0 and node["time_ms"] > entry["time_ms"] + rule["window_ms"]
    if rule["conversions"] and late:
        success = False
    closed = is_closed(entry, rule, clock_ms)
    if (rule["conversions"] or rule["waits"]) and not closed:
        return notes | 1 << PENDING | (1 << PENDING_SUCCESSES if success else 0), arm, deciding
    counts = notes | (1 << SUCCESSES if success else 1 << FAILURES) | late << LATE | closed << CLOSED
    if not rule["conversions"] and node["arm"] != ABSENT and node["arm"] != arm:
        counts |= 1 << CROSSOVERS
        if not rule["by_assigned"]:
            arm = node["arm"]
    return counts, arm, deciding


@inlined
def _deciding(store: Store, entry: Any, unnamed: int, metric: int, rule: Any) -> tuple[int, int]:
    """The latest correction, else the first outcome that belongs; and the bits for heard and early."""
    nodes, names, text = store.nodes, store.names, store.text
    first = correction = notes = 0
    for tree in range(2):
        root = widened(entry["outcomes"]) if tree == 0 else unnamed
        heard = 1 << HEARD | (tree == 0) << NAMED_HEARD
        # Visit the earliest node of each kind.
        at = _unignored(store, rule, root, metric, first_from(nodes, root, metric, 0, -NEVER))
        while at != 0:
            kind = widened(nodes[at]["kind"])
            last, following = neighbours(nodes, root, metric, kind + 1, -NEVER)
            if is_early(kind, nodes[at]["time_ms"], entry["time_ms"], tree == 0):
                notes |= 1 << EARLY | (tree == 0) << NAMED_EARLY
                at = first_from(nodes, root, metric, kind, _earliest_ms(kind, entry["time_ms"], tree == 0))
                at = _unignored(store, rule, root, metric, at)
            if kind & CORRECTION:
                notes |= heard
                stretch = stretch_at(store.stretches, rule, nodes[last]["time_ms"])
                while stretch >= 0:
                    last = neighbours(nodes, root, metric, kind, store.stretches[stretch]["from_ms"])[0]
                    stretch = stretch_at(store.stretches, rule, nodes[last]["time_ms"])
                at = first_from(nodes, root, metric, kind, nodes[last]["time_ms"])
                if correction == 0 or _overrides(names, text, nodes[at], nodes[correction]):
                    correction = at
            elif at != 0 and nodes[at]["kind"] == kind:
                notes |= heard
                if (kind & SUCCESS or not rule["conversions"]) and (
                    first == 0 or _precedes(names, text, nodes[at], nodes[first])
                ):
                    first = at
            at = _unignored(store, rule, root, metric, following)
    return correction if correction != 0 else first, notes & ~((notes >> HEARD & 1) << EARLY)


@inlined
def _unignored(store: Store, rule: Any, root: int, metric: int, first: int) -> int:
    """This node or the next that the rule does not leave out, if that is of the metric. Otherwise 0."""
    nodes, stretches, at = store.nodes, store.stretches, widened(first)
    while at != 0 and nodes[at]["metric"] == metric:
        stretch = stretch_at(stretches, rule, nodes[at]["time_ms"])
        if stretch < 0:
            return at
        at = first_from(nodes, root, metric, widened(nodes[at]["kind"]), stretches[stretch]["to_ms"])
    return 0


@inlined
def stretch_at(stretches: Array, owner: Any, time_ms: int) -> int:
    """Which of a rule's or an experiment's stretches holds the time, or -1."""
    for at in range(widened(owner["first_stretch"]), owner["first_stretch"] + owner["stretches"]):
        if stretches[at]["from_ms"] <= time_ms < stretches[at]["to_ms"]:
            return at
    return -1


@inlined
def _precedes(names: Array, text: Array, one: Any, other: Any) -> bool:
    if one["time_ms"] != other["time_ms"]:
        return bool(one["time_ms"] < other["time_ms"])
    if one["kind"] & SUCCESS != other["kind"] & SUCCESS:
        return bool(other["kind"] & SUCCESS)
    return sorts_before(names, text, one["arm"], other["arm"])


@inlined
def _overrides(names: Array, text: Array, one: Any, other: Any) -> bool:
    if one["time_ms"] != other["time_ms"]:
        return bool(one["time_ms"] > other["time_ms"])
    return _precedes(names, text, one, other)


@inlined
def rule_of(rules: Array, experiment: Any, metric: int) -> int:
    first: int = widened(experiment["first_rule"])
    for rule in range(first + 1, first + 1 + experiment["own_rules"]):
        if rules[rule]["metric"] == metric:
            return rule
    return first


@inlined
def next_metric(nodes: Array, rules: Array, experiment: Any, entry: Any, unnamed: int, after: int) -> int:
    """The next metric by code in which the unit may count otherwise than a silent one, or NEVER."""
    metric = NEVER
    for root in (widened(entry["outcomes"]), unnamed):
        at = first_from(nodes, root, after + 1, 0, -NEVER)
        if at != 0:
            metric = min(metric, nodes[at]["metric"])
    for rule in range(experiment["first_rule"] + 1, experiment["first_rule"] + 1 + experiment["own_rules"]):
        if after < rules[rule]["metric"] < metric:
            metric = rules[rule]["metric"]
    return metric
