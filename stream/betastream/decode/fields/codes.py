"""Numbers the names in a stream of blocks."""

import struct
from contextlib import suppress
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from betastream.decode.fields.typing import are_spellings
from betastream.model import limits
from betastream.model.facts import ABSENT

NOT_A_NAME = -1

_SLOT_BITS = 20
_GOLDEN = np.uint64(0x9E37_79B9_7F4A_7C15)  # Knuth's multiplicative hash
_KINDS = {"arm": 1, "metric": 2, "group": 3}

Pairs = NDArray[np.uint64]


class Codes:
    """Gives each name its place in `names`, which only ever grows.

    It also caches which (experiment, name) pairs are admitted, one pair a slot, so that only rows
    with a new pair have to be looked at one by one.
    """

    def __init__(self) -> None:
        self.names = [""]
        self._codes: dict[str | int | None, int] = {None: ABSENT, "": NOT_A_NAME}
        self._has_integers = False
        self._admitted = np.zeros(1 << _SLOT_BITS, np.uint64)

    def code(self, name: str) -> int:
        if name not in self._codes:
            self._codes[name] = len(self.names)
            self.names.append(name)
        return self._codes[name]

    def of(self, column: list[Any]) -> NDArray[np.int32]:
        if not self._has_integers:
            with suppress(KeyError, TypeError):
                return self._look_up(column)
        if not are_spellings(column):
            # As keys, true and 1.0 would both find the name 1.
            column = [v if type(v) is str or type(v) is int or v is None else "" for v in column]
        try:
            return self._look_up(column)
        except KeyError:
            return self._look_up(self._learn(column))

    def _look_up(self, column: list[Any]) -> NDArray[np.int32]:
        codes = itemgetter(*column, None)(self._codes)  # with one key alone, it would give no tuple
        return np.frombuffer(struct.Struct(f"{len(codes)}i").pack(*codes), np.int32, len(column))

    def _learn(self, column: list[Any]) -> list[Any]:
        """Give codes to the new names. Returns the column with "" in place of those too long."""
        too_long = set()
        for name in [name for name in dict.fromkeys(column) if name not in self._codes]:
            if len(str(name)) > limits.NAME_CHARACTERS:
                too_long.add(name)
            else:
                self._codes[name] = self.code(str(name))
                self._has_integers |= isinstance(name, int)
        return ["" if name in too_long else name for name in column] if too_long else column

    def pairs(self, experiments: NDArray[np.int32], kind: str, names: NDArray[np.int32]) -> Pairs:
        """A key for each row, for `unconfirmed` and `confirm`. Distinct pairs have distinct keys."""
        keys = np.empty((len(names), 2), np.int32)
        keys[:, 0], keys[:, 1] = names * 4 + _KINDS[kind], experiments
        return keys.view(np.uint64)[:, 0] * _GOLDEN

    def unconfirmed(self, pairs: Pairs) -> NDArray[np.bool_]:
        unconfirmed: NDArray[np.bool_] = self._admitted.take(_slots(pairs)) != pairs
        return unconfirmed

    def confirm(self, pairs: Pairs) -> None:
        self._admitted[_slots(pairs)] = pairs


def _slots(pairs: Pairs) -> NDArray[np.int64]:
    return (pairs >> (64 - _SLOT_BITS)).view(np.int64)
