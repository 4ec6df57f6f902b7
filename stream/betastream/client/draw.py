"""Which arm a unit gets: weighted rendezvous hashing.

Each arm draws an exponential time from a hash of experiment, arm and unit, at a rate equal to its weight,
and the earliest wins. A unit therefore only ever moves to an arm whose weight grew by a larger factor than
its own. docs/client.md states the hash and the split for other languages.
"""

from collections.abc import Callable, Mapping
from math import floor, fsum, inf, log, log1p, nextafter
from typing import Any, NamedTuple

from xxhash import xxh64_intdigest

# One step below 2**-64, so that the largest hashes do not round up to 1.
_TO_UNIFORM = nextafter(2.0**-64, 0)


class Assignment(NamedTuple):
    arm: Any
    """Of the type that the fallback uses, or else text. None only where there is nothing to draw from."""
    probability: float | None
    """The chance that the arm had. None if it was not drawn."""

    @property
    def enrolled(self) -> bool:
        """False under `serve` and outside `traffic`. Such an arm must not come back as `earlier`."""
        return self.arm is not None


class Unenrolled(Assignment):
    __slots__ = ()

    @property
    def enrolled(self) -> bool:
        return False


class Choice(NamedTuple):
    arm: str
    probability: float | None
    split: str | None
    enrolled: bool
    """Whether to log it."""
    assignment: Assignment
    """What the Python allocator returns, made ahead of time."""


def shares_of(weights: Mapping[str, float]) -> dict[str, float]:
    if not all(0 <= weight < inf for weight in weights.values()) or not any(weights.values()):
        raise ValueError("weights must be finite and not negative, and one must be above 0")
    total = fsum(weights.values())
    return {arm: weight / total for arm, weight in weights.items()}


def split_of(shares: Mapping[str, float]) -> str:
    """A label for the band that each arm's share lies in. A band spans a factor of 3.

    One starts just under 0.4 of an equal share, so that the default floor of many arms, where most of them
    rest, lies in it together with the equal share. Past ten arms the bands from there up widen: some arm
    would otherwise always be crossing an edge. Those below stay narrow, as rare draws mislead the most.
    """
    served = {arm: share for arm, share in shares.items() if share > 0}
    label = 0
    for arm, share in served.items():
        height = 2.55 * len(served) * share
        band = floor(log(height) / log(3 if height < 1 else max(3, 0.3 * len(served))))
        label ^= xxh64_intdigest(f"{arm}\0{band}".encode())
    return f"{label:016x}"[:8]


class Lottery:
    """An experiment's weights, ready to draw from. They need not sum to 1."""

    def __init__(
        self, experiment: str, weights: Mapping[str, float], typed: Callable[[str], Any] = str
    ) -> None:
        shares = shares_of(weights)
        split = split_of(shares)
        self.weights = {typed(arm): share for arm, share in shares.items()}
        # The heaviest first, so that most of the others lose without a logarithm.
        self._entrants = [
            (
                xxh64_intdigest(f"{experiment}\0{arm}".encode()),
                share,
                Choice(arm, share, split, True, Assignment(typed(arm), share)),
            )
            for arm, share in sorted(shares.items(), key=lambda item: (-item[1], item[0]))
            if share > 0
        ]

    def draw(self, unit: bytes) -> Choice:
        earliest = inf
        for seed, weight, choice in self._entrants:
            uniform = xxh64_intdigest(unit, seed) * _TO_UNIFORM
            # -log(1 - u) is never below u.
            if uniform < earliest * weight and (time := -log1p(-uniform) / weight) < earliest:
                earliest = time
                winner = choice
        return winner
