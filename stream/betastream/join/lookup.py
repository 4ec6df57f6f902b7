"""Answers questions about one unit, in memory or on disk. A unit is its hash."""

import struct
from typing import Any

import msgspec
import numpy as np

from betastream.join.links.passing import first_note, next_note
from betastream.join.shard import Shard
from betastream.join.store.index import locate
from betastream.join.store.layout import ASIDE, IS_SHARED, LEFT, WIPED, Array
from betastream.model.facts import ABSENT, WITHDRAWN
from betastream.model.links import MOST_LINKS, SAME
from betastream.runtime.jit import kernel, widened

_HALVES: Any = struct.Struct("<qq")


class Known(msgspec.Struct, gc=False):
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
    known, names, row, is_last = Known({}, {}, set()), shard.names, 0, 0
    if shard.runs and not _next_entry(shard.units.slots, shard.units.entries, high, low, 0)[0]:
        shard.load(np.array([low]))
    slots, entries = shard.units.slots, shard.units.entries
    while not is_last:
        row, code, arm, flags, time_ms, is_last = _next_entry(slots, entries, high, low, row)
        if row == 0:
            break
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


@kernel
def _next_entry(slots: Array, entries: Array, high: int, low: int, after: int) -> tuple[int, ...]:
    """The unit's entry that follows a row, or with 0 its first. Row 0 comes back if it has none.

    That is its row, experiment, arm, flags and time, and whether it is the last.
    """
    first = widened(locate(slots, entries, high, low, widened(ABSENT))[1])
    row = widened(entries[after]["sibling"]) if after else first
    entry = entries[row]
    code, arm, flags = widened(entry["experiment"]), widened(entry["arm"]), widened(entry["flags"])
    return row, code, arm, flags, entry["time_ms"], widened(entry["sibling"] == first)


@kernel
def _linked(nodes: Array, root: int, ids: Array) -> int:
    count, note = 0, first_note(nodes, root, SAME)
    while note != 0 and count < len(ids):
        ids[count, 0], ids[count, 1] = nodes[note]["time_ms"], nodes[note]["source"]
        count, note = count + 1, next_note(nodes, root, note)
    return count
