"""Numbers the names in a stream of blocks."""

import struct
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from betastream import limits
from betastream.events.facts import ABSENT

NOT_A_NAME = -1

_SLOTS = 1_048_573  # a prime, so that pairs of small codes spread evenly
_KINDS = {"arm": 1, "metric": 2, "group": 3}
_Spellings = list[str | int | None]


class Codes(dict[str | int | None, int]):
    """Maps a name to its place in `names`, which only ever grows.

    It also caches which (experiment, name) pairs are admitted, one pair a slot, so that only rows
    with a new pair have to be looked at one by one.
    """

    def __init__(self) -> None:
        super().__init__({None: ABSENT})
        self.names = [""]
        self._admitted = np.zeros(_SLOTS, np.int64)

    def __missing__(self, name: str | int) -> int:
        text = str(name)
        if not 0 < len(text) <= limits.NAME_CHARACTERS:
            return NOT_A_NAME
        code = self[name] = self.setdefault(text, len(self.names))
        if code == len(self.names):
            self.names.append(text)
        return code

    def of(self, column: list[Any]) -> NDArray[np.int32]:
        try:
            msgspec.convert(column, _Spellings)
        except msgspec.ValidationError:
            # As keys, true and 1.0 would both find the name 1.
            column = [value if value is None or type(value) in (str, int) else "" for value in column]
        return np.frombuffer(struct.pack(f"{len(column)}i", *map(self.__getitem__, column)), np.int32)

    def pairs(self, experiments: NDArray[np.int32], kind: str, names: NDArray[np.int32]) -> NDArray[np.int64]:
        """A key for each row, for `unconfirmed` and `confirm`."""
        return experiments * np.int64(1 << 32) + (names * 4 + _KINDS[kind])

    def unconfirmed(self, pairs: NDArray[np.int64]) -> NDArray[np.bool_]:
        unconfirmed: NDArray[np.bool_] = self._admitted.take(pairs % _SLOTS) != pairs
        return unconfirmed

    def confirm(self, pairs: NDArray[np.int64]) -> None:
        self._admitted[pairs % _SLOTS] = pairs
