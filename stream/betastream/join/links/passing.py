"""Works out what a shard must send along its units' links.

Kernels that change a unit leave *news*: row 0 holds how many rows follow, and each of those an entry's row, a
node or 0, and what to announce or 0. `pass_on` turns that into *passes*, each to go along one link.
"""

import numpy as np

from betastream.join.store.index import unnamed_entry
from betastream.join.store.layout import HAS_ENROLLED, HAS_LINKS, IS_SHARED, NEVER, Array, Store
from betastream.join.store.outcomes import first_from, following
from betastream.model.facts import ABSENT, LINKED
from betastream.model.links import ENROLLED, SAME, SHARED
from betastream.runtime.jit import inlined, kernel, widened

PASS = np.dtype([("note", "i8"), ("node", "i8"), ("says", "i8")])
"""The link's SAME note; and an outcome's node, or what to say of the unit."""
VOID = -1
"""In place of a node's outcome, say that its row no longer gives this unit one."""
_LEAST_ID = -(1 << 63)


def no_news(room: int) -> Array:
    news = np.empty((1 + room, 3), np.int64)
    news[0, 0] = 0
    return news


@inlined
def announce(news: Array, row: int, says: int) -> None:
    """To every id that the entry's unit is linked to."""
    _add(news, row, 0, says)


@inlined
def note_link(news: Array, row: int, note: int) -> None:
    _add(news, row, note, SAME)


@inlined
def note_outcome(store: Store, news: Array, node: int) -> None:
    """It is new, or has become a void."""
    row = widened(store.nodes[node]["entry"])
    passes = store.entries[row]["flags"] & (HAS_LINKS | IS_SHARED) == HAS_LINKS
    if passes and not store.nodes[node]["kind"] & LINKED:
        _add(news, row, node, 0)


@inlined
def _add(news: Array, row: int, node: int, says: int) -> None:
    news[0, 0] += 1
    at = news[0, 0]
    news[at, 0], news[at, 1], news[at, 2] = row, node, says


@inlined
def note_from(nodes: Array, root: int, says: int, other_high: int) -> int:
    """The first note of this kind about an id from `other_high` on, or 0."""
    at = first_from(nodes, root, ABSENT, says, other_high)
    return at if at != 0 and nodes[at]["metric"] == ABSENT and nodes[at]["kind"] == says else 0


@inlined
def first_note(nodes: Array, root: int, says: int) -> int:
    return note_from(nodes, root, widened(says), _LEAST_ID)


@inlined
def next_note(nodes: Array, root: int, after: int) -> int:
    return note_from(nodes, root, widened(nodes[after]["kind"]), nodes[after]["time_ms"] + 1)


@kernel
def pass_on(store: Store, news: Array, passes: Array) -> int:
    """Returns how many passes there are, even if `passes` has no room for them."""
    nodes, count = store.nodes, 0
    for item in news[1 : 1 + news[0, 0]]:
        row, node, says = item[0], item[1], item[2]
        if says == SAME:
            if nodes[node]["entry"] != 0:
                count = _greet(store, row, node, passes, count)
            continue
        if node != 0 and nodes[node]["entry"] != row:
            says = VOID
        unnamed = row if store.entries[row]["experiment"] == ABSENT else unnamed_entry(store, row)
        root = widened(store.entries[unnamed]["outcomes"])
        note = first_note(nodes, root, SAME)
        while note != 0:
            count, note = _put(passes, count, note, node, says), next_note(nodes, root, note)
    return count


@inlined
def _greet(store: Store, row: int, note: int, passes: Array, count: int) -> int:
    """All that goes along a new link."""
    nodes, flags, at = store.nodes, store.entries[row]["flags"], row
    if flags & HAS_ENROLLED:
        count = _put(passes, count, note, 0, ENROLLED)
    if flags & IS_SHARED:
        return _put(passes, count, note, 0, SHARED)
    while True:
        root = widened(store.entries[at]["outcomes"])
        node = first_from(nodes, root, ABSENT + 1, 0, -NEVER)
        while node != 0:
            if not nodes[node]["kind"] & LINKED:
                count = _put(passes, count, note, node, 0)
            node = following(nodes, store.names, store.text, root, node)
        at = widened(store.entries[at]["sibling"])
        if at == row:
            return count


@inlined
def _put(passes: Array, count: int, note: int, node: int, says: int) -> int:
    if count < len(passes):
        passes[count]["note"], passes[count]["node"], passes[count]["says"] = note, node, says
    return count + 1
