"""The facts that link two ids of one person.

Each end of a link is stored with its own unit, as a set of notes about the other id. A note is a LINKED
outcome with no metric, whose `time_ms` is the other id's `unit_high` and whose `source` is its `unit_low`. An
outcome that was passed along a link has the `unit_high` of the id that it came from as its `source`.
"""

import numpy as np
from numpy.typing import NDArray

from betastream.model.facts import FACT, LINKED, OUTCOME, VERSION, Facts, with_versions

MOST_LINKS = 100
"""An id with more is shared, as a shop's till is, and passes nothing along them."""

# What a note says of the other id, as its `kind` beside OUTCOME. All but the first come from that id's shard.
SAME = LINKED
ENROLLED = LINKED | 1  # so the link is to be kept
SHARED = LINKED | 2  # it has too many links, and what it has passed is void for good
GONE = LINKED | 3  # it is erased, and with it the link and what it has passed
LAPSED = LINKED | 4  # its enrolments are forgotten, which takes back ENROLLED


def notes(
    units: NDArray[np.integer], others: NDArray[np.integer], says: NDArray[np.integer] | int, read_s: int
) -> Facts:
    """One for each unit, about the other id beside it. Both are rows of (`unit_high`, `unit_low`)."""
    facts, versions = np.zeros(len(units), FACT), np.zeros(len(units), VERSION)
    facts["unit_high"], facts["unit_low"] = units.T
    facts["time_ms"], versions["source"] = others.T
    facts["kind"], facts["read_s"] = OUTCOME | says, read_s
    return with_versions(facts, versions)


def link_facts(units: NDArray[np.uint64], others: NDArray[np.uint64], read_s: int) -> Facts:
    """Both ends of each link: first all those of `units`. No id may be linked to itself."""
    return notes(np.concatenate([units, others]), np.concatenate([others, units]), SAME, read_s)
