"""What a unit gets, given `serve`, `traffic`, the arms' statuses and the arm that it had before."""

from collections.abc import Callable, Mapping
from typing import Any

from xxhash import xxh64_intdigest

from betastream.client.draw import Assignment, Choice, Lottery, Unenrolled
from betastream.client.fallback import Snapshot


class Offer:
    """One snapshot's allocation, ready to choose from. Its answers never change, so threads may share it.

    `weights` stand in for the snapshot's own. Raises ValueError if they are impossible.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        weights: Mapping[str, float] | None = None,
        typed: Callable[[str], Any] = str,
    ) -> None:
        experiment, allocation = snapshot.experiment, snapshot.allocation
        if weights is None:
            weights = {row.arm: row.weight for row in snapshot.arms}
        if allocation.serve is not None:
            weights = dict.fromkeys(weights, 0.0) | {allocation.serve: 1.0}
        self._lottery = Lottery(experiment, weights, typed) if any(weights.values()) else None
        self.weights = self._lottery.weights if self._lottery else {}
        self._typed, self._barred = typed, snapshot.barred
        self._arms, self._is_declared = set(weights), allocation.declared
        self._kept: dict[str, Choice] = {}
        self._served = self.unlogged(allocation.serve)
        self._outside = self.unlogged(allocation.control) if allocation.traffic < 1 else None
        self._inside_below = int(allocation.traffic * 2**64)
        # No arm has an empty name, so who takes part has no bearing on which arm they draw.
        self.seed = xxh64_intdigest(f"{experiment}\0".encode())

    def choose(self, unit: bytes, earlier: str | None = None) -> Choice | None:
        """A pure function of its arguments. None where no arm has any weight."""
        if self._served is not None:
            return self._served
        kept = None if earlier is None else self._kept.get(earlier) or self.keep(earlier)
        if self._outside is not None and xxh64_intdigest(unit, self.seed) >= self._inside_below:
            # A unit that enrolled before `traffic` was lowered is still counted in its arm, so it keeps it.
            return self.unlogged(kept.arm) if kept else self._outside
        return kept if kept or self._lottery is None else self._lottery.draw(unit)

    def keep(self, arm: str) -> Choice | None:
        """A returning unit's choice of its own arm. None if it has to leave that."""
        if (kept := self._kept.get(arm)) is not None:
            return kept
        if arm in self._barred or (self._is_declared and arm not in self._arms):
            return None
        kept = Choice(arm, None, None, True, Assignment(self._typed(arm), None))
        if arm in self._arms:  # others come from callers, and have no bound
            self._kept[arm] = kept
        return kept

    def unlogged(self, arm: str | None) -> Choice | None:
        return None if arm is None else Choice(arm, None, None, False, Unenrolled(self._typed(arm), None))
