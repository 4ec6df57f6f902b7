"""Which of a unit's assignments enrols it, and which of the others are worth keeping.

The first to each arm is kept, on each side of the experiment's start. That is enough to find the conflicts
before any end, and to take a start back. The one that enrols is in the entry, and the rest are its spares.
"""

from typing import Any

import numpy as np

from betastream.join.rules import stretch_at
from betastream.join.store.layout import ASIDE, AT_ODDS, ENTRIES, NODES, SPARE, Array, Store
from betastream.join.store.names import sorts_before
from betastream.model.facts import ABSENT, CONFLICT
from betastream.runtime.jit import inlined, kernel, subroutine, widened

Assignment = tuple[int, int, int, Any, int, int]
"""Its time, arm, group, probability, split and `read_s`."""
IN_ENTRY, NEW_SPARE, NOWHERE = 0, -1, -2

# A spare's `source` holds the bits of its probability, and above them these.
SPLIT_SHIFT, GROUP_SHIFT = 32, 40


@inlined
def assignment_in(record: Any, arm: int, group: int) -> Assignment:
    """Of a fact or an entry."""
    split, read_s = widened(record["split"]), widened(record["read_s"])
    return record["time_ms"], widened(arm), widened(group), record["probability"], split, read_s


@inlined
def place_for(store: Store, entry: Any, new: Assignment) -> int:
    """Where an assignment belongs: IN_ENTRY, NEW_SPARE, NOWHERE, or in place of the spare in this node."""
    if entry["arm"] == ABSENT:
        return IN_ENTRY
    start_ms = store.names[entry["experiment"]]["start_ms"]
    at, kept, after = 0, assignment_in(entry, entry["arm"], entry["group"]), widened(entry["spares"])
    while kept[1] != new[1] or (kept[0] < start_ms) != (new[0] < start_ms):
        if after == 0:
            return NEW_SPARE
        at, kept, after = after, _spare(store.nodes[after]), widened(store.nodes[after]["left"])
    return at if _is_before(store.names, store.text, new, kept) else NOWHERE


@inlined
def keep(store: Store, row: int, place: int, new: Assignment) -> None:
    """Follow it with `settle`."""
    entry = store.entries[row]
    if place == NEW_SPARE:
        place = store.sizes[NODES]
        store.sizes[NODES] += 1
        node = store.nodes[place]
        node["entry"], node["metric"], node["kind"] = row, ABSENT, SPARE
        node["left"], entry["spares"] = entry["spares"], place
    if place == IN_ENTRY:
        _enrol(entry, new)
    else:
        _put_spare(store.nodes[place], new)


@inlined
def settle(store: Store, entry: Any) -> None:
    """Bring an enrolled entry in line with its experiment's start, end and ignored stretches."""
    experiment = store.names[entry["experiment"]]
    is_at_odds = entry["flags"] & CONFLICT != 0
    if entry["spares"] != 0:
        is_at_odds = _choose(store.nodes, store.names, store.text, entry)
    is_aside = stretch_at(store.stretches, experiment, entry["time_ms"]) >= 0
    entry["flags"] = entry["flags"] & ~(ASIDE | AT_ODDS) | is_aside * ASIDE | is_at_odds * AT_ODDS


@kernel
def settle_all(store: Store, wanted: Array) -> None:
    for entry in store.entries[: store.sizes[ENTRIES]]:
        if entry["arm"] != ABSENT and wanted[entry["experiment"]]:
            settle(store, entry)


@subroutine
def _choose(nodes: Array, names: Array, text: Array, entry: Any) -> bool:
    """Swap the one that enrols into the entry. Returns whether there is a conflict from start to end."""
    start_ms, end_ms = names[entry["experiment"]]["start_ms"], names[entry["experiment"]]["end_ms"]
    at = widened(entry["spares"])
    while at != 0:
        spare, own = _spare(nodes[at]), assignment_in(entry, entry["arm"], entry["group"])
        on_one_side = (spare[0] < start_ms) == (own[0] < start_ms)
        if _is_before(names, text, spare, own) if on_one_side else own[0] < start_ms:
            _enrol(entry, spare)
            _put_spare(nodes[at], own)
        at = widened(nodes[at]["left"])
    # A conflict with an assignment that was not kept may be from before the start.
    at, is_unkept = widened(entry["spares"]), entry["flags"] & CONFLICT != 0
    while at != 0:
        if nodes[at]["arm"] != entry["arm"] and start_ms <= nodes[at]["time_ms"] < end_ms:
            return True
        at, is_unkept = widened(nodes[at]["left"]), is_unkept and nodes[at]["time_ms"] >= start_ms
    return bool(is_unkept)


@inlined
def _is_before(names: Array, text: Array, one: Assignment, other: Assignment) -> bool:
    if one[0] != other[0]:
        return one[0] < other[0]
    if one[1] != other[1]:
        return sorts_before(names, text, one[1], other[1])
    if one[2] != other[2]:
        return sorts_before(names, text, one[2], other[2])
    return (one[3], one[4]) < (other[3], other[4])


@inlined
def _enrol(entry: Any, new: Assignment) -> None:
    entry["time_ms"], entry["arm"], entry["group"], entry["probability"], entry["split"], entry["read_s"] = (
        new
    )


@inlined
def _spare(node: Any) -> Assignment:
    packed, arm, read_s = node["source"], widened(node["arm"]), widened(node["read_s"])
    probability = np.uint32(packed & 0xFFFFFFFF).view(np.float32)
    return node["time_ms"], arm, packed >> GROUP_SHIFT, probability, packed >> SPLIT_SHIFT & 0xFF, read_s


@inlined
def _put_spare(node: Any, new: Assignment) -> None:
    node["time_ms"], node["arm"], group, probability, split, node["read_s"] = new
    bits = widened(np.float32(probability).view(np.uint32))
    node["source"] = group << GROUP_SHIFT | split << SPLIT_SHIFT | bits
