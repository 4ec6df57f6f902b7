"""Ids that a program writes when it has none. Everyone who shared one would count as one unit."""

from itertools import product

import numpy as np
from numpy.typing import NDArray

from betastream.model.facts import hash_units

PLACEHOLDERS = frozenset(
    [
        *("undefined", "null", "none", "nan", "anonymous", "guest", "[object object]"),
        "00000000-0000-0000-0000-000000000000",
    ]
)

_SLOT_BITS = 20


def _slots(unit_low: NDArray[np.uint64]) -> NDArray[np.int64]:
    return (unit_low >> 64 - _SLOT_BITS).view(np.int64)


def _in_every_case(word: str) -> list[str]:
    return list(map("".join, product(*({letter, letter.upper()} for letter in word))))


# Units are hashed anyway, and their hashes clear all but one in 200 with no look at the text.
_SUSPECT = np.zeros(1 << _SLOT_BITS, np.bool_)
for _word in PLACEHOLDERS:
    _SUSPECT[_slots(hash_units(_in_every_case(_word))[:, 1])] = True


def placeholder_rows(units: list[str], unit_low: NDArray[np.uint64]) -> list[int]:
    suspects = _SUSPECT.take(_slots(unit_low)).nonzero()[0].tolist()
    return [row for row in suspects if units[row].lower() in PLACEHOLDERS]
