"""Thins an experiment's snapshots into the points of the history topic."""

from typing import Any

import msgspec

from betastream.model.digest import compact, freshest_arms
from betastream.model.instants import iso

SCHEMA = 1

SHORTEST_GAP_MS = 1_000
LONGEST_GAP_MS = 300_000
# The gap grows with the time for which an experiment has been changing, as posteriors move ever more slowly.
GAPS_IN_AGE = 60
# It also grows with the number of experiments that are changing, to bound the topic.
POINTS_A_SECOND = 20

_ESTIMATES = ("mean", "interval", "p_best")


class _Pace(msgspec.Struct, gc=False):
    since_ms: int
    next_ms: int


class Thinner:
    """Every point is a snapshot that was really published, and the last before a pause is never lost."""

    def __init__(self) -> None:
        self._paces: dict[str, _Pace] = {}
        self._held: dict[str, bytes] = {}

    def point(self, snapshot: dict[str, Any], now_ms: int) -> bytes | None:
        """The record to write for a snapshot that has changed, or None if it is held for `overdue`."""
        experiment = snapshot["experiment"]
        record = compact(_point(snapshot, now_ms))
        pace = self._paces.setdefault(experiment, _Pace(now_ms, now_ms))
        if now_ms < pace.next_ms:
            self._held[experiment] = record
            return None
        self._held.pop(experiment, None)
        self._rest(pace, now_ms)
        return record

    def overdue(self, now_ms: int) -> list[tuple[str, bytes]]:
        """Held records whose turn has come, by experiment. Call it about once a second."""
        due = [name for name, pace in self._paces.items() if pace.next_ms <= now_ms]
        released = [(name, self._held.pop(name)) for name in due if name in self._held]
        for name, _ in released:
            self._rest(self._paces[name], now_ms)
        for name in due:
            if now_ms - self._paces[name].next_ms > LONGEST_GAP_MS:
                del self._paces[name]
        return released

    def release(self) -> list[tuple[str, bytes]]:
        """Every held record, ahead of its turn: for when this worker stops publishing their experiments."""
        held, self._held = self._held, {}
        return list(held.items())

    def _rest(self, pace: _Pace, now_ms: int) -> None:
        by_age = min((now_ms - pace.since_ms) // GAPS_IN_AGE, LONGEST_GAP_MS)
        by_crowd = len(self._paces) * 1_000 // POINTS_A_SECOND
        pace.next_ms = now_ms + max(SHORTEST_GAP_MS, by_age, by_crowd)


def _point(snapshot: dict[str, Any], now_ms: int) -> dict[str, Any]:
    estimates = {arm["arm"]: {key: arm[key] for key in _ESTIMATES} for arm in freshest_arms(snapshot)}
    return {
        "schema": SCHEMA,
        "experiment": snapshot["experiment"],
        "time": iso(now_ms),
        "founded": snapshot.get("founded"),
        "version": snapshot["version"],
        "as_of": snapshot["as_of"],
        "metric": snapshot["primary"],
        "estimate": "live" if snapshot["live"] else "settled",
        "winner": snapshot["winner"],
        "arms": [
            {"arm": arm["arm"], "assigned": arm["assigned"], "weight": arm["weight"]}
            | estimates.get(arm["arm"], {})
            for arm in snapshot["arms"]
        ],
    }
