"""The first half of a recount: learns when some experiments' units enrolled, so as to lay their spans."""

from collections.abc import Iterator

import numpy as np

from betastream.join.cells.periods import Sample
from betastream.join.store.layout import ASIDE, Array
from betastream.model.facts import ABSENT

SAMPLE_UNITS = 1 << 15
"""Of an experiment with more, about this many are looked at."""
_MOST_UNITS = 1 << 20


class Survey:
    def __init__(self, names: Array, parts: Iterator[Array]) -> None:
        """It takes on as many of the experiments that await a recount as a bounded sample allows.

        `parts` gives all the shard's entries, some at a time.
        """
        self._one_in = np.maximum(-(-names["held"].astype(np.int64) // SAMPLE_UNITS), 1)
        sizes = names["recount"] * names["held"] // self._one_in
        self.wanted = names["recount"] & (sizes.cumsum() - sizes < _MOST_UNITS)
        self._parts, self._codes, self._seconds = parts, list[Array](), list[Array]()
        self.step()

    def step(self) -> bool:
        """Returns whether there was any left."""
        if (entries := next(self._parts, None)) is None:
            return False
        codes = entries["experiment"]
        drawn = (entries["unit_low"] * 0x2545F4914F6CDD1D >> 32) % self._one_in[codes] == 0
        takes_part = (entries["arm"] != ABSENT) & (entries["flags"] & ASIDE == 0)
        rows = np.flatnonzero(self.wanted[codes] & takes_part & drawn)
        self._codes.append(codes[rows])
        self._seconds.append(entries["time_ms"][rows] // 1000)
        return True

    @property
    def sample(self) -> Sample:
        return Sample(np.concatenate(self._codes), np.concatenate(self._seconds), self._one_in)
