"""Some units in memory: those that a shard has at hand, or a few that were read from its files."""

from typing import NamedTuple

import numpy as np

from betastream.join.rows import RowTable
from betastream.join.store.index import reindex
from betastream.join.store.layout import (
    ENTRIES,
    ENTRY,
    MATCHED,
    NEVER,
    NODE,
    NODES,
    PAGE,
    Array,
    Store,
    blank,
    with_room,
)
from betastream.join.store.names import NameTable
from betastream.model.facts import ABSENT, LINKED
from betastream.runtime.jit import kernel, widened

_MAX_LOAD = 0.75


class Unmatched(NamedTuple):
    """Outcomes that match no enrolment."""

    outcomes: int
    first_read_s: int
    """Of those, and of the links, passed outcomes and rows' voids that no enrolment keeps."""


class Units:
    def __init__(self) -> None:
        self.rows = RowTable.empty()
        self._sizes = np.ones(2, np.int64)
        self._entries, self._nodes = blank(PAGE, ENTRY), blank(PAGE, NODE)
        self.slots, self._due_ms = blank(4 * PAGE, np.uint32), np.full(2, NEVER)

    @property
    def entries(self) -> Array:
        return self._entries[: self._sizes[ENTRIES]]

    @property
    def nodes(self) -> Array:
        return self._nodes[: self._sizes[NODES]]

    @property
    def size_bytes(self) -> int:
        return self.entries.nbytes + self.nodes.nbytes + self.slots.nbytes + self.rows.size_bytes

    def store(self, names: NameTable, rules: Array, stretches: Array, spans: Array) -> Store:
        """What kernels take. It is good until any of its parts grows."""
        own = self._sizes, self._entries, self.slots, self._due_ms, self._nodes
        return Store(*own, names.rows, names.text, rules, stretches, spans)

    def unmatched(self, first_node: int = 1) -> Unmatched:
        return Unmatched(*_unmatched(self.entries, self.nodes[first_node:]))

    def make_room(self, facts: int, versions: int) -> None:
        entries, nodes = len(self.entries), len(self.nodes)
        if entries + facts > _MAX_LOAD * len(self.slots):
            self.slots = blank(1 << int((entries + facts) / _MAX_LOAD).bit_length(), np.uint32)
            if entries > 1:
                reindex(self.slots, self._entries, entries)
        self._entries = with_room(self._entries, entries, entries + facts)
        self._nodes = with_room(self._nodes, nodes, nodes + facts)
        self._due_ms = with_room(self._due_ms, len(self._due_ms), (entries + facts) // PAGE + 1)
        if versions:
            self.rows = self.rows.with_room(versions)


@kernel
def _unmatched(entries: Array, nodes: Array) -> tuple[int, int]:
    count, first_read_s = 0, NEVER
    for node in nodes:
        if node["entry"] != 0 and not entries[node["entry"]]["flags"] & MATCHED:
            count += node["metric"] != ABSENT and not node["kind"] & LINKED
            first_read_s = min(first_read_s, widened(node["read_s"]))
    return count, first_read_s
