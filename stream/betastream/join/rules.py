"""The counting rules: what one enrolled unit adds to one metric. docs/counting.md states them."""

from typing import Any

from betastream.join.store.layout import NEVER, Array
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
from betastream.runtime.jit import inlined, subroutine, widened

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


@subroutine
def classify(
    nodes: Array, names: Array, text: Array, entry: Any, unnamed: int, metric: int, rule: Any, clock_ms: int
) -> Classification:
    """`unnamed` is the root of the unit's outcomes that name no experiment."""
    deciding, notes = _deciding(nodes, names, text, entry, unnamed, metric, rule["conversions"])
    arm = widened(entry["arm"])
    if deciding == 0:
        return notes | silence(entry, rule, clock_ms), arm, 0
    node = nodes[deciding]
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
def _deciding(
    nodes: Array, names: Array, text: Array, entry: Any, unnamed: int, metric: int, successes_only: bool
) -> tuple[int, int]:
    """The latest correction, else the first outcome that belongs; and the bits for heard and early."""
    first = correction = notes = 0
    for tree in range(2):
        root = widened(entry["outcomes"]) if tree == 0 else unnamed
        heard = 1 << HEARD | (tree == 0) << NAMED_HEARD
        # Visit the earliest node of each kind.
        at = first_from(nodes, root, metric, 0, -NEVER)
        while at != 0 and nodes[at]["metric"] == metric:
            kind = widened(nodes[at]["kind"])
            last, following = neighbours(nodes, root, metric, kind + 1, -NEVER)
            early = is_early(kind, nodes[at]["time_ms"], entry["time_ms"], tree == 0)
            notes |= early << EARLY | (early and tree == 0) << NAMED_EARLY
            if kind & CORRECTION:
                notes |= heard
                at = first_from(nodes, root, metric, kind, nodes[last]["time_ms"])
                if correction == 0 or _overrides(names, text, nodes[at], nodes[correction]):
                    correction = at
            elif not is_early(kind, nodes[last]["time_ms"], entry["time_ms"], tree == 0):
                notes |= heard
                if early:
                    at = first_from(
                        nodes, root, metric, kind, _earliest_ms(kind, entry["time_ms"], tree == 0)
                    )
                if (kind & SUCCESS or not successes_only) and (
                    first == 0 or _precedes(names, text, nodes[at], nodes[first])
                ):
                    first = at
            at = following
    return correction if correction != 0 else first, notes & ~((notes >> HEARD & 1) << EARLY)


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
def enrols_before(names: Array, text: Array, fact: Any, arm: int, group: int, entry: Any) -> bool:
    """Whether an assignment comes before the one that enrolled the entry."""
    if fact["time_ms"] != entry["time_ms"]:
        return bool(fact["time_ms"] < entry["time_ms"])
    if arm != entry["arm"]:
        return sorts_before(names, text, arm, entry["arm"])
    if group != entry["group"]:
        return sorts_before(names, text, group, entry["group"])
    return bool((fact["probability"], fact["split"]) < (entry["probability"], entry["split"]))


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
