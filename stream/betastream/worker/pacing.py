"""Time, and how much of it a recurring chore may take."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

_BEAT_S = 0.14
# When in a beat each stage starts, and for how long after that it may still do so.
_PHASES_S = {"ingest": (0, 0), "join": (0.05, 0.04)}
# One freak turn must not put a chore off for minutes.
_LONGEST_WAIT_S = 10


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def until_beat_s(stage: Literal["ingest", "join"]) -> float:
    """Several workers run each stage at the same instants of the wall clock, one stage after another.

    Otherwise each added worker's ingest would set off another round of reports and snapshots in all the
    others. Clocks that disagree cost only latency.
    """
    start_s, leeway_s = _PHASES_S[stage]
    late_s = (time.time() - start_s) % _BEAT_S
    return 0 if late_s < leeway_s else _BEAT_S - late_s


class Allowance:
    """Lets a chore use a share of the CPU: as often as it likes while it is cheap, rarely once it is dear."""

    def __init__(self, share: float, burst_s: float) -> None:
        self._share, self._burst_s = share, burst_s
        self._saved_s, self._since = burst_s, time.monotonic()
        self._started: float | None = None

    def available(self) -> bool:
        """What a chore has spent so far counts, if it asks while `spending`."""
        now = time.monotonic()
        self._saved_s = min(self._saved_s + self._share * (now - self._since), self._burst_s)
        self._since = now
        return self._saved_s > (0 if self._started is None else time.thread_time() - self._started)

    @contextmanager
    def spending(self) -> Iterator[None]:
        self._started = started = time.thread_time()
        try:
            yield
        finally:
            spent_s = time.thread_time() - started
            self._saved_s = max(self._saved_s - spent_s, -self._share * _LONGEST_WAIT_S)
            self._started = None
