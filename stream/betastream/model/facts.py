"""A fact is an event reduced to what counting needs. Facts travel in blocks."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest, xxh3_128_digest

from betastream.model import limits

# Bits of `kind`. With none set, the fact is an assignment.
SUCCESS = 1
CORRECTION = 2
ERASED = 2  # with WITHDRAWN from no experiment: the unit's facts are to be deleted
UNSTATED = 4  # an outcome that states no time of its own
AGAIN = 4  # in a stored assignment: it says only that the unit was assigned again, up to its time
OUTCOME = 8
WITHDRAWN = 16
LINKED = 16  # with OUTCOME: it was passed along a link, or with no metric is about one. See `links`
CONFLICT = 32  # in a stored assignment: the unit was assigned to another arm too, which was not kept
DAY_ALONE = 32  # with OUTCOME: it is dated by a day alone, and has that day's midnight as its time
ROW = 64  # with OUTCOME, a version of a table's row; alone, only word that the row has this version
UNTRACED = 128  # an earlier version of the row may have named another unit

ABSENT = 0  # the code of no name
NO_PROBABILITY = -1.0
TIMELESS = -(1 << 50)  # the time of an undated outcome in a dated file: within every window
DEFAULT_METRIC = "default"

FACT = np.dtype(
    [
        ("unit_high", "<u8"),
        ("unit_low", "<u8"),
        ("time_ms", "<i8"),
        ("experiment", "<i4"),
        ("arm", "<i4"),
        ("label", "<i4"),  # an assignment's group, or an outcome's metric (absent if a row has no outcome)
        ("probability", "<f4"),
        ("read_s", "<u4"),  # when we read it, which `hold` counts from
        ("kind", "u1"),
        ("split", "u1"),  # see `hash_split`
    ]
)
NAME_FIELDS = ("experiment", "arm", "label")

# What few facts need, so only the blocks that hold such a fact have it. For one of a ROW, which row of a
# table, and what puts its versions in order. For one that is LINKED, the `source`.
_ORDER = ("changed_ms", "log", "position", "step", "offset")
VERSION = np.dtype([("row", "<u8"), *((field, "<i8") for field in (*_ORDER, "source"))])
VERSIONED_FACT = np.dtype([*FACT.descr, ("version", VERSION)])
# As plain bytes, which NumPy copies whole and not field by field.
_HALVES = np.dtype([("fact", f"V{FACT.itemsize}"), ("version", f"V{VERSION.itemsize}")])
NO_VERSIONS = np.zeros(0, VERSION)

Facts = NDArray[Any]


@dataclass(frozen=True)
class Block:
    """Facts whose name fields index `names`. `names[ABSENT]` is empty, and others may be unused.

    The facts are each a FACT, or each a VERSIONED_FACT.
    """

    facts: Facts
    names: list[str]


def are_linked(facts: Facts) -> NDArray[np.bool_]:
    return np.asarray(facts["kind"] & (OUTCOME | LINKED) == OUTCOME | LINKED)


def with_versions(facts: Facts, versions: NDArray[Any]) -> Facts:
    both = np.empty(len(facts), _HALVES)
    both["fact"], both["version"] = facts.view(_HALVES["fact"]), versions.view(_HALVES["version"])
    return both.view(VERSIONED_FACT)


def apart(facts: Facts) -> tuple[Facts, NDArray[Any]]:
    """Plain facts, and a version for each or for none."""
    if facts.itemsize == FACT.itemsize:
        return facts, NO_VERSIONS
    both = facts.view(_HALVES)
    return both["fact"].copy().view(FACT), both["version"].copy().view(VERSION)


def hash_units(units: list[str]) -> NDArray[np.uint64]:
    """One row of (`unit_high`, `unit_low`) for each unit. Stored state depends on this never changing."""
    digests = b"".join(map(xxh3_128_digest, map(str.encode, units)))
    return np.frombuffer(digests, "<u8").reshape(-1, 2)


def hash_split(split: object) -> int:
    """0 for a value that is not a name. Names share 255 places, so that junk cannot make endless cells."""
    is_name = type(split) in (str, int) and 0 < len(str(split)) <= limits.NAME_CHARACTERS
    return 1 + xxh3_64_intdigest(str(split).encode(errors="replace")) % 255 if is_name else 0
