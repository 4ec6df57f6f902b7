"""Which experiment's snapshot to make next, when there is not time for all."""

from collections import deque
from itertools import chain, islice

_ROUND, _ROUND_MS = 100, 300


class Agenda:
    """Turns alternate between the experiment that has changed most and the one that has waited longest.

    So thousands of quiet experiments cannot hold up a busy one, nor the other way round.
    """

    def __init__(self) -> None:
        self._changes: dict[str, int] = {}
        self._round: deque[str] = deque()
        self._planned_ms = 0

    def __len__(self) -> int:
        return len(self._changes)

    def __contains__(self, experiment: str) -> bool:
        return experiment in self._changes

    def add(self, experiment: str, changes: int) -> None:
        self._changes[experiment] = self._changes.get(experiment, 0) + changes

    def pop(self, now_ms: int) -> tuple[str, int]:
        """The next experiment, and how many changes it has had."""
        if not self._round or now_ms - self._planned_ms > _ROUND_MS:
            self._planned_ms = now_ms
            oldest = list(islice(self._changes, _ROUND))
            busiest = sorted(self._changes, key=self._changes.__getitem__, reverse=True)[:_ROUND]
            self._round = deque(dict.fromkeys(chain.from_iterable(zip(busiest, oldest, strict=True))))
        experiment = self._round.popleft()
        return experiment, self._changes.pop(experiment)
