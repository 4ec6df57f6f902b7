"""Keeps a shard's cells equal to the sum of what its units add, as facts arrive and the clock moves.

Every change follows one pattern: take away what the unit added, change it, add it again. Each kernel returns
where it stopped, which is early if the cells are full.
"""

from typing import Any

import numpy as np

from betastream.events.facts import ABSENT, CONFLICT, CORRECTION, OUTCOME, SUCCESS, UNSTATED, WITHDRAWN
from betastream.jit import inlined, kernel
from betastream.join.cells import Cells, full
from betastream.join.index import locate, look_ahead, unnamed_entry
from betastream.join.layout import ENTRIES, MATCHED, NEVER, NODES, PAGE, UNCOUNTED, Array, Store
from betastream.join.outcomes import insert, search
from betastream.join.rules import enrols_before
from betastream.join.tallying import count_enrolment, count_metric, count_results

# What became of a fact.
STORED, REPEATED, FORGOTTEN = 0, 1, 2
FEW_EXPERIMENTS = 16
"""A unit in more is counted once a block, and not once for each outcome that names none of them."""


@kernel
def add_facts(
    store: Store,
    cells: Cells,
    facts: Array,
    codes: Array,
    clock_ms: int,
    fates: Array,
    owed: Array,
    start: int,
) -> int:
    """`codes` turns the block's names into the shard's. The store must have room for every fact.

    `owed` gets, beside some facts, the row of a unit that is left for `count_uncounted`.
    """
    for i in range(start, len(facts)):
        if full(cells):
            return i
        fact, last = facts[i], len(facts) - 1
        look_ahead(
            store.slots,
            store.entries,
            facts[min(i + 16, last)]["unit_low"],
            facts[min(i + 8, last)]["unit_low"],
        )
        experiment = codes[fact["experiment"]]
        enrols = fact["kind"] & (OUTCOME | WITHDRAWN) == 0
        if enrols and fact["time_ms"] < store.names[experiment]["horizon_ms"]:
            fates[i] = FORGOTTEN
            continue
        row = _entry_for(store, np.int64(fact["unit_high"]), np.int64(fact["unit_low"]), experiment)
        arm, label = codes[fact["arm"]], codes[fact["label"]]
        if experiment == ABSENT and not store.entries[row]["flags"] & UNCOUNTED and _is_in_many(store, row):
            if not _uncount(store, cells, row, clock_ms):
                return i
            owed[i] = row
        if fact["kind"] & OUTCOME:
            stored = _add_outcome(store, cells, row, fact, arm, label, clock_ms)
        else:
            stored = _add_assignment(store, cells, row, fact, arm, label, clock_ms)
        fates[i] = STORED if stored else REPEATED
    return len(facts)


@kernel
def count_uncounted(store: Store, cells: Cells, rows: Array, clock_ms: int, start: int) -> int:
    """The row of a unit's outcomes that name no experiment stands for all its entries."""
    for i in range(start, len(rows)):
        at = rows[i]
        while True:
            entry = store.entries[at]
            if entry["flags"] & UNCOUNTED:
                if full(cells):
                    return i
                entry["flags"] ^= UNCOUNTED
                if entry["arm"] != ABSENT:
                    count_enrolment(store, cells, at, clock_ms, 1)
                    _schedule(store, at, clock_ms)
            at = entry["sibling"] + 0
            if at == rows[i] or store.entries[rows[i]]["experiment"] != ABSENT:
                break
    return len(rows)


@kernel
def close_windows(store: Store, cells: Cells, old_ms: int, new_ms: int, start: int) -> int:
    """Move the cells from one clock to a later one."""
    row, size = start, store.sizes[ENTRIES]
    while row < size:
        if full(cells):
            return row
        if row % PAGE == 0:
            if store.due_ms[row // PAGE] >= new_ms:
                row += PAGE
                continue
            store.due_ms[row // PAGE] = NEVER
        if store.entries[row]["arm"] != ABSENT:
            if _next_deadline(store, row, old_ms) < new_ms:
                for clock_ms, sign in ((old_ms, -1), (new_ms, 1)):
                    count_results(store, cells, row, clock_ms, sign)
            _schedule(store, row, new_ms)
        row += 1
    return int(size)


@inlined
def _entry_for(store: Store, high: Any, low: Any, experiment: int) -> int:
    entries = store.entries
    row, first, slot, tag = locate(store.slots, entries, high, low, experiment)
    if row == 0:
        row = store.sizes[ENTRIES]
        store.sizes[ENTRIES] += 1
        store.slots[slot] = tag | row
        if row % PAGE == 0:
            store.due_ms[row // PAGE] = NEVER
        entry = entries[row]
        entry["unit_high"], entry["unit_low"], entry["experiment"] = high, low, experiment
        entry["sibling"] = row
        if first != 0:
            entry["sibling"] = entries[first]["sibling"]
            entries[first]["sibling"] = row
            entry["flags"] = entries[first]["flags"] & UNCOUNTED
    return row


@inlined
def _add_assignment(
    store: Store, cells: Cells, row: int, fact: Any, arm: int, group: int, clock_ms: int
) -> bool:
    entry = store.entries[row]
    enrolled = entry["arm"] != ABSENT
    flags = entry["flags"] | fact["kind"] & (WITHDRAWN | CONFLICT)
    first = False
    if not fact["kind"] & WITHDRAWN:
        flags |= MATCHED | (CONFLICT if enrolled and arm != entry["arm"] else 0)
        first = not enrolled or enrols_before(store.names, store.text, fact, arm, group, entry)
    if not first and flags == entry["flags"]:
        return False
    if enrolled:
        count_enrolment(store, cells, row, clock_ms, -1)
    entry["flags"] = flags
    if first or not enrolled:
        entry["time_ms"] = fact["time_ms"]
    if first:
        entry["arm"], entry["group"], entry["probability"] = arm, group, fact["probability"]
        entry["split"], entry["read_s"] = fact["split"], fact["read_s"]
        store.entries[unnamed_entry(store, row)]["flags"] |= MATCHED
    if first or enrolled:
        count_enrolment(store, cells, row, clock_ms, 1)
        _schedule(store, row, clock_ms)
    return True


@inlined
def _add_outcome(
    store: Store, cells: Cells, row: int, fact: Any, arm: int, metric: int, clock_ms: int
) -> bool:
    entries, nodes = store.entries, store.nodes
    entry = entries[row]
    named = entry["experiment"] != ABSENT
    new = store.sizes[NODES]
    node = nodes[new]
    node["time_ms"], node["metric"], node["read_s"], node["entry"] = (
        fact["time_ms"],
        metric,
        fact["read_s"],
        row,
    )
    node["arm"] = arm if named else ABSENT
    node["kind"] = fact["kind"] & (SUCCESS | CORRECTION | UNSTATED if named else SUCCESS)
    root = entry["outcomes"] + 0
    before, parent = search(nodes, store.names, store.text, root, new) if root else (0, 0)
    if before < 0:
        return False
    store.sizes[NODES] += 1
    # An outcome that follows one of its kind which belongs can decide nothing.
    follows = before != 0 and nodes[before]["metric"] == metric and nodes[before]["kind"] == node["kind"]
    follows_ms = nodes[before]["time_ms"] if follows and not node["kind"] & CORRECTION else -NEVER
    unnamed = unnamed_entry(store, row) if named else row
    for sign in (-1, 1):
        if sign > 0:
            entry["outcomes"] = insert(nodes, store.names, store.text, root, new, parent) if root else new
        at = row
        while not entry["flags"] & UNCOUNTED:
            enrolment = entries[at]
            if enrolment["arm"] != ABSENT:
                entry["flags"] |= MATCHED
                if follows_ms < enrolment["time_ms"] and not enrolment["flags"] & WITHDRAWN:
                    count_metric(store, cells, at, entries[unnamed]["outcomes"] + 0, metric, clock_ms, sign)
            at = enrolment["sibling"] + 0
            if named or at == row:
                break
    return True


@inlined
def _is_in_many(store: Store, row: int) -> bool:
    at = row
    for _ in range(FEW_EXPERIMENTS + 1):
        at = store.entries[at]["sibling"] + 0
        if at == row:
            return False
    return True


@inlined
def _uncount(store: Store, cells: Cells, unnamed: int, clock_ms: int) -> bool:
    """Take away what the unit adds to every experiment. Returns whether there was room to finish."""
    at = unnamed
    while not store.entries[unnamed]["flags"] & UNCOUNTED:
        if full(cells):
            return False
        at = store.entries[at]["sibling"] + 0
        if store.entries[at]["arm"] != ABSENT:
            count_enrolment(store, cells, at, clock_ms, -1)
            store.entries[unnamed]["flags"] |= MATCHED
        store.entries[at]["flags"] |= UNCOUNTED
    return True


@inlined
def _schedule(store: Store, row: int, clock_ms: int) -> None:
    store.due_ms[row // PAGE] = min(store.due_ms[row // PAGE], _next_deadline(store, row, clock_ms))


@inlined
def _next_deadline(store: Store, row: int, clock_ms: int) -> int:
    """The last instant of the entry's shortest window that is open at this clock, or NEVER."""
    entry = store.entries[row]
    experiment = store.names[entry["experiment"]]
    deadline_ms = NEVER
    for rule in range(experiment["first_rule"], experiment["first_rule"] + experiment["own_rules"] + 1):
        end_ms = entry["time_ms"] + store.rules[rule]["window_ms"]
        if clock_ms <= end_ms < deadline_ms:
            deadline_ms = end_ms
    return deadline_ms
