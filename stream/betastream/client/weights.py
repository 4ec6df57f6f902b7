"""The weights that an allocator draws from: the newest snapshot's, or else the caller's fallback."""

import threading
from collections.abc import Mapping
from typing import Any, NamedTuple

from betastream.client.draw import Lottery
from betastream.client.fallback import Fallback, Snapshot
from betastream.client.names import Name, text
from betastream.errors import BetastreamError
from betastream.model.versions import is_stale

# Names may come from requests, and each one costs a poll.
MAX_WANTED = 1_000


class _Taken(NamedTuple):
    founded: int | None
    version: int
    declared: bool


class Weights:
    def __init__(self, fallback: Mapping[Any, Mapping[Any, float]]) -> None:
        self.lotteries: dict[str, Lottery] = {}
        """Request threads read this with no lock, so a lottery is replaced and never changed."""
        self.changed = threading.Condition()
        self._fallbacks: dict[str, Fallback] = {}
        self._taken: dict[str, _Taken] = {}
        for experiment, weights in fallback.items():
            try:
                own = self._fallbacks[text(experiment)] = Fallback(weights)
            except (ValueError, TypeError, AttributeError, OverflowError) as error:
                raise BetastreamError(
                    f"the fallback of {experiment!r} must map arms to weights of 0 or more, not all 0: "
                    f"{error}"
                ) from None
            self._draw_from(text(experiment), own.shares)
        self.wanted = set(self._fallbacks)
        """The experiments to ask the HTTP API for."""

    def want(self, experiment: str) -> None:
        if len(self.wanted) < MAX_WANTED + len(self._fallbacks):
            self.wanted.add(experiment)

    def take(self, snapshot: Snapshot) -> None:
        """Raises ValueError, and changes nothing, if its weights are impossible."""
        experiment, declared = snapshot.experiment, snapshot.allocation.declared
        if declared:
            weights = {row.arm: row.weight for row in snapshot.arms}
        else:
            fallback = self._fallbacks.get(experiment)
            weights = fallback.steered_by(snapshot) if fallback else {}
        with self.changed:
            if is_stale(snapshot, self._taken.get(experiment, snapshot)):
                return
            if any(weights.values()):
                self._draw_from(experiment, weights)
            elif not declared:
                self.lotteries.pop(experiment, None)
            self._taken[experiment] = _Taken(snapshot.founded, snapshot.version, declared)
            self.changed.notify_all()

    def typed(self, experiment: Name, arm: str) -> Any:
        fallback = self._fallbacks.get(experiment if type(experiment) is str else text(experiment))
        return fallback.typed(arm) if fallback else arm

    def why_none(self, experiment: str) -> str:
        """Why the experiment has no lottery."""
        if experiment in self._fallbacks:
            return f"every arm that the fallback of {experiment!r} would serve is harmful"
        if (taken := self._taken.get(experiment)) and not taken.declared:
            return f"{experiment!r} has neither declared arms nor a fallback"
        return f"{experiment!r} has neither a snapshot nor a fallback"

    def wait_for(self, experiment: str, timeout_s: float) -> bool:
        self.want(experiment)
        with self.changed:
            return self.changed.wait_for(lambda: experiment in self._taken, timeout_s)

    def _draw_from(self, experiment: str, weights: Mapping[str, float]) -> None:
        fallback = self._fallbacks.get(experiment)
        self.lotteries[experiment] = Lottery(experiment, weights, fallback.typed if fallback else str)
