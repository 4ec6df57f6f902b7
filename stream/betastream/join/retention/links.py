"""Which links a sweep keeps, and what it tells the other ends of those whose enrolments it forgets."""

import numpy as np

from betastream.join.links.sending import told
from betastream.join.store.layout import HAS_LINKS, OF_ROW, Array
from betastream.join.units import Units
from betastream.model.facts import ABSENT, LINKED, Block
from betastream.model.links import ENROLLED, LAPSED, SAME


def are_notes(nodes: Array) -> Array:
    return np.asarray((nodes["metric"] == ABSENT) & (nodes["kind"] & (LINKED | OF_ROW) == LINKED))


def _enrolled(units: Units, chosen: Array) -> Array:
    """The `unit_low` of each of the chosen entries that is enrolled."""
    return np.asarray(units.entries["unit_low"][chosen & (units.entries["arm"] != ABSENT)])


def kept_by_links(units: Units, linked: Array, forgotten: Array) -> Array:
    """For these nodes, whether an id at either end of their link stays enrolled."""
    own = units.entries["unit_low"][linked["entry"]]
    is_note = are_notes(linked)
    pairs = own * 3 + np.where(is_note, linked["time_ms"], linked["source"])
    pinned = pairs[is_note & (linked["kind"] == ENROLLED)]
    return np.asarray(np.isin(own, _enrolled(units, ~forgotten)) | np.isin(pairs, pinned))


def lapses(units: Units, forgotten: Array, now_s: int) -> list[Block]:
    """Word to the ids that are linked to a unit whose last enrolment is being forgotten."""
    leaving = _enrolled(units, forgotten & (units.entries["flags"] & HAS_LINKS != 0))
    if not len(leaving):
        return []
    nodes, leaving = units.nodes, np.setdiff1d(leaving, _enrolled(units, ~forgotten))
    links = np.flatnonzero(are_notes(nodes) & (nodes["kind"] == SAME))
    links = links[np.isin(units.entries["unit_low"][nodes["entry"][links]], leaving)]
    return [Block(told(units, links, LAPSED, now_s), [""])] if len(links) else []
