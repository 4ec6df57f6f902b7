"""A fact is an event reduced to what counting needs. Facts travel in blocks."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest, xxh3_128_digest

from betastream import limits

# Bits of `kind`. With none set, the fact is an assignment.
SUCCESS = 1
CORRECTION = 2
UNSTATED = 4  # an outcome that states no time of its own
OUTCOME = 8
WITHDRAWN = 16
CONFLICT = 32  # only in stored state: the unit was assigned to another arm too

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
        ("label", "<i4"),  # an assignment's group, or an outcome's metric (never absent)
        ("probability", "<f4"),
        ("read_s", "<u4"),  # when we read it, which `hold` counts from
        ("kind", "u1"),
        ("split", "u1"),  # see `hash_split`
    ]
)
NAME_FIELDS = ("experiment", "arm", "label")

Facts = NDArray[Any]


@dataclass(frozen=True)
class Block:
    """Facts whose name fields index `names`. `names[ABSENT]` is empty, and others may be unused."""

    facts: Facts
    names: list[str]


def hash_units(units: list[str]) -> NDArray[np.uint64]:
    """One row of (`unit_high`, `unit_low`) for each unit. Stored state depends on this never changing."""
    digests = b"".join(map(xxh3_128_digest, map(str.encode, units)))
    return np.frombuffer(digests, "<u8").reshape(-1, 2)


def hash_split(split: object) -> int:
    """0 for a value that is not a name. Names share 255 places, so that junk cannot make endless cells."""
    is_name = type(split) in (str, int) and 0 < len(str(split)) <= limits.NAME_CHARACTERS
    return 1 + xxh3_64_intdigest(str(split).encode(errors="replace")) % 255 if is_name else 0
