"""Answers questions about one unit, in memory or on disk. A unit is its hash."""

import struct
from typing import Any, NamedTuple

import numpy as np

from betastream.join.links.passing import first_note, next_note
from betastream.join.shard import Shard
from betastream.join.store.index import locate
from betastream.join.store.layout import ASIDE, IS_SHARED, LEFT, WIPED, Array
from betastream.model.facts import ABSENT, WITHDRAWN
from betastream.model.links import MOST_LINKS, SAME
from betastream.runtime.jit import kernel, widened

_HALVES: Any = struct.Struct("<qq")


class Known(NamedTuple):
    """Of one unit, by experiment."""

    rows: dict[str, int]
    """Of its entries."""
    arms: dict[str, str]
    """An assignment from before `start` gives none. `end` and `ignore` take none away."""
    left: set[str | None]
    """Where it is withdrawn. None is everywhere, as after an erasure."""

    def has_left(self, experiment: str) -> bool:
        return experiment in self.left or None in self.left


def look_up(shard: Shard, unit: Array | bytes) -> Known:
    """The unit is then in memory."""
    high, low = _HALVES.unpack(unit)
    found, known, names = _entries(shard, high, low), Known({}, {}, set()), shard.names
    if not found and shard.runs:
        shard.load(np.array([low]))
        found = _entries(shard, high, low)
    for code, row, arm, flags, time_ms in found:
        known.rows[experiment := names.names[code]] = row
        if arm != ABSENT and not (flags & ASIDE and time_ms < names.rows[code]["start_ms"]):
            known.arms[experiment] = names.names[arm]
        if flags & (LEFT | WIPED | WITHDRAWN):
            known.left.add(None if flags & (LEFT | WIPED) else experiment)
    return known


def linked_ids(shard: Shard, known: Known) -> Array:
    """None for an id with too many links, which is shared by many people."""
    entry, ids = shard.units.entries[known.rows.get("", 0)], np.empty((MOST_LINKS, 2), np.int64)
    root = 0 if entry["flags"] & IS_SHARED else int(entry["outcomes"])
    return ids[: root and _linked(shard.units.nodes, root, ids)].view(np.uint64)


def _entries(shard: Shard, high: int, low: int) -> list[list[int]]:
    found, units = np.empty((8, 5), np.int64), shard.units
    while (count := _ring(units.slots, units.entries, high, low, found)) > len(found):
        found = np.empty((count, 5), np.int64)
    return found[:count].tolist() if count else []


@kernel
def _ring(slots: Array, entries: Array, high: int, low: int, found: Array) -> int:
    """Each entry's experiment, row, arm, flags and time. Returns how many, even if `found` has no room."""
    count = 0
    at = first = widened(locate(slots, entries, high, low, widened(ABSENT))[1])
    while at != 0 and (count == 0 or at != first):
        if count < len(found):
            entry, own = entries[at], found[count]
            own[0], own[1], own[2] = entry["experiment"], at, entry["arm"]
            own[3], own[4] = entry["flags"], entry["time_ms"]
        count, at = count + 1, widened(entries[at]["sibling"])
    return count


@kernel
def _linked(nodes: Array, root: int, ids: Array) -> int:
    count, note = 0, first_note(nodes, root, SAME)
    while note != 0 and count < len(ids):
        ids[count, 0], ids[count, 1] = nodes[note]["time_ms"], nodes[note]["source"]
        count, note = count + 1, next_note(nodes, root, note)
    return count
