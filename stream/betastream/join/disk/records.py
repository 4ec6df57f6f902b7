"""Turns the units in memory into records of bytes, and back.

A unit's record is filed under `unit_low`. It holds `unit_high`, and then each entry followed by its nodes, as
numbers of variable length. Each node of a table's row also gives a pointer: a record that is filed under the
row, and holds only the unit's `unit_low`.
"""

from typing import Any, NamedTuple

import numpy as np

from betastream.join.counting import next_deadline
from betastream.join.enrolling import settle
from betastream.join.rows import RowTable, restore_version
from betastream.join.store.index import entry_of
from betastream.join.store.layout import ENTRIES, NEVER, NODES, OF_ROW, SPARE, Array, Store, blank
from betastream.join.store.outcomes import hang
from betastream.model.facts import ABSENT, LINKED
from betastream.runtime.jit import inlined, kernel, widened
from betastream.runtime.words import Words, words_of

RECORD = np.dtype(
    [
        ("key", "i8"),
        ("start", "i8"),
        ("end", "i8"),
        ("due_ms", "i8"),  # the cells have closed its windows that end before this, and no others
        ("items", "i4"),  # entries and nodes, or 0 for a pointer
        ("page", "i4"),  # this and the rest matter only once it has been read from a file
        ("place", "u1"),
        ("owed", "?"),  # a recount has yet to count it
    ],
    align=True,
)
SLACK_BYTES = 64
"""Bytes are copied eight at a time, so every buffer ends with some to spare."""
_MOST_ITEM_BYTES, _MOST_VERSION_BYTES = 80, 80


class Records(NamedTuple):
    table: Array
    data: Array
    words: Words
    """Of `data`."""

    @classmethod
    def over(cls, table: Array, data: Array) -> Records:
        return cls(table, data, words_of(data))

    @property
    def pointed_to(self) -> Array:
        return np.asarray(self.words[self.table["start"][self.table["items"] == 0]])


def encode(store: Store, rows: RowTable, clock_ms: int) -> Records:
    """All of the store, whose cells must be at this clock."""
    entries, nodes, versions = store.sizes[ENTRIES], store.sizes[NODES], int(rows.size[0])
    size = (entries + nodes) * _MOST_ITEM_BYTES + versions * _MOST_VERSION_BYTES + SLACK_BYTES
    records = Records.over(blank(entries + versions, RECORD), blank(size, np.uint8))
    first_node, next_node, version_of = (blank(count, np.int32) for count in (entries, nodes, nodes))
    version_of[rows.nodes] = np.arange(versions)
    count = _encode(store, rows, clock_ms, first_node, next_node, version_of, records)
    return records._replace(table=records.table[:count])


@kernel
def _encode(
    store: Store,
    rows: RowTable,
    clock_ms: int,
    first_node: Array,
    next_node: Array,
    version_of: Array,
    records: Records,
) -> int:
    for node in range(store.sizes[NODES] - 1, 0, -1):
        row = store.nodes[node]["entry"]
        next_node[node], first_node[row] = first_node[row], node
    count = at = 0
    for first in range(1, store.sizes[ENTRIES]):
        if store.entries[first]["sibling"] < first:  # only a unit's first entry leads to a later one
            continue
        record, row = records.table[count], first
        record["key"], record["start"], record["due_ms"] = store.entries[first]["unit_low"], at, NEVER
        records.words[at] = store.entries[first]["unit_high"]
        at += 8
        while True:
            entry, node = store.entries[row], widened(first_node[row])
            if entry["arm"] != ABSENT:
                record["due_ms"] = min(record["due_ms"], next_deadline(store, row, clock_ms))
            at = _put_entry(records.data, at, entry, node != 0)
            record["items"] += 1
            while node != 0:
                at = _put_node(records.data, at, store.nodes[node], next_node[node] != 0)
                if store.nodes[node]["kind"] & OF_ROW:
                    at = _put_version(records, at, rows.versions[version_of[node]])
                record["items"] += 1
                node = widened(next_node[node])
            row = widened(entry["sibling"])
            if row == first:
                break
        record["end"] = at
        count += 1
    for version in range(1, rows.size[0]):
        record, node = records.table[count], widened(rows.records[version]["node"])
        record["key"], record["due_ms"] = np.int64(rows.versions[version]["row"]), NEVER
        record["start"], record["end"] = at, at + 8
        records.words[at] = store.entries[store.nodes[node]["entry"]]["unit_low"]
        at, count = at + 8, count + 1
    return count


@kernel
def decode(records: Records, store: Store, rows: RowTable, owners: Array) -> None:
    """Add the units, counting nothing. `owners` gets each new entry's place in the table."""
    first_row = store.sizes[ENTRIES]
    for place in range(len(records.table)):
        record = records.table[place]
        high, at = records.words[record["start"]], record["start"] + 8
        while at < record["end"]:
            experiment, at = get(records.data, at)
            row = entry_of(store, high, record["key"], experiment)
            owners[row - first_row], entry = place, store.entries[row]
            more, at = _get_entry(records.data, at, entry)
            while more:
                new = store.sizes[NODES]
                store.sizes[NODES] += 1
                node = store.nodes[new]
                node["entry"], node["left"], node["right"] = row, 0, 0
                more, at = _get_node(records.data, at, node)
                if node["kind"] == SPARE:
                    node["left"], entry["spares"] = entry["spares"], new
                elif entry["outcomes"]:
                    hang(store.nodes, store.names, store.text, entry, new)
                else:
                    entry["outcomes"] = new
                if node["kind"] & OF_ROW:
                    version = rows.versions[rows.size[0]]
                    at = _get_version(records, at, version)
                    restore_version(rows, version, new)
            if entry["arm"] != ABSENT:
                settle(store, entry)  # the definitions may have changed since it was written


@inlined
def _put_entry(data: Array, at: int, entry: Any, has_nodes: bool) -> int:
    at = put(data, put(data, at, widened(entry["experiment"])), widened(entry["arm"]))
    at = put(data, put(data, at, widened(entry["group"])), entry["time_ms"])
    at = put(data, put(data, at, widened(entry["read_s"])), widened(entry["again_s"]))
    at = put(data, at, widened(np.float32(entry["probability"]).view(np.uint32)))
    data[at] = entry["split"]
    return put(data, at + 1, widened(entry["flags"]) << 1 | has_nodes)


@inlined
def _get_entry(data: Array, at: int, entry: Any) -> tuple[int, int]:
    """All but its experiment. Returns whether it has nodes, and where they start."""
    entry["arm"], at = get(data, at)
    entry["group"], at = get(data, at)
    entry["time_ms"], at = get(data, at)
    entry["read_s"], at = get(data, at)
    entry["again_s"], at = get(data, at)
    bits, at = get(data, at)
    entry["probability"] = np.uint32(bits).view(np.float32)
    entry["split"] = data[at]
    bits, at = get(data, at + 1)
    entry["flags"] = bits >> 1
    return bits & 1, at


@inlined
def _put_node(data: Array, at: int, node: Any, more: bool) -> int:
    at = put(data, put(data, at, widened(node["metric"])), widened(node["arm"]))
    at = put(data, put(data, at, node["time_ms"]), widened(node["read_s"]))
    data[at] = node["kind"] << 1 | more
    return put(data, at + 1, node["source"]) if node["kind"] & (LINKED | SPARE) else at + 1


@inlined
def _get_node(data: Array, at: int, node: Any) -> tuple[int, int]:
    node["metric"], at = get(data, at)
    node["arm"], at = get(data, at)
    node["time_ms"], at = get(data, at)
    node["read_s"], at = get(data, at)
    node["kind"], more = data[at] >> 1, widened(data[at]) & 1
    node["source"], at = get(data, at + 1) if node["kind"] & (LINKED | SPARE) else (0, at + 1)
    return more, at


@inlined
def _put_version(records: Records, at: int, version: Any) -> int:
    records.words[at], at = np.int64(version["row"]), at + 8
    for field in (version["changed_ms"], version["log"], version["position"], version["step"]):
        at = put(records.data, at, field)
    return put(records.data, at, version["offset"])


@inlined
def _get_version(records: Records, at: int, version: Any) -> int:
    version["row"] = np.uint64(records.words[at])
    version["changed_ms"], at = get(records.data, at + 8)
    version["log"], at = get(records.data, at)
    version["position"], at = get(records.data, at)
    version["step"], at = get(records.data, at)
    version["offset"], at = get(records.data, at)
    return at


@inlined
def put(data: Array, at: int, number: int) -> int:
    """Seven bits to a byte, lowest first, as in Protobuf. Returns where it ends."""
    while number >> 7 != 0:
        data[np.uint64(at)], at = number & 127 | 128, at + 1
        number = number >> 7 & (1 << 57) - 1
    data[np.uint64(at)] = number
    return at + 1


@inlined
def get(data: Array, at: int) -> tuple[int, int]:
    number = shift = 0
    while True:
        byte, at = widened(data[np.uint64(at)]), at + 1
        number, shift = number | (byte & 127) << shift, shift + 7
        if byte < 128:
            return number, at
