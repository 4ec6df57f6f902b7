"""Ids that a program writes when it has none. Everyone who shared one would count as one unit."""

from contextlib import suppress
from itertools import product
from typing import Any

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


_SPELLINGS = [spelling for word in PLACEHOLDERS for spelling in _in_every_case(word)]
_NO_IDS = frozenset(["", *_SPELLINGS])

# Units are hashed anyway, and their hashes clear all but one in 200 with no look at the text.
_SUSPECT = np.zeros(1 << _SLOT_BITS, np.bool_)
_SUSPECT[_slots(hash_units(_SPELLINGS)[:, 1])] = True


def placeholder_rows(units: list[str], unit_low: NDArray[np.uint64]) -> list[int]:
    suspects = _SUSPECT.take(_slots(unit_low)).nonzero()[0].tolist()
    return [row for row in suspects if units[row].lower() in PLACEHOLDERS]


def without_placeholders(ids: list[Any]) -> list[Any]:
    """With None in place of each, and of empty text."""
    with suppress(TypeError):
        if _NO_IDS.isdisjoint(ids):
            return ids
    return [None if type(each) is str and each in _NO_IDS else each for each in ids]
