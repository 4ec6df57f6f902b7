"""Keeps a forgotten unit from counting again if its later assignments are read again.

Its experiment's horizon bars those dated before it. A unit that was also assigned after the horizon leaves a
trace, which bars its assignments up to the latest, until the horizon passes that too.
"""

import numpy as np
from numpy.typing import NDArray

from betastream.join.store.layout import Array
from betastream.model.facts import OUTCOME, WITHDRAWN, Facts


class Traces:
    def __init__(self, packed: bytes) -> None:
        self._keys, self._experiments, self._until_ms = np.frombuffer(packed, "<i8").reshape(3, -1)
        self._latest_ms = self._until_ms.max(initial=0)

    def __len__(self) -> int:
        return len(self._keys)

    def bar(self, facts: Facts, ids: Array) -> NDArray[np.intp]:
        """Which of the facts are barred. `ids` are those of their block's names."""
        rows = np.flatnonzero(
            (facts["time_ms"] <= self._latest_ms) & (facts["kind"] & (OUTCOME | WITHDRAWN) == 0)
        )
        keys = facts["unit_low"][rows].view(np.int64) ^ ids[facts["experiment"][rows]]
        at = np.minimum(self._keys.searchsorted(keys), len(self) - 1)
        return rows.compress((self._keys[at] == keys) & (facts["time_ms"][rows] <= self._until_ms[at]))

    def unpacked(self, ids: Array) -> tuple[Array, Array, Array]:
        """Each one's `unit_low`, its experiment's place in `ids`, and the last time that it bars."""
        order = np.argsort(ids)
        return (
            self._keys ^ self._experiments,
            order[ids[order].searchsorted(self._experiments)],
            self._until_ms,
        )


def pack_traces(units: Array, experiment_ids: Array, until_ms: Array) -> bytes:
    table = np.array([units ^ experiment_ids, experiment_ids, until_ms], "<i8")
    # The search finds the first of a unit's traces, which must be its latest.
    return table[:, np.lexsort((-until_ms, table[0]))].tobytes()
