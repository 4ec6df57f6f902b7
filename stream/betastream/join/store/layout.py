"""How a shard's facts lie in memory. Row 0 of each array is unused, so that 0 can mean no row."""

import mmap
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]

NEVER = 1 << 60
NO_CLOCK = -NEVER

# One for each unit and experiment. Outcomes that name no experiment hang on an entry of their own.
# It holds the assignment that enrols the unit. `enrolling` says which others are kept, as spares.
ENTRY = np.dtype(
    [
        ("unit_high", "i8"),
        ("unit_low", "i8"),
        ("time_ms", "i8"),
        ("experiment", "i4"),
        ("arm", "i4"),  # absent until the unit is enrolled
        ("group", "i4"),
        ("probability", "f4"),
        ("read_s", "u4"),
        ("again_s", "u4"),  # the time of its latest assignment, rounded up, if that is not its first
        ("sibling", "i4"),  # the unit's entries form a ring
        ("outcomes", "i4"),  # the root of their tree
        ("spares", "i4"),  # the first of a chain of nodes
        ("flags", "u2"),  # WITHDRAWN and CONFLICT as in a fact, and those below
        ("split", "u1"),
    ],
    align=True,  # to 64 bytes, one line of the cache
)
MATCHED = 1  # the entry's outcomes match an enrolment, here or at the other end of a link
UNCOUNTED = 2  # the cells lack it for the moment
ASIDE = 4  # `start`, `end` or `ignore` leaves its enrolment out
AT_ODDS = 8  # it counts as a conflict
# These are the same in all of a unit's entries.
LEFT = 1 << 6  # it is withdrawn from every experiment
WIPED = 1 << 7  # it is erased
HAS_LINKS = 1 << 8
HAS_ENROLLED = 1 << 9  # kept only for a unit that has links
PINNED = 1 << 10  # it is linked to an id that is enrolled
IS_SHARED = 1 << 11  # it has too many links
NEAR_SHARED = 1 << 12  # it, or an id that it is linked to, has too many
OF_THE_UNIT = (1 << 13) - LEFT

# An outcome. With no metric it is a row's void, a note about a link, or a spare. One of entry 0 is deleted.
NODE = np.dtype(
    [
        ("time_ms", "i8"),
        ("source", "i8"),  # as in a fact that is LINKED
        ("metric", "i4"),
        ("arm", "i4"),
        ("read_s", "u4"),
        ("entry", "i4"),
        ("left", "i4"),
        ("right", "i4"),
        ("kind", "u1"),  # SUCCESS, CORRECTION, UNSTATED, LINKED and DAY_ALONE as in a fact, and those below
    ]
)
OF_ROW = 8  # a later version of its row may take it back, so it equals no other node
SPARE = 64

# One for each name. All but the first three fields matter only if it is an experiment's.
NAME = np.dtype(
    [
        ("id", "i8"),
        ("text_start", "i8"),
        ("text_end", "i8"),
        ("horizon_ms", "i8"),  # assignments dated before this are dropped
        ("again_ms", "i8"),  # its latest assignment that was not a unit's first, or 0
        ("first_ms", "i8"),  # its earliest assignment, or NEVER
        ("start_ms", "i8"),
        ("end_ms", "i8"),
        ("erased_s", "i8"),  # of no name: when we read the first erasure whose facts are still stored, or 0
        ("planned_units", "i8"),  # or 0
        ("first_rule", "i4"),  # the rule for undeclared metrics
        ("own_rules", "i4"),  # those that follow it: declared metrics that count differently
        ("first_stretch", "i4"),
        ("stretches", "i4"),  # enrolments in these are set aside
        ("held", "i4"),  # enrolments, those set aside included
        ("units", "i4"),
        ("unreported", "i4"),  # changes since its cells were last taken
        ("first_span", "i4"),
        ("spans", "i4"),
        ("lead", "i4"),  # the metric that may be the primary one
        ("lead_units", "i4"),  # how many have been heard in it
        ("lead_is_open", "?"),  # the definitions do not say which it is
        ("recount", "?"),  # its cells are to be made afresh: after an edit, or if a span has been overfilled
        ("recounting", "?"),  # that has begun
    ],
    align=True,
)
DEFAULT_CODE = 1  # that of the name `default`

# Seconds of enrolment whose units share their cells. An experiment's spans lie together, in order of time.
SPAN = np.dtype([("start_s", "i8"), ("shift", "i8"), ("units", "i8"), ("most", "i8")])

RULE = np.dtype(
    [
        ("window_ms", "i8"),
        ("metric", "i4"),
        ("first_stretch", "i4"),
        ("stretches", "i4"),  # outcomes dated in these are left out
        ("conversions", "?"),
        ("waits", "?"),
        ("by_assigned", "?"),
    ],
    align=True,
)
# Those of one rule or experiment lie together, in order of time, and do not touch.
STRETCH = np.dtype([("from_ms", "i8"), ("to_ms", "i8")])

# Entries are checked for closing windows a page at a time.
PAGE = 64

# What became of a fact. One that is no event, and changes no count, is ignored.
STORED, REPEATED, FORGOTTEN, IGNORED, UNDECIDED = range(5)

# Indexes of `Store.sizes`.
ENTRIES, NODES = 0, 1


class Store(NamedTuple):
    sizes: Array
    entries: Array
    slots: Array
    due_ms: Array
    """For each page, the earliest deadline of a window that may still be open."""
    nodes: Array
    names: Array
    text: Array
    rules: Array
    stretches: Array
    spans: Array


def blank(count: int, dtype: DTypeLike) -> Array:
    """Zeros that take no memory until written, and give it all back when dropped, which malloc may not."""
    size = count * np.dtype(dtype).itemsize
    memory = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    if size >= 2 << 20 and hasattr(mmap, "MADV_HUGEPAGE"):
        memory.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(memory, dtype)


def with_room(array: Array, used: int, needed: int) -> Array:
    """The array itself if it holds `needed` rows, else a larger one with its first `used`."""
    if needed <= len(array):
        return array
    # Room that is not yet used costs nothing, and a copy costs fresh pages.
    ample = 16 * len(array) if array.nbytes < 512 << 10 else max(2 * len(array), (64 << 20) // array.itemsize)
    larger = blank(max(needed, ample), array.dtype)
    larger[:used].view(np.uint8)[:] = array[:used].view(np.uint8)
    return larger
