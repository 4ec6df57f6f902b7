"""Chooses which experiments' detail to refresh, and scans for it in short steps."""

from collections.abc import Iterator

import numpy as np

from betastream.join.breakdown import break_down
from betastream.join.cells import Counters
from betastream.join.layout import NEVER, Array
from betastream.join.shard import Shard
from betastream.tallies import Tally

_STEP_ENTRIES = 50_000
# An experiment makes a few cells a unit, until its periods fill up. These bound one scan's cells.
_SATURATING_UNITS = 1_000
_SCAN_UNITS = 50_000


class Scan:
    """One pass over a shard. Facts may arrive between steps: each unit counts once, as it stood then."""

    def __init__(self, shard: Shard, wanted: Array) -> None:
        self._shard, self._wanted = shard, wanted
        self._counters = Counters()
        self._row = 0
        names = shard.names.used
        names["scanned_in"][wanted] = names["scanned_in"].max() + 1
        names["unscanned"][wanted] = names["periods"][wanted] = 0
        names["rescan_ms"][wanted] = NEVER

    @classmethod
    def of_stalest(cls, shard: Shard) -> "Scan | None":
        """Busy experiments go first, but not for ever."""
        names = shard.names.used
        changes = names["unscanned"] + (names["rescan_ms"] < shard.clock_ms)
        stale = np.flatnonzero(changes)
        if not len(stale):
            return None
        waited = names["scanned_in"].max() + 1 - names["scanned_in"][stale]
        stale = stale[np.argsort(-np.sqrt(changes[stale]) * waited)]
        wanted = np.zeros(len(names), bool)
        wanted[stale[np.minimum(names["units"][stale], _SATURATING_UNITS).cumsum() <= _SCAN_UNITS]] = True
        return cls(shard, wanted)

    def step(self) -> bool:
        """Returns whether the pass is over."""
        shard = self._shard
        end = min(self._row + _STEP_ENTRIES, len(shard.entries))
        self._counters.fill(
            lambda cells, start: break_down(shard.store, cells, self._wanted, shard.clock_ms, start, end),
            self._row,
            end,
            shard.cells_a_step,
        )
        self._row = end
        return end == len(shard.entries)

    def tallies(self) -> Iterator[tuple[str, Tally]]:
        """Takes any steps that are left."""
        while not self.step():
            pass
        return self._shard.tallies(self._counters, self._wanted, detail=True)
