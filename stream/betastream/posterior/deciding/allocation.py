"""Turns each arm's chance of being best into its share of traffic."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from betastream.definitions.model import Allocation, Experiment

DEFAULT_FLOOR = 0.05
_DEFAULT_FLOORS_TOGETHER = 0.4
_NEGLIGIBLE = 1e-12  # smaller chances are rounding error, and count as equal
# An arm is new until it has this many of the rarer outcome, or this part of the best-known arm's units.
_NEW_OUTCOMES = 10
_NEW_PART = 0.2

Chances = Callable[[list[int]], Sequence[float]]
"""Given some arms, each one's chance of being the best of them."""


@dataclass(frozen=True)
class Split:
    """What the settings leave to be shared out. Every method returns weights for all arms, summing to 1."""

    settings: Allocation
    arms: list[str]
    free: list[int]
    """The served arms, less a control with a fixed share."""
    pinned: list[float]

    @classmethod
    def of(cls, experiment: Experiment, arms: list[str], served: list[int]) -> Split:
        free = served
        pinned = [0.0] * len(arms)
        share = experiment.allocation.control_share
        if share is not None and experiment.control in [arms[arm] for arm in free] and len(free) > 1:
            control = arms.index(experiment.control)
            pinned[control] = share
            free = [arm for arm in free if arm != control]
        return cls(experiment.allocation, arms, free, pinned)

    def equal(self) -> list[float]:
        return self._place([self._room() / len(self.free) for _ in self.free])

    def fixed(self) -> list[float]:
        shares = [self.settings.weights.get(self.arms[arm], 0.0) for arm in self.free]
        total = sum(shares) if len(shares) < len(self.settings.weights) else sum(shares) and 1
        return self._place([share / total for share in shares]) if total else self.equal()

    def held(self, weights: dict[str, float]) -> list[float]:
        """The same weights, unless the arms or the settings have changed since."""
        before = [weights.get(arm, 0.0) for arm in self.arms]
        after = self._bounded([max(before[arm], _NEGLIGIBLE) for arm in self.free], set())
        return before if all(abs(x - y) < 1e-9 for x, y in zip(before, after, strict=True)) else after

    def adaptive(self, chances: Chances, new: set[int]) -> list[float]:
        """Arms in `new` get at most an equal share."""
        wanted = _top_two(chances, self.free) if self.settings.policy == "top-two" else chances(self.free)
        return self._bounded([max(chance, _NEGLIGIBLE) ** self.settings.tempering for chance in wanted], new)

    def _room(self) -> float:
        return 1 - sum(self.pinned)

    def _place(self, shares: list[float]) -> list[float]:
        weights = self.pinned.copy()
        for arm, share in zip(self.free, shares, strict=True):
            weights[arm] = share
        return weights

    def _bounded(self, wanted: list[float], new: set[int]) -> list[float]:
        """Undeclared arms can outnumber what the floor allows, or fall short of the cap: those then yield."""
        room, floor = self._room(), self.settings.floor
        even = room / len(self.free)
        floor = min(DEFAULT_FLOOR, _DEFAULT_FLOORS_TOGETHER * even) if floor is None else min(floor, even)
        caps = [even if arm in new else max(self.settings.cap, even) for arm in self.free]
        return self._place(_scale_within(wanted, floor, caps, room))


def new_arms(arms: list[int], units: list[float], successes: list[float]) -> set[int]:
    """Those of `arms` whose chance of being best still comes from their prior, while others' does not."""
    pooled = sum(successes) / max(sum(units), 1)
    enough_units = _NEW_PART * max(units[arm] for arm in arms)

    def rarer_outcomes(n: float, s: float) -> float:
        return max(min(s, n - s), n * min(pooled, 1 - pooled))

    return {
        arm
        for arm in arms
        if units[arm] < enough_units and rarer_outcomes(units[arm], successes[arm]) < _NEW_OUTCOMES
    }


def _top_two(chances: Chances, arms: list[int]) -> list[float]:
    """Half the traffic goes to a draw of the best arm, and half to the best of the others (Russo 2016)."""
    first = list(chances(arms))
    if len(arms) == 1:
        return first
    leader = first.index(max(first))
    if first[leader] < 1 - 1e-6:
        odds = [chance / (1 - chance) for chance in first]
        total = sum(odds)
        return [chance * (1 + total - own) / 2 for chance, own in zip(first, odds, strict=True)]
    # The others' chances are lost in rounding, so compare them afresh.
    shares = [chance / 2 for chance in chances(arms[:leader] + arms[leader + 1 :])]
    shares.insert(leader, 0.5)
    return shares


def _scale_within(wanted: list[float], floor: float, caps: list[float], total: float) -> list[float]:
    """Scale `wanted` by the one factor that makes it sum to `total` once it is clipped to the bounds."""
    shares = [0.0] * len(wanted)
    loose = list(range(len(wanted)))
    while loose:
        scale = total / sum(wanted[arm] for arm in loose)
        for arm in loose:
            shares[arm] = min(max(wanted[arm] * scale, floor), caps[arm])
        surplus = sum(shares[arm] for arm in loose) - total
        # With a surplus the factor must shrink, so arms raised to the floor stay there; and likewise capped.
        stuck = {arm for arm in loose if (shares[arm] - wanted[arm] * scale) * surplus > 0}
        if not stuck:
            break
        total -= sum(shares[arm] for arm in stuck)
        loose = [arm for arm in loose if arm not in stuck]
    return shares
