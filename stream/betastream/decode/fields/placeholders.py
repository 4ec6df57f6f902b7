"""Ids that a program writes when it has none. Everyone who shared one would count as one unit."""

from collections.abc import Sequence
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


def _in_every_case(word: str) -> list[str]:
    return list(map("".join, product(*({letter, letter.upper()} for letter in word))))


_SPELLINGS = [spelling for word in PLACEHOLDERS for spelling in _in_every_case(word)]
_NO_IDS = frozenset(["", *_SPELLINGS])

# Ids are hashed anyway, and their hashes clear nearly all with no look at the text.
_SLOT_BITS = 18
_HASHES = np.sort(hash_units(_SPELLINGS)[:, 1])
_SUSPECT = np.zeros(1 << _SLOT_BITS, np.bool_)
_SUSPECT[_HASHES >> 64 - _SLOT_BITS] = True


def placeholder_rows(ids: Sequence[Any], hashes: NDArray[np.uint64]) -> list[int]:
    low = hashes[:, 1]
    rows = _SUSPECT.take((low >> 64 - _SLOT_BITS).view(np.int64)).nonzero()[0]
    rows = rows[_HASHES.take(_HASHES.searchsorted(low[rows]), mode="clip") == low[rows]]
    return [row for row in rows.tolist() if ids[row] in _NO_IDS]


def without_placeholders(ids: Sequence[Any]) -> Sequence[Any]:
    """With None in place of each, and of empty text."""
    with suppress(TypeError):
        if _NO_IDS.isdisjoint(ids):
            return ids
    return [None if type(each) is str and each in _NO_IDS else each for each in ids]
