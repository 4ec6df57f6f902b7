"""Finds the entry of a unit in an experiment, by open addressing.

A unit's first entry is filed under the unit's hash and the others under a hash of unit and experiment.
So a unit in one experiment costs one probe, and one in thousands costs two.
"""

from typing import Any

import numpy as np

from betastream.join.store.layout import (
    ENTRIES,
    LEFT,
    MATCHED,
    NEVER,
    OF_THE_UNIT,
    PAGE,
    PINNED,
    UNCOUNTED,
    WIPED,
    Array,
    Store,
)
from betastream.model.facts import ABSENT, WITHDRAWN
from betastream.runtime.jit import inlined, kernel, prefetch, subroutine, widened

# A slot holds a row, under a few bits of the hash that spare most visits to the wrong entry.
_ROW = (1 << 27) - 1
_TAG = 0xFFFFFFFF ^ _ROW
_ANY = -1


@inlined
def locate(slots: Array, entries: Array, high: int, low: int, experiment: int) -> tuple[int, int, int, int]:
    """The entry's row and that of the unit's first entry, each 0 if absent; then the slot and tag for it."""
    first, slot, tag = _probe(slots, entries, low, high, low, _ANY)
    if first == 0 or entries[first]["experiment"] == experiment:
        return first, first, slot, tag
    hashed = low ^ ((experiment + 1) * 0x2545F4914F6CDD1D)
    row, slot, tag = _probe(slots, entries, hashed, high, low, experiment)
    return row, first, slot, tag


@inlined
def entry_for(store: Store, fact: Any, experiment: int) -> int:
    """The row of the entry for the fact's unit, which is made if there is none, unless the unit is erased."""
    return entry_of(store, widened(fact["unit_high"]), widened(fact["unit_low"]), experiment)


@inlined
def entry_of(store: Store, high: int, low: int, experiment: int) -> int:
    entries = store.entries
    row, first, slot, tag = locate(store.slots, entries, high, low, experiment)
    if row == 0:
        flags = widened(entries[first]["flags"])
        if flags & WIPED:
            return first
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
            implied = (flags & LEFT != 0) * WITHDRAWN | (flags & PINNED != 0) * MATCHED
            entry["flags"] = flags & (UNCOUNTED | OF_THE_UNIT) | implied
    return row


@subroutine
def flag_unit(entries: Array, row: int, flags: int, is_set: bool) -> None:
    """In all the entries of this one's unit."""
    at = row
    while True:
        entries[at]["flags"] = entries[at]["flags"] & ~flags | flags * is_set
        at = widened(entries[at]["sibling"])
        if at == row:
            return


@inlined
def _probe(
    slots: Array, entries: Array, hashed: int, high: int, low: int, experiment: int
) -> tuple[int, int, int]:
    mask = len(slots) - 1
    slot = hashed & mask
    tag = (hashed >> 32) & _TAG
    while slots[slot] != 0:
        if slots[slot] & _TAG == tag:
            row = slots[slot] & _ROW
            entry = entries[row]
            same_unit = entry["unit_low"] == low and entry["unit_high"] == high
            if same_unit and (experiment == _ANY or entry["experiment"] == experiment):
                return row, slot, tag
        slot = (slot + 1) & mask
    return 0, slot, tag


@inlined
def look_ahead(slots: Array, entries: Array, later_low: Any, sooner_low: Any) -> None:
    """Fetch the slot of a unit that is to be located later, and the entry of one whose slot has come by now.

    Both are far outside the cache, and waiting for each in turn took most of the join's time.
    """
    mask = len(slots) - 1
    prefetch(slots, np.int64(later_low) & mask)
    prefetch(entries, slots[np.int64(sooner_low) & mask] & _ROW)


@inlined
def unnamed_entry(store: Store, row: int) -> int:
    """The entry of the unit's outcomes that name no experiment. Without one it is 0, which has none."""
    return 0 if store.entries[row]["sibling"] == row else _sibling_in(store.slots, store.entries, row, ABSENT)


@subroutine
def _sibling_in(slots: Array, entries: Array, row: int, experiment: int) -> int:
    entry = entries[row]
    return locate(slots, entries, entry["unit_high"], entry["unit_low"], experiment)[0]


@kernel
def absent_units(slots: Array, entries: Array, facts: Array, keys: Array) -> int:
    """Put the `unit_low` of each fact whose unit has no entry in `keys`, and return how many there are."""
    count, last = 0, len(facts) - 1
    for i in range(len(facts)):
        look_ahead(slots, entries, facts[min(i + 16, last)]["unit_low"], facts[min(i + 8, last)]["unit_low"])
        keys[count] = low = widened(facts[i]["unit_low"])
        count += _probe(slots, entries, low, widened(facts[i]["unit_high"]), low, _ANY)[0] == 0
    return count


@kernel
def reindex(slots: Array, entries: Array, size: int) -> None:
    """File every entry in empty slots. Going in order keeps each unit's first entry first."""
    for row in range(1, size):
        entry = entries[row]
        prefetch(slots, entries[min(row + 16, size - 1)]["unit_low"] & (len(slots) - 1))
        _, _, slot, tag = locate(slots, entries, entry["unit_high"], entry["unit_low"], entry["experiment"])
        slots[slot] = tag | row
