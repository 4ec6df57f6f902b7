"""Keeps a shard's totals equal to the sum of its units' verdicts, as facts arrive and the clock moves.

Every change follows one pattern: take away what the unit added, change it, add it again.
"""

from typing import Any

import numpy as np

from betastream.events.facts import ABSENT, CONFLICT, CORRECTION, OUTCOME, SUCCESS, UNSTATED, WITHDRAWN
from betastream.jit import inlined, kernel, subroutine
from betastream.join.cells import Cells, add, cell, full
from betastream.join.index import locate, look_ahead, sibling_in
from betastream.join.layout import ENTRIES, MATCHED, NEVER, NODES, PAGE, Array, Store
from betastream.join.outcomes import insert, search
from betastream.join.rules import enrols_before, judge, next_metric, rule_of, silence
from betastream.tallies import ASSIGNED, CONFLICTS, SILENT, TOTAL, WITHDRAWALS

# What became of a fact.
STORED, REPEATED, FORGOTTEN = 0, 1, 2


@kernel
def add_facts(
    store: Store, cells: Cells, facts: Array, codes: Array, clock_ms: int, fates: Array, start: int
) -> int:
    """`codes` turns the block's names into the shard's. The store must have room for every fact."""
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
        if fact["kind"] & OUTCOME:
            stored = _add_outcome(store, cells, row, fact, arm, label, clock_ms)
        else:
            stored = _add_assignment(store, cells, row, fact, arm, label, clock_ms)
        fates[i] = STORED if stored else REPEATED
    return len(facts)


@kernel
def close_windows(store: Store, cells: Cells, old_ms: int, new_ms: int, start: int) -> int:
    """Move the totals from one clock to a later one. With `old_ms` NEVER, count from nothing."""
    row, size = start, store.sizes[ENTRIES]
    while row < size:
        if full(cells):
            return row
        if row % PAGE == 0:
            if old_ms != NEVER and store.due_ms[row // PAGE] >= new_ms:
                row += PAGE
                continue
            store.due_ms[row // PAGE] = NEVER
        if store.entries[row]["arm"] != ABSENT:
            closes = old_ms != NEVER and _next_deadline(store, row, old_ms) < new_ms
            if closes:
                _count_unit(store, cells, row, old_ms, -1)
            if closes or old_ms == NEVER:
                _count_unit(store, cells, row, new_ms, 1)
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
        first = not enrolled or enrols_before(
            store.names, store.text, fact["time_ms"], arm, group, fact["probability"], entry
        )
    if not first and flags == entry["flags"]:
        return False
    if enrolled:
        _count_unit(store, cells, row, clock_ms, -1)
    entry["flags"] = flags
    if first or not enrolled:
        entry["time_ms"] = fact["time_ms"]
    if first:
        entry["arm"], entry["group"], entry["probability"] = arm, group, fact["probability"]
        store.entries[unnamed_entry(store, row)]["flags"] |= MATCHED
    if first or enrolled:
        _count_unit(store, cells, row, clock_ms, 1)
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
        while True:
            enrolment = entries[at]
            if enrolment["arm"] != ABSENT:
                entry["flags"] |= MATCHED
                if follows_ms < enrolment["time_ms"] and not enrolment["flags"] & WITHDRAWN:
                    _count_metric(
                        store, cells, enrolment, entries[unnamed]["outcomes"] + 0, metric, clock_ms, sign
                    )
            at = enrolment["sibling"] + 0
            if named or at == row:
                break
    return True


@inlined
def unnamed_entry(store: Store, row: int) -> int:
    """The entry of the unit's outcomes that name no experiment. Without one it is 0, which has none."""
    if store.entries[row]["sibling"] == row:
        return 0
    return sibling_in(store.slots, store.entries, row, ABSENT)


@inlined
def enrolment_counts(entry: Any) -> int:
    conflict = 1 << CONFLICTS if entry["flags"] & CONFLICT else 0
    return 1 << ASSIGNED | conflict | (1 << WITHDRAWALS if entry["flags"] & WITHDRAWN else 0)


@subroutine
def _count_unit(store: Store, cells: Cells, row: int, clock_ms: int, sign: int) -> None:
    entry = store.entries[row]
    code, arm = entry["experiment"] + 0, entry["arm"] + 0
    experiment = store.names[code]
    experiment["units"] += sign
    experiment["unreported"] += 1
    silent = (
        0 if entry["flags"] & WITHDRAWN else silence(entry, store.rules[experiment["first_rule"]], clock_ms)
    )
    add(cells, cell(cells, code, SILENT, arm, TOTAL, 0), enrolment_counts(entry) | silent, sign)
    if entry["flags"] & WITHDRAWN:
        return
    unnamed = store.entries[unnamed_entry(store, row)]["outcomes"] + 0
    metric = next_metric(store.nodes, store.rules, experiment, entry, unnamed, ABSENT)
    while metric != NEVER:
        add(cells, cell(cells, code, metric, arm, TOTAL, 0), silent, -sign)
        _count_metric(store, cells, entry, unnamed, metric, clock_ms, sign)
        metric = next_metric(store.nodes, store.rules, experiment, entry, unnamed, metric)


@inlined
def _count_metric(
    store: Store, cells: Cells, entry: Any, unnamed: int, metric: int, clock_ms: int, sign: int
) -> None:
    code = entry["experiment"] + 0
    experiment = store.names[code]
    experiment["unreported"] += 1
    rule = store.rules[rule_of(store.rules, experiment, metric)]
    counts, arm, _ = judge(store.nodes, store.names, store.text, entry, unnamed, metric, rule, clock_ms)
    add(cells, cell(cells, code, metric, arm, TOTAL, 0), counts, sign)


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
