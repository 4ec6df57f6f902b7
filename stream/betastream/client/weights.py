"""The weights that an allocator draws from: the newest snapshot's, or else the caller's fallback."""

import threading
from collections.abc import Mapping
from typing import Literal

import msgspec

from betastream.client.draw import Lottery
from betastream.errors import BetastreamError

# Names may come from requests, and each one costs a poll.
MAX_WANTED = 1_000


class ArmWeight(msgspec.Struct):
    arm: str
    weight: float


class Snapshot(msgspec.Struct):
    """The part that we read. The decoder passes over the rest without building it."""

    experiment: str
    version: int
    arms: list[ArmWeight]
    schema: Literal[1] = 1


class Weights:
    def __init__(self, fallback: Mapping[str, Mapping[str, float]]) -> None:
        self.lotteries: dict[str, Lottery] = {}
        """Request threads read this with no lock, so a lottery is replaced and never changed."""
        self.wanted: set[str] = set(fallback)
        """The experiments to ask the HTTP API for."""
        self.changed = threading.Condition()
        self._fallback_arms = {experiment: set(weights) for experiment, weights in fallback.items()}
        self._versions: dict[str, int] = {}
        for experiment, weights in fallback.items():
            try:
                self.lotteries[experiment] = Lottery(experiment, weights)
            except (ValueError, TypeError, AttributeError):
                raise BetastreamError(
                    f"the fallback of {experiment!r} must map arms to weights of 0 or more, not all 0"
                ) from None

    def want(self, experiment: str) -> None:
        if len(self.wanted) < MAX_WANTED + len(self._fallback_arms):
            self.wanted.add(experiment)

    def take(self, snapshot: Snapshot) -> None:
        """Raises ValueError, and changes nothing, if its weights are impossible."""
        experiment = snapshot.experiment
        weights = {row.arm: row.weight for row in snapshot.arms}
        with self.changed:
            if snapshot.version < self._versions.get(experiment, snapshot.version):
                return
            # Where arms are not declared, the first snapshots know only those that have had a unit.
            # Following them would starve the other arms for good.
            if any(weights.values()) and not set(weights) < self._fallback_arms.get(experiment, set()):
                self.lotteries[experiment] = Lottery(experiment, weights)
            self._versions[experiment] = snapshot.version
            self.changed.notify_all()

    def wait_for(self, experiment: str, timeout_s: float) -> bool:
        self.want(experiment)
        with self.changed:
            return self.changed.wait_for(lambda: experiment in self._versions, timeout_s)
