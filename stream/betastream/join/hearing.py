"""Puts an outcome in its entry's tree or takes it out, and recounts the enrolments that it may decide."""

from typing import Any

from betastream.join.cells.table import Cells, full
from betastream.join.cells.tallying import count_enrolment, count_metric
from betastream.join.store.index import unnamed_entry
from betastream.join.store.layout import ASIDE, MATCHED, NEVER, UNCOUNTED, Array, Store
from betastream.join.store.outcomes import insert, remove, search
from betastream.model.facts import ABSENT, CORRECTION, DAY_ALONE, LINKED, SUCCESS, UNSTATED, WITHDRAWN
from betastream.runtime.jit import inlined, subroutine, widened

FEW_EXPERIMENTS = 16
"""A unit in more is counted once a block, and not once for each outcome that names none of them."""


@inlined
def fill(node: Any, row: int, fact: Any, arm: int, metric: int, source: int) -> None:
    named = fact["experiment"] != ABSENT
    node["time_ms"], node["read_s"], node["source"] = fact["time_ms"], fact["read_s"], source
    node["entry"], node["metric"], node["arm"] = row, metric, arm if named else ABSENT
    node["kind"] = fact["kind"] & (SUCCESS | DAY_ALONE | LINKED | (CORRECTION | UNSTATED if named else 0))


@inlined
def hear(store: Store, cells: Cells, new: int, clock_ms: int) -> bool:
    """Returns false, having changed nothing, if the tree holds the node's equal."""
    nodes = store.nodes
    node = nodes[new]
    row, metric = widened(node["entry"]), widened(node["metric"])
    entry = store.entries[row]
    root = widened(entry["outcomes"])
    before, parent = search(nodes, store.names, store.text, root, new) if root else (0, 0)
    if before < 0:
        return False
    # An outcome that follows one of its kind which belongs can decide nothing, unless that is ignored.
    follows = before != 0 and nodes[before]["metric"] == metric and nodes[before]["kind"] == node["kind"]
    follows_ms = nodes[before]["time_ms"] if follows and not node["kind"] & CORRECTION else -NEVER
    unnamed = unnamed_entry(store, row) if entry["experiment"] != ABSENT else row
    for sign in (-1, 1):
        if sign > 0:
            entry["outcomes"] = insert(nodes, store.names, store.text, root, new, parent) if root else new
        _count(store, cells, row, unnamed, metric, follows_ms, clock_ms, sign)
    return True


@subroutine
def unhear(store: Store, cells: Cells, old: int, clock_ms: int) -> None:
    row, metric = widened(store.nodes[old]["entry"]), widened(store.nodes[old]["metric"])
    entry = store.entries[row]
    unnamed = unnamed_entry(store, row) if entry["experiment"] != ABSENT else row
    for sign in (-1, 1):
        if sign > 0:
            entry["outcomes"] = remove(store.nodes, store.names, store.text, widened(entry["outcomes"]), old)
        _count(store, cells, row, unnamed, metric, -NEVER, clock_ms, sign)


@inlined
def _count(
    store: Store, cells: Cells, row: int, unnamed: int, metric: int, after_ms: int, clock_ms: int, sign: int
) -> None:
    """What this metric adds for each enrolment after `after_ms` that the entry's outcomes match."""
    entries, entry = store.entries, store.entries[row]
    at = row
    while not entry["flags"] & UNCOUNTED:
        enrolment = entries[at]
        if enrolment["arm"] != ABSENT:
            entry["flags"] |= MATCHED
            may_decide = after_ms < enrolment["time_ms"] or len(store.stretches) > 0
            root = widened(entries[unnamed]["outcomes"])
            # With no outcome and no rule of its own, it differs in nothing from a silent unit.
            may_differ = enrolment["outcomes"] | root | store.names[enrolment["experiment"]]["own_rules"] != 0
            if (
                metric != ABSENT
                and may_decide
                and may_differ
                and not enrolment["flags"] & (WITHDRAWN | ASIDE)
            ):
                count_metric(store, cells, at, root, metric, clock_ms, sign)
        at = widened(enrolment["sibling"])
        if entry["experiment"] != ABSENT or at == row:
            break


@inlined
def prepare(store: Store, cells: Cells, row: int, clock_ms: int, owed: Array) -> bool:
    """Comes before a change to an entry. Returns whether the cells have room for that.

    A unit in many experiments is left for `count_uncounted`. `owed` holds how many are, and then their rows.
    """
    entry = store.entries[row]
    if entry["experiment"] == ABSENT and not entry["flags"] & UNCOUNTED and _is_in_many(store, row):
        if not uncount(store, cells, row, clock_ms):
            return False
        owed[0] += 1
        owed[owed[0]] = row
    return not full(cells)


@inlined
def _is_in_many(store: Store, row: int) -> bool:
    at = row
    for _ in range(FEW_EXPERIMENTS + 1):
        at = widened(store.entries[at]["sibling"])
        if at == row:
            return False
    return True


@subroutine
def uncount(store: Store, cells: Cells, unnamed: int, clock_ms: int) -> bool:
    """Take away what the unit adds to every experiment. Returns whether there was room to finish."""
    at = unnamed
    while not store.entries[unnamed]["flags"] & UNCOUNTED:
        if full(cells):
            return False
        at = widened(store.entries[at]["sibling"])
        if store.entries[at]["arm"] != ABSENT:
            count_enrolment(store, cells, at, clock_ms, -1)
            store.entries[unnamed]["flags"] |= MATCHED
        store.entries[at]["flags"] |= UNCOUNTED
    return True
