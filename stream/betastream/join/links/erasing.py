"""Deletes facts from memory. The cells must lack the unit meanwhile. A sweep then purges what was stored."""

from typing import Any

from betastream.join.store.layout import NEVER, OF_ROW, WIPED, Array, Store
from betastream.join.store.outcomes import first_from, following, hang, remove
from betastream.model.facts import ABSENT, LINKED
from betastream.runtime.jit import inlined, kernel, subroutine, widened


@inlined
def note_erasure(names: Array, read_s: int) -> None:
    names[ABSENT]["erased_s"] = names[ABSENT]["erased_s"] or max(widened(read_s), 1)


@inlined
def blank_void(node: Any) -> None:
    """A row's node stays for good, to keep its older versions from counting."""
    node["metric"], node["arm"], node["kind"], node["time_ms"], node["source"] = ABSENT, ABSENT, OF_ROW, 0, 0


@subroutine
def delete(store: Store, at: int) -> None:
    node = store.nodes[at]
    entry = store.entries[node["entry"]]
    entry["outcomes"] = remove(store.nodes, store.names, store.text, widened(entry["outcomes"]), at)
    if node["kind"] & OF_ROW:
        blank_void(node)
        hang(store.nodes, store.names, store.text, entry, at)
    else:
        node["entry"], node["metric"] = 0, ABSENT


@subroutine
def delete_passed(store: Store, row: int, source: int) -> bool:
    """All that one id has passed to the entry's unit. Returns whether there was any."""
    nodes, at, found = store.nodes, row, False
    while True:
        entry = store.entries[at]
        node = first_from(nodes, widened(entry["outcomes"]), ABSENT + 1, 0, -NEVER)
        while node != 0:
            after = following(nodes, store.names, store.text, widened(entry["outcomes"]), node)
            if nodes[node]["kind"] & LINKED and nodes[node]["source"] == source:
                delete(store, node)
                found = True
            node = after
        at = widened(entry["sibling"])
        if at == row:
            return found


@kernel
def erase(store: Store, rows: Array, reads_s: Array) -> None:
    """Leave nothing of each row's unit but its hash, and blank voids. One read at 0 was purged already."""
    for i in range(len(rows)):
        at = rows[i]
        if reads_s[i] != 0:
            note_erasure(store.names, reads_s[i])
        while not store.entries[at]["flags"] & WIPED:
            _wipe(store, store.entries[at])
            at = widened(store.entries[at]["sibling"])


@inlined
def _wipe(store: Store, entry: Any) -> None:
    nodes = store.nodes
    voids = 0
    while entry["outcomes"] != 0:
        node = widened(entry["outcomes"])
        entry["outcomes"] = remove(nodes, store.names, store.text, node, node)
        if nodes[node]["kind"] & OF_ROW:
            nodes[node]["left"], voids = voids, node
        else:
            nodes[node]["entry"], nodes[node]["metric"] = 0, ABSENT
    while voids != 0:
        node, voids = voids, widened(nodes[voids]["left"])
        blank_void(nodes[node])
        hang(nodes, store.names, store.text, entry, node)
    while entry["spares"] != 0:
        spare = nodes[entry["spares"]]
        spare["entry"], entry["spares"] = 0, spare["left"]
    store.names[entry["experiment"]]["held"] -= entry["arm"] != ABSENT
    entry["time_ms"], entry["arm"], entry["group"], entry["probability"] = 0, ABSENT, ABSENT, 0
    entry["read_s"], entry["again_s"], entry["split"], entry["flags"] = 0, 0, 0, WIPED
