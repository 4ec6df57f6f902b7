"""An entry's distinct outcomes, as a treap ordered by (metric, kind, time, arm, source).

Every question that the rules ask is then one search, so a bot with a million outcomes is not quadratic
in whatever order they and its assignments arrive. (Seidel and Aragon, "Randomized search trees", 1996.)
"""

from typing import Any

from betastream.join.store.layout import OF_ROW, Array
from betastream.join.store.names import sorts_before
from betastream.runtime.jit import inlined, subroutine, widened

_KINDS = 256  # every value of the byte


@inlined
def first_from(nodes: Array, root: int, metric: int, kind: int, time_ms: int) -> int:
    """The first node at or after this place in the order, or 0."""
    return neighbours(nodes, root, metric, kind, time_ms)[1]


@inlined
def neighbours(nodes: Array, root: int, metric: int, kind: int, time_ms: int) -> tuple[int, int]:
    """The last node before this place in the order, and the first at or after it."""
    before = after = 0
    series = metric * _KINDS + kind
    at = widened(root)
    while at != 0:
        node = nodes[at]
        its_series = node["metric"] * _KINDS + node["kind"]
        if its_series < series or (its_series == series and node["time_ms"] < time_ms):
            before, at = at, node["right"]
        else:
            after, at = at, node["left"]
    return before, after


@subroutine
def search(nodes: Array, names: Array, text: Array, root: int, new: int) -> tuple[int, int]:
    """The node that `new` would follow, or -1 if the tree holds its equal; and the node to hang it under."""
    before, parent, at = 0, 0, widened(root)
    while at != 0:
        order = _compare(nodes, names, text, new, at)
        if order == 0:
            return -1, 0
        if _priority(at) > _priority(new):
            parent = at
        if order > 0:
            before, at = at, nodes[at]["right"]
        else:
            at = nodes[at]["left"]
    return before, parent


@subroutine
def following(nodes: Array, names: Array, text: Array, root: int, node: int) -> int:
    """The next node in the order, or 0."""
    after, at = 0, widened(root)
    while at != 0:
        if _compare(nodes, names, text, node, at) < 0:
            after, at = at, widened(nodes[at]["left"])
        else:
            at = widened(nodes[at]["right"])
    return after


@subroutine
def hang(nodes: Array, names: Array, text: Array, entry: Any, new: int) -> None:
    """Put a node in the entry's tree, which must not hold its equal."""
    root = widened(entry["outcomes"])
    parent = search(nodes, names, text, root, new)[1]
    entry["outcomes"] = insert(nodes, names, text, root, new, parent)


@subroutine
def insert(nodes: Array, names: Array, text: Array, root: int, new: int, parent: int) -> int:
    """Link in a node under the parent that `search` gave, and return the new root."""
    order, at = 0, widened(root)
    if parent != 0:
        order = _compare(nodes, names, text, new, parent)
        at = nodes[parent]["left"] if order < 0 else nodes[parent]["right"]
    # `new` takes the place of `at`, whose subtree splits into the nodes before it and those after.
    last_before = first_after = new
    while at != 0:
        if _compare(nodes, names, text, new, at) > 0:
            _link(nodes, last_before, last_before == new, at)
            last_before, at = at, nodes[at]["right"]
        else:
            _link(nodes, first_after, first_after != new, at)
            first_after, at = at, nodes[at]["left"]
    _link(nodes, last_before, last_before == new, 0)
    _link(nodes, first_after, first_after != new, 0)
    if parent == 0:
        return new
    _link(nodes, parent, order < 0, new)
    return root


@subroutine
def remove(nodes: Array, names: Array, text: Array, root: int, old: int) -> int:
    """Unlink a node that the tree holds, and return the new root."""
    parent, on_the_left, at = 0, False, widened(root)
    while at != old:
        parent, on_the_left = at, _compare(nodes, names, text, old, at) < 0
        at = nodes[at]["left"] if on_the_left else nodes[at]["right"]
    # Its two subtrees are zipped together in its place.
    before, after = widened(nodes[old]["left"]), widened(nodes[old]["right"])
    nodes[old]["left"] = nodes[old]["right"] = 0
    while True:
        at = before if after == 0 or (before != 0 and _priority(before) > _priority(after)) else after
        if parent == 0:
            root = at
        else:
            _link(nodes, parent, on_the_left, at)
        if before == 0 or after == 0:
            return root
        parent, on_the_left = at, at == after
        if on_the_left:
            after = widened(nodes[at]["left"])
        else:
            before = widened(nodes[at]["right"])


@inlined
def _link(nodes: Array, parent: int, on_the_left: bool, child: int) -> None:
    if on_the_left:
        nodes[parent]["left"] = child
    else:
        nodes[parent]["right"] = child


@inlined
def _priority(row: int) -> int:
    mixed = row * 0x2545F4914F6CDD1D
    return (mixed ^ (mixed >> 29)) * 0x5851F42D4C957F2D


@inlined
def _compare(nodes: Array, names: Array, text: Array, one: int, other: int) -> int:
    a, b = nodes[one], nodes[other]
    order: int = (a["metric"] - b["metric"]) * _KINDS + a["kind"] - b["kind"]
    if order == 0 and a["time_ms"] != b["time_ms"]:
        order = -1 if a["time_ms"] < b["time_ms"] else 1
    if order == 0 and a["arm"] != b["arm"]:
        order = -1 if sorts_before(names, text, a["arm"], b["arm"]) else 1
    if order == 0 and a["source"] != b["source"]:
        order = -1 if a["source"] < b["source"] else 1
    return one - other if order == 0 and a["kind"] & OF_ROW else order
