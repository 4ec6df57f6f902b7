"""Which arm a unit gets: weighted rendezvous hashing.

Each arm draws an exponential time from a hash of experiment, arm and unit, at a rate equal to its weight,
and the earliest wins. A unit therefore only ever moves to an arm whose weight grew by a larger factor than
its own. docs/client.md states the hash for other languages.
"""

from collections.abc import Mapping
from math import fsum, inf, log1p, nextafter
from typing import NamedTuple

from xxhash import xxh64_intdigest

# One step below 2**-64, so that the largest hashes do not round up to 1.
_TO_UNIFORM = nextafter(2.0**-64, 0)


class Assignment(NamedTuple):
    arm: str | None
    """None only where there is nothing to draw from."""
    probability: float | None
    """The chance that the arm had. None if it was not drawn."""


class Lottery:
    """An experiment's weights, ready to draw from. They need not sum to 1."""

    def __init__(self, experiment: str, weights: Mapping[str, float]) -> None:
        if not all(0 <= weight < inf for weight in weights.values()) or not any(weights.values()):
            raise ValueError("weights must be finite and not negative, and one must be above 0")
        total = fsum(weights.values())
        self.weights = {arm: weight / total for arm, weight in weights.items()}
        # The heaviest first, so that most of the others lose without a logarithm.
        self._entrants = [
            (xxh64_intdigest(f"{experiment}\0{arm}".encode()), weight, Assignment(arm, weight))
            for arm, weight in sorted(self.weights.items(), key=lambda item: (-item[1], item[0]))
            if weight > 0
        ]

    def draw(self, unit: bytes) -> Assignment:
        earliest = inf
        for seed, weight, assignment in self._entrants:
            uniform = xxh64_intdigest(unit, seed) * _TO_UNIFORM
            # -log(1 - u) is never below u.
            if uniform < earliest * weight and (time := -log1p(-uniform) / weight) < earliest:
                earliest = time
                winner = assignment
        return winner
