"""Keeps only the outcomes of the latest version of each row of a table.

A row has a chain of records, each of which owns a node for good. A newer version turns the nodes into voids,
which have no metric and count nowhere, and its outcomes then take their places. So updates take no memory,
and a void that is left over keeps an older version from counting if it comes again.
"""

from typing import Any, NamedTuple

import numpy as np

from betastream.join.cells.table import Cells
from betastream.join.hearing import fill, hear, prepare, unhear
from betastream.join.links.erasing import blank_void, note_erasure
from betastream.join.links.passing import note_outcome
from betastream.join.store.index import entry_for
from betastream.join.store.layout import (
    FORGOTTEN,
    IGNORED,
    NODES,
    OF_ROW,
    REPEATED,
    STORED,
    WIPED,
    Array,
    Store,
    blank,
    with_room,
)
from betastream.model.facts import ABSENT, OUTCOME, VERSION
from betastream.runtime.jit import inlined, kernel, subroutine, widened

NO_ROOM = -1
_RECORD = np.dtype([("node", "i4"), ("next", "i4")])


class RowTable(NamedTuple):
    size: Array
    records: Array
    versions: Array
    """Beside each record, the latest version of its row."""
    slots: Array
    """The first record of each row, by open addressing."""

    @classmethod
    def empty(cls) -> RowTable:
        return cls(np.ones(1, np.int64), blank(1, _RECORD), blank(1, VERSION), blank(2, np.int32))

    @property
    def nodes(self) -> Array:
        """That of each record. They are in order."""
        return self.records["node"][: self.size[0]]

    @property
    def size_bytes(self) -> int:
        return int(self.size[0]) * (_RECORD.itemsize + VERSION.itemsize) + self.slots.nbytes

    def versions_of(self, nodes: Array) -> Array:
        """Each node must be a row's."""
        return self.versions.take(self.nodes.searchsorted(nodes))

    def with_room(self, facts: int) -> RowTable:
        size, slots = int(self.size[0]), self.slots
        if 2 * (size + facts) > len(slots):
            slots = blank(2 << (size + facts).bit_length(), np.int32)
            _refile(slots, self.versions, size)
        records, versions = (with_room(each, size, size + facts) for each in (self.records, self.versions))
        return RowTable(self.size, records, versions, slots)


@kernel
def _refile(slots: Array, versions: Array, size: int) -> None:
    for record in range(1, size):
        slot = _slot_of(slots, versions, versions[record]["row"])
        slots[slot] = slots[slot] or record


@inlined
def _slot_of(slots: Array, versions: Array, row: Any) -> Any:
    mask = len(slots) - 1
    slot = np.int64(row) & mask
    while slots[slot] != 0 and versions[slots[slot]]["row"] != row:
        slot = (slot + 1) & mask
    return slot


@subroutine
def add_version(
    store: Store,
    rows: RowTable,
    cells: Cells,
    fact: Any,
    version: Any,
    codes: Array,
    clock_ms: int,
    owed: Array,
    news: Array,
) -> int:
    """Returns the fact's fate, or NO_ROOM. It must then be given again, and goes on where it stopped."""
    slot = _slot_of(rows.slots, rows.versions, version["row"])
    first, metric = widened(rows.slots[slot]), codes[fact["label"]]
    is_newer = first != 0 and _order(version) > _order(rows.versions[first])
    if is_newer and not _make_void(store, rows, cells, first, version, fact["read_s"], clock_ms, owed, news):
        return NO_ROOM
    if not fact["kind"] & OUTCOME:
        return STORED if is_newer else IGNORED
    if first != 0 and (metric == ABSENT or _order(version) < _order(rows.versions[first])):
        return STORED if is_newer else REPEATED
    row = entry_for(store, fact, codes[fact["experiment"]])
    is_erased = store.entries[row]["flags"] & WIPED != 0
    if is_erased and metric != ABSENT and (is_newer or first == 0):
        note_erasure(store.names, fact["read_s"])  # it is saved as it came
    if is_erased and first != 0:
        return STORED if is_newer else FORGOTTEN
    if not prepare(store, cells, row, clock_ms, owed):
        return NO_ROOM
    # Several sources may each take an outcome from one version.
    nodes, new = store.nodes, store.sizes[NODES]
    fill(nodes[new], row, fact, codes[fact["arm"]], metric, version["source"])
    nodes[new]["kind"] |= OF_ROW
    if is_erased:
        blank_void(nodes[new])
    void, record = 0, first
    while record != 0:
        node = widened(rows.records[record]["node"])
        if _content(nodes[node]) == _content(nodes[new]):
            return REPEATED
        void = node if nodes[node]["metric"] == ABSENT else void
        record = widened(rows.records[record]["next"])
    if void != 0:
        unhear(store, cells, void, clock_ms)
        nodes[void] = nodes[new]
    else:
        store.sizes[NODES] += 1
        _add_record(rows, slot, version, new)
    _hear(store, cells, void or new, clock_ms)
    note_outcome(store, news, void or new)
    return STORED


@inlined
def _make_void(
    store: Store,
    rows: RowTable,
    cells: Cells,
    first: int,
    version: Any,
    read_s: int,
    clock_ms: int,
    owed: Array,
    news: Array,
) -> bool:
    """Returns whether there was room to finish. Only then does the row take on the new version."""
    record = first
    while record != 0:
        node = widened(rows.records[record]["node"])
        if store.nodes[node]["metric"] != ABSENT:
            if not prepare(store, cells, widened(store.nodes[node]["entry"]), clock_ms, owed):
                return False
            unhear(store, cells, node, clock_ms)
            store.nodes[node]["metric"] = ABSENT
            _hear(store, cells, node, clock_ms)
            note_outcome(store, news, node)
        store.nodes[node]["read_s"] = read_s
        record = widened(rows.records[record]["next"])
    record = first
    while record != 0:
        rows.versions[record] = version
        record = widened(rows.records[record]["next"])
    return True


@inlined
def restore_version(rows: RowTable, version: Any, node: int) -> None:
    """For a node that comes back from disk."""
    _add_record(rows, _slot_of(rows.slots, rows.versions, version["row"]), version, node)


@inlined
def _add_record(rows: RowTable, slot: int, version: Any, node: int) -> None:
    record, first = rows.size[0], rows.slots[slot]
    rows.size[0] += 1
    rows.versions[record], rows.records[record]["node"] = version, node
    if first == 0:
        rows.slots[slot] = record
    else:
        rows.records[record]["next"], rows.records[first]["next"] = rows.records[first]["next"], record


@subroutine
def _hear(store: Store, cells: Cells, node: int, clock_ms: int) -> None:
    hear(store, cells, node, clock_ms)


@inlined
def _order(version: Any) -> tuple[int, ...]:
    return version["changed_ms"], version["log"], version["position"], version["step"], version["offset"]


@inlined
def _content(node: Any) -> tuple[int, ...]:
    return node["entry"], node["metric"], node["arm"], node["kind"], node["time_ms"], node["source"]
