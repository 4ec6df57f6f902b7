"""Keeps a shard's cells equal to the sum of what its units add, as facts arrive and the clock moves.

Every change follows one pattern: take away what the unit added, change it, add it again. Each kernel returns
where it stopped, which is early if the cells are full.
"""

from typing import Any

from betastream.join.cells.table import Cells, full
from betastream.join.cells.tallying import count_enrolment, count_results
from betastream.join.enrolling import NOWHERE, assignment_in, keep, place_for, settle
from betastream.join.hearing import fill, hear, prepare, uncount
from betastream.join.links.passing import announce, note_outcome
from betastream.join.rows import NO_ROOM, RowTable, add_version
from betastream.join.store.index import entry_for, flag_unit, look_ahead, unnamed_entry
from betastream.join.store.layout import (
    ASIDE,
    ENTRIES,
    FORGOTTEN,
    HAS_ENROLLED,
    HAS_LINKS,
    IGNORED,
    MATCHED,
    NEVER,
    NODES,
    PAGE,
    REPEATED,
    STORED,
    UNCOUNTED,
    UNDECIDED,
    WIPED,
    Array,
    Store,
)
from betastream.model.facts import ABSENT, AGAIN, CONFLICT, LINKED, OUTCOME, ROW, WITHDRAWN
from betastream.model.links import ENROLLED
from betastream.runtime.jit import inlined, kernel, prefetch, widened

__all__ = ["FORGOTTEN", "REPEATED", "STORED"]


@kernel
def add_facts(
    store: Store,
    rows: RowTable,
    cells: Cells,
    facts: Array,
    versions: Array,
    codes: Array,
    clock_ms: int,
    fates: Array,
    owed: Array,
    news: Array,
    start: int,
) -> int:
    """`codes` turns the block's names into the shard's. The store and `rows` must have room for every fact.

    It takes those whose fate is UNDECIDED. `owed` is as `prepare` has it, and `news` as `passing` has it.
    """
    for i in range(start, len(facts)):
        if full(cells):
            return i
        if fates[i] != UNDECIDED:
            continue
        fact, last = facts[i], len(facts) - 1
        prefetch(facts, min(i + 40, last))
        look_ahead(
            store.slots,
            store.entries,
            facts[min(i + 16, last)]["unit_low"],
            facts[min(i + 8, last)]["unit_low"],
        )
        experiment, arm, label = codes[fact["experiment"]], codes[fact["arm"]], codes[fact["label"]]
        if fact["kind"] & ROW:
            fate = add_version(store, rows, cells, fact, versions[i], codes, clock_ms, owed, news)
        elif fact["kind"] & OUTCOME:
            new, source = store.sizes[NODES], versions[i]["source"] if fact["kind"] & LINKED else 0
            fill(store.nodes[new], entry_for(store, fact, experiment), fact, arm, label, source)
            fate = _add_outcome(store, cells, new, clock_ms, owed, news)
        elif experiment == ABSENT:  # see `saving.repeats_mark`
            store.names[ABSENT]["again_ms"] = max(store.names[ABSENT]["again_ms"], fact["time_ms"])
            fate = IGNORED
        elif not fact["kind"] & WITHDRAWN and fact["time_ms"] < store.names[experiment]["horizon_ms"]:
            fate = FORGOTTEN
        else:
            fate = _add_assignment(
                store, cells, entry_for(store, fact, experiment), fact, arm, label, clock_ms, news
            )
        if fate == NO_ROOM:
            return i
        fates[i] = fate
    return len(facts)


@kernel
def uncount_units(store: Store, cells: Cells, rows: Array, clock_ms: int, start: int) -> int:
    """Each row is that of a unit's outcomes that name no experiment."""
    for i in range(start, len(rows)):
        if not uncount(store, cells, rows[i], clock_ms):
            return i
    return len(rows)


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
            at = widened(entry["sibling"])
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
            _close(store, cells, row, old_ms, new_ms)
            _schedule(store, row, new_ms)
        row += 1
    return int(size)


@kernel
def catch_up(
    store: Store, cells: Cells, records: Array, owners: Array, due_ms: Array, clock_ms: int, start: int
) -> int:
    """Bring the cells up to date for the store's last entries, which have just been read from disk.

    `owners` says which of the `records` each came from, and `due_ms` gets each record's next deadline.
    """
    first_row = store.sizes[ENTRIES] - len(owners)
    for i in range(start, len(owners)):
        if full(cells):
            return i
        row, record = first_row + i, records[owners[i]]
        if store.entries[row]["arm"] != ABSENT:
            if record["owed"] and store.names[store.entries[row]["experiment"]]["recounting"]:
                count_enrolment(store, cells, row, clock_ms, 1)
            elif record["due_ms"] < clock_ms:
                _close(store, cells, row, record["due_ms"], clock_ms)
            _schedule(store, row, clock_ms)
            due_ms[owners[i]] = min(due_ms[owners[i]], next_deadline(store, row, clock_ms))
    return len(owners)


@inlined
def _close(store: Store, cells: Cells, row: int, old_ms: int, new_ms: int) -> None:
    if next_deadline(store, row, old_ms) < new_ms and not store.entries[row]["flags"] & ASIDE:
        for clock_ms, sign in ((old_ms, -1), (new_ms, 1)):
            count_results(store, cells, row, clock_ms, sign)


@inlined
def _add_assignment(
    store: Store, cells: Cells, row: int, fact: Any, arm: int, group: int, clock_ms: int, news: Array
) -> int:
    entry, time_ms = store.entries[row], fact["time_ms"]
    if entry["flags"] & WIPED:
        return FORGOTTEN
    experiment, enrolled = store.names[entry["experiment"]], entry["arm"] != ABSENT
    flags, new = entry["flags"] | fact["kind"] & (WITHDRAWN | CONFLICT), assignment_in(fact, arm, group)
    place = NOWHERE if fact["kind"] & (WITHDRAWN | AGAIN) else place_for(store, entry, new)
    if enrolled and time_ms != entry["time_ms"] and not fact["kind"] & WITHDRAWN:
        again_ms = max(time_ms, entry["time_ms"])
        experiment["again_ms"] = max(experiment["again_ms"], again_ms)
        entry["again_s"] = min(max(entry["again_s"], (again_ms + 999) // 1000, 1), 0xFFFFFFFF)
    if place == NOWHERE and flags == entry["flags"]:
        return REPEATED
    if enrolled:
        count_enrolment(store, cells, row, clock_ms, -1)
    else:
        entry["time_ms"] = time_ms
    entry["flags"] = flags
    if place != NOWHERE:
        keep(store, row, place, new)
        experiment["first_ms"] = min(experiment["first_ms"], time_ms)
        experiment["held"] += not enrolled
        entry["flags"] |= MATCHED
        store.entries[unnamed_entry(store, row)]["flags"] |= MATCHED
        if flags & (HAS_LINKS | HAS_ENROLLED) == HAS_LINKS:
            flag_unit(store.entries, row, HAS_ENROLLED, True)
            announce(news, row, ENROLLED)
    if entry["arm"] != ABSENT:
        settle(store, entry)
        count_enrolment(store, cells, row, clock_ms, 1)
        _schedule(store, row, clock_ms)
    return STORED


@inlined
def _add_outcome(store: Store, cells: Cells, new: int, clock_ms: int, owed: Array, news: Array) -> int:
    """`new` is the next node, which has been filled in."""
    row = widened(store.nodes[new]["entry"])
    if store.entries[row]["flags"] & WIPED:
        return FORGOTTEN
    if not prepare(store, cells, row, clock_ms, owed):
        return NO_ROOM
    if not hear(store, cells, new, clock_ms):
        return REPEATED
    store.sizes[NODES] += 1
    note_outcome(store, news, new)
    return STORED


@inlined
def _schedule(store: Store, row: int, clock_ms: int) -> None:
    store.due_ms[row // PAGE] = min(store.due_ms[row // PAGE], next_deadline(store, row, clock_ms))


@inlined
def next_deadline(store: Store, row: int, clock_ms: int) -> int:
    """The last instant of the entry's shortest window that is open at this clock, or NEVER."""
    entry = store.entries[row]
    experiment = store.names[entry["experiment"]]
    deadline_ms = NEVER
    for rule in range(experiment["first_rule"], experiment["first_rule"] + experiment["own_rules"] + 1):
        end_ms = entry["time_ms"] + store.rules[rule]["window_ms"]
        if clock_ms <= end_ms < deadline_ms:
            deadline_ms = end_ms
    return deadline_ms
