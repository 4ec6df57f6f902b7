"""Gathers the shards' censuses into one, a round at a time, and gives an experiment its part of that."""

import numpy as np

from betastream.model.census import CELL, DUE, REJECTED, WITNESSES, Cells, Census, joined

_FEWEST = 20
"""No experiment is assessed again for a sample of fewer, or a wide deployment would do little else."""


class Censuses:
    def __init__(self, shards: int) -> None:
        self._shards, self._round = shards, dict[int, Census]()
        self._cells, self._experiments = np.zeros(0, CELL), np.zeros(0, np.int64)
        self.are_in = False

    def take(self, shard: int, census: Census) -> list[int] | None:
        """If it ends a round that has news, returns the experiments whose checks are worth making again."""
        self._round[shard] = census
        if len(self._round) < self._shards:
            return None
        latest, self._round = [self._round[number] for number in range(self._shards)], {}
        cells = joined([np.frombuffer(each.cells, CELL) for each in latest])
        # Dead letters wait until every shard has counted the good outcomes that were read with them.
        is_ahead = (cells["what"] == REJECTED) & (cells["read_s"] >= min(each.read_to_s for each in latest))
        cells = cells.compress(~is_ahead)
        cells = cells.take(cells["experiment"].argsort(kind="stable"))
        if self.are_in and cells.tobytes() == self._cells.tobytes():
            return None
        self._cells, self._experiments, self.are_in = cells, cells["experiment"].copy(), True
        sizes = cells["count"] ** 2 / cells["squares"].clip(1) * (cells["what"] != DUE)
        sizes[cells["what"] == WITNESSES] = _FEWEST
        ids, places = np.unique(self._experiments, return_inverse=True)
        return list(ids[np.bincount(places, sizes) >= _FEWEST].tolist())

    def of(self, experiment: int) -> Cells:
        """Its own cells, or with 0 those of all experiments."""
        start, end = (self._experiments.searchsorted(experiment, side) for side in ("left", "right"))
        return self._cells[start:end]
