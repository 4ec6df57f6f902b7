"""The weights that an allocator draws from: the newest snapshot's, or else the caller's fallback."""

import threading
from collections.abc import Mapping
from typing import Any, NamedTuple

from betastream.client.fallback import Allocation, Fallback, Snapshot
from betastream.client.names import text
from betastream.client.offer import Offer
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
        self.offers: dict[str, Offer] = {}
        """Request threads read this with no lock, so an offer is replaced and never changed."""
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
            self.offers[text(experiment)] = Offer(_blank(text(experiment)), own.shares, own.typed)
        self.wanted = set(self._fallbacks)
        """The experiments to ask the HTTP API for."""

    def want(self, experiment: str) -> None:
        if len(self.wanted) < MAX_WANTED + len(self._fallbacks):
            self.wanted.add(experiment)

    def take(self, snapshot: Snapshot) -> None:
        """Raises ValueError, and changes nothing, if its weights are impossible."""
        experiment, declared = snapshot.experiment, snapshot.allocation.declared
        fallback = self._fallbacks.get(experiment)
        weights = None if declared else fallback.steered_by(snapshot) if fallback else {}
        offer = Offer(snapshot, weights, fallback.typed if fallback else str)
        with self.changed:
            if is_stale(snapshot, self._taken.get(experiment, snapshot)):
                return
            if offer.weights or not declared:
                self.offers[experiment] = offer
            self._taken[experiment] = _Taken(snapshot.founded, snapshot.version, declared)
            self.changed.notify_all()

    def offer(self, experiment: str) -> Offer:
        """Where nothing is known yet, one that only lets a unit keep its arm."""
        self.want(experiment)
        return self.offers.get(experiment) or Offer(_blank(experiment))

    def why_none(self, experiment: str) -> str:
        """Why the experiment has nothing to draw from."""
        if experiment in self._fallbacks:
            return f"every arm that the fallback of {experiment!r} would serve is harmful"
        if (taken := self._taken.get(experiment)) and not taken.declared:
            return f"{experiment!r} has neither declared arms nor a fallback"
        return f"{experiment!r} has neither a snapshot nor a fallback"

    def wait_for(self, experiment: str, timeout_s: float) -> bool:
        self.want(experiment)
        with self.changed:
            return self.changed.wait_for(lambda: experiment in self._taken, timeout_s)


def _blank(experiment: str) -> Snapshot:
    return Snapshot(experiment, 0, [], Allocation(declared=False))
