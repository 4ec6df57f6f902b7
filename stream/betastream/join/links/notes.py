"""Takes in the notes about a unit's links, and its withdrawal from everything.

Notes hang on the entry of the unit's outcomes that name no experiment. `model/links.py` says what each means.
"""

from typing import Any

import numpy as np

from betastream.join.links.erasing import delete, delete_passed, note_erasure
from betastream.join.links.passing import announce, first_note, next_note, note_from, note_link
from betastream.join.store.index import entry_for, flag_unit, look_ahead
from betastream.join.store.layout import (
    FORGOTTEN,
    HAS_ENROLLED,
    HAS_LINKS,
    IS_SHARED,
    LEFT,
    MATCHED,
    NEAR_SHARED,
    NODES,
    PINNED,
    REPEATED,
    STORED,
    UNDECIDED,
    WIPED,
    Array,
    Store,
)
from betastream.join.store.outcomes import hang
from betastream.model.facts import ABSENT, ERASED, LINKED, OUTCOME, ROW, WITHDRAWN
from betastream.model.links import ENROLLED, GONE, LAPSED, MOST_LINKS, SAME, SHARED
from betastream.runtime.jit import inlined, kernel, subroutine, widened

_DERIVED = HAS_LINKS | HAS_ENROLLED | PINNED | IS_SHARED | NEAR_SHARED


def about_whole_ids(facts: Array) -> Array:
    """Which facts `take_notes` must see: those that are LINKED, and withdrawals from no experiment."""
    rows = np.flatnonzero(facts["kind"] & LINKED)
    return rows.compress((facts["kind"][rows] & OUTCOME != 0) | (facts["experiment"][rows] == ABSENT))


def change_counts(kinds: Array, labels: Array) -> Array:
    """Which of those can change what their unit adds to the cells, other than as outcomes."""
    is_void = (labels == ABSENT) & ((kinds == OUTCOME | SHARED) | (kinds == OUTCOME | GONE))
    return np.asarray(is_void | (kinds & OUTCOME == 0))


@kernel
def find_units(store: Store, facts: Array, chosen: Array, rows: Array) -> None:
    """For each chosen fact, the row of its unit's entry in no experiment."""
    for i in range(len(chosen)):
        later, sooner = chosen[min(i + 16, len(chosen) - 1)], chosen[min(i + 8, len(chosen) - 1)]
        look_ahead(store.slots, store.entries, facts[later]["unit_low"], facts[sooner]["unit_low"])
        rows[i] = entry_for(store, facts[chosen[i]], widened(ABSENT))


@kernel
def take_notes(
    store: Store, facts: Array, versions: Array, chosen: Array, rows: Array, fates: Array, news: Array
) -> None:
    """Also turns away the outcomes that are passed by an id which may pass none, and announces erasures.

    The cells must lack the units of the facts that `change_counts`.
    """
    for i in range(len(chosen)):
        fact, row = facts[chosen[i]], rows[i]
        flags, fate = store.entries[row]["flags"], STORED
        if flags & WIPED:
            fate = REPEATED if fact["kind"] == WITHDRAWN | ERASED else FORGOTTEN
        elif fact["kind"] == WITHDRAWN | ERASED:
            announce(news, row, GONE)
        elif not fact["kind"] & OUTCOME:
            fate = REPEATED if flags & LEFT else STORED
            flag_unit(store.entries, row, LEFT | WITHDRAWN, True)
        elif fact["label"] == ABSENT and not fact["kind"] & ROW:
            fate = _take_note(store, row, fact, versions[chosen[i]]["source"], news)
        else:
            fate = UNDECIDED
        fates[chosen[i]] = fate
    # Only now, since the outcomes are added after all of the block's notes.
    for i in range(len(chosen)):
        if fates[chosen[i]] == UNDECIDED:
            source = versions[chosen[i]]["source"]
            if _find(store, rows[i], SHARED, source) or _find(store, rows[i], GONE, source):
                fates[chosen[i]] = FORGOTTEN


@inlined
def _take_note(store: Store, row: int, fact: Any, other_low: int, news: Array) -> int:
    says, other = widened(fact["kind"]) ^ OUTCOME, fact["time_ms"]
    if _find(store, row, GONE, other) or _find(store, row, says, other):
        return REPEATED
    if says == LAPSED:
        if not _drop(store, row, ENROLLED, other):
            return REPEATED
    elif says == GONE:
        found = _drop(store, row, SAME, other) | _drop(store, row, ENROLLED, other)
        if found | _drop(store, row, SHARED, other) | delete_passed(store, row, other):
            note_erasure(store.names, fact["read_s"])
    elif says == SHARED:
        delete_passed(store, row, other)
    # The other end may have kept a link that has expired at this one, or may have heard of it first.
    is_new = says == SAME or (says == ENROLLED and not _find(store, row, SAME, other))
    if is_new:
        note_link(news, row, _add(store, row, SAME, fact, other_low))
    if says not in (SAME, LAPSED):
        _add(store, row, says, fact, other_low * (says != GONE))
    _reflag(store, row, is_new or says == GONE, news)
    return STORED


@subroutine
def _reflag(store: Store, row: int, may_have_more_links: bool, news: Array) -> None:
    entries, nodes = store.entries, store.nodes
    root, old = widened(entries[row]["outcomes"]), widened(entries[row]["flags"])
    new = old & (HAS_ENROLLED | IS_SHARED) | HAS_LINKS
    new |= PINNED * (first_note(nodes, root, ENROLLED) != 0)
    new |= NEAR_SHARED * (first_note(nodes, root, SHARED) != 0)
    if may_have_more_links and not old & IS_SHARED and _count_links(nodes, root) > MOST_LINKS:
        new |= IS_SHARED
        announce(news, row, SHARED)
    if new == old & _DERIVED:
        return
    at, is_enrolled = row, False
    while True:
        entry = entries[at]
        is_matched = entry["arm"] != ABSENT or new & PINNED != 0
        entry["flags"] = entry["flags"] & ~(_DERIVED | MATCHED) | new | is_matched * MATCHED
        at, is_enrolled = widened(entry["sibling"]), is_enrolled or entry["arm"] != ABSENT
        if at == row:
            break
    if is_enrolled:
        flag_unit(entries, row, HAS_ENROLLED, True)
        entries[row]["flags"] |= MATCHED


@inlined
def _count_links(nodes: Array, root: int) -> int:
    """Those to erased ids are among them, or the order of an erasure and a link would matter."""
    count = 0
    for says in (SAME, GONE):
        note = first_note(nodes, root, says)
        while note != 0 and count <= MOST_LINKS:
            count, note = count + 1, next_note(nodes, root, note)
    return count


@inlined
def _find(store: Store, row: int, says: int, other_high: int) -> int:
    at = note_from(store.nodes, widened(store.entries[row]["outcomes"]), says, other_high)
    return at if at != 0 and store.nodes[at]["time_ms"] == other_high else 0


@inlined
def _drop(store: Store, row: int, says: int, other_high: int) -> bool:
    note = _find(store, row, says, other_high)
    if note != 0:
        delete(store, note)
    return note != 0


@inlined
def _add(store: Store, row: int, says: int, fact: Any, other_low: int) -> int:
    new: int = store.sizes[NODES]
    store.sizes[NODES] += 1
    node = store.nodes[new]
    node["entry"], node["metric"], node["arm"], node["kind"] = row, ABSENT, ABSENT, says
    node["time_ms"], node["source"], node["read_s"] = fact["time_ms"], other_low, fact["read_s"]
    hang(store.nodes, store.names, store.text, store.entries[row], new)
    return new
