"""When the units in some files enrolled, which is the time that `send` gives their undated outcomes."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from betastream.model.facts import TIMELESS, WITHDRAWN, Block
from betastream.replay.batch import unit_keys

_Pairs = NDArray[np.uint64]
"""A row of keys, and a row of their values."""


class Enrolments:
    """Add everything before the first `date`."""

    def __init__(self) -> None:
        self._assignments: list[_Pairs] = []
        self._links: list[_Pairs] = []

    def add_assignments(self, block: Block) -> None:
        pairs = np.stack([unit_keys(block), block.facts["time_ms"].view(np.uint64)])
        self._assignments.append(pairs[:, block.facts["kind"] & WITHDRAWN == 0])

    def add_links(self, block: Block) -> None:
        self._links.append(
            np.stack([block.facts["unit_low"], block.facts["version"]["source"].view(np.uint64)])
        )

    def date(self, block: Block) -> None:
        """In place: by the enrolment of the outcome's own unit, or else by the first of a linked id."""
        times_ms, units, keys = block.facts["time_ms"], block.facts["unit_low"], unit_keys(block)
        assignments, links = self._sorted
        undated = np.flatnonzero(times_ms == TIMELESS)
        linked, others = _matches(links, units[undated])
        linked = undated[linked]
        for rows, tried in ((undated, keys[undated]), (linked, keys[linked] ^ units[linked] ^ others)):
            found, found_ms = _matches(assignments, tried)
            first_ms = np.full(len(times_ms), -TIMELESS)
            np.minimum.at(first_ms, rows[found], found_ms.view(np.int64))
            np.copyto(times_ms, first_ms, where=(times_ms == TIMELESS) & (first_ms != -TIMELESS))

    @cached_property
    def _sorted(self) -> list[_Pairs]:
        joined = (
            np.hstack([np.zeros((2, 0), np.uint64), *each]) for each in (self._assignments, self._links)
        )
        return [pairs.take(pairs[0].argsort(), 1) for pairs in joined]


def _matches(pairs: _Pairs, keys: NDArray[np.uint64]) -> tuple[NDArray[np.intp], NDArray[np.uint64]]:
    """For each pair that has one of the keys: that key's place, and the pair's value."""
    starts = pairs[0].searchsorted(keys)
    counts = pairs[0].searchsorted(keys, "right") - starts
    places = np.repeat(np.arange(len(keys)), counts)
    return places, pairs[1][np.arange(len(places)) + (starts - counts.cumsum() + counts)[places]]
