"""Answers questions about one unit, in memory or on disk. A unit is a row of `hash_units`."""

import numpy as np

from betastream.join.links.passing import first_note, next_note
from betastream.join.shard import Shard
from betastream.join.store.index import locate
from betastream.join.store.layout import ASIDE, IS_SHARED, LEFT, WIPED, Array
from betastream.model.facts import ABSENT, WITHDRAWN
from betastream.model.links import MOST_LINKS, SAME
from betastream.runtime.jit import kernel, widened


def rows_of(shard: Shard, unit: Array) -> dict[str, int]:
    """The row of each of its entries, by experiment. The unit is then in memory."""
    high, low = unit.view(np.int64).tolist()
    found = _entries(shard, high, low)
    if not found and shard.runs:
        shard.load(np.array([low]))
        found = _entries(shard, high, low)
    return {shard.names.names[code]: row for code, row in found}


def arms_of(shard: Shard, unit: Array) -> dict[str, str]:
    """By experiment. An assignment from before `start` gives none. `end` and `ignore` take none away."""
    rows, arms = rows_of(shard, unit), {}
    entries, names = shard.units.entries, shard.names
    for experiment, row in rows.items():
        entry = entries[row]
        is_stale = entry["flags"] & ASIDE and entry["time_ms"] < names.rows[entry["experiment"]]["start_ms"]
        if entry["arm"] != ABSENT and not is_stale:
            arms[experiment] = names.names[entry["arm"]]
    return arms


def has_left(shard: Shard, unit: Array, experiment: str) -> bool:
    """Whether it is withdrawn from the experiment, or erased."""
    rows = rows_of(shard, unit)
    flags = shard.units.entries["flags"]
    return bool(
        flags[next(iter(rows.values()), 0)] & (LEFT | WIPED) or flags[rows.get(experiment, 0)] & WITHDRAWN
    )


def linked_ids(shard: Shard, unit: Array) -> Array:
    """None for an id with too many links, which is shared by many people."""
    row, ids = rows_of(shard, unit).get("", 0), np.empty((MOST_LINKS, 2), np.int64)
    entry = shard.units.entries[row]
    root = 0 if entry["flags"] & IS_SHARED else int(entry["outcomes"])
    return ids[: root and _linked(shard.units.nodes, root, ids)].view(np.uint64)


def _entries(shard: Shard, high: int, low: int) -> list[list[int]]:
    found, units = np.empty((8, 2), np.int64), shard.units
    while (count := _ring(units.slots, units.entries, high, low, found)) > len(found):
        found = np.empty((count, 2), np.int64)
    return list(found[:count].tolist())


@kernel
def _ring(slots: Array, entries: Array, high: int, low: int, found: Array) -> int:
    """Each entry's experiment and row. Returns how many there are, even if `found` has no room."""
    count = 0
    at = first = widened(locate(slots, entries, high, low, widened(ABSENT))[1])
    while at != 0 and (count == 0 or at != first):
        if count < len(found):
            found[count, 0], found[count, 1] = entries[at]["experiment"], at
        count, at = count + 1, widened(entries[at]["sibling"])
    return count


@kernel
def _linked(nodes: Array, root: int, ids: Array) -> int:
    count, note = 0, first_note(nodes, root, SAME)
    while note != 0 and count < len(ids):
        ids[count, 0], ids[count, 1] = nodes[note]["time_ms"], nodes[note]["source"]
        count, note = count + 1, next_note(nodes, root, note)
    return count
