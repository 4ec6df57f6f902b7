"""A simulated shop. It knows the true rates; betastream sees only its events."""

import heapq
import time
from collections.abc import Iterator
from pathlib import Path
from random import Random

from betastream.client.allocator import Allocator

DEFINITIONS = Path(__file__).with_name("betastream.toml")
EXPERIMENT = "checkout"
METRIC = "purchase"
TRUE_RATES = {"blue": 0.08, "control": 0.10, "green": 0.15}
VISITORS_PER_S = 250

_TICK_S = 0.05
# Within the window of betastream.toml, so that the true rates are what it should find.
_LONGEST_DELAY_S = 2.5


class Shop:
    def __init__(self, allocator: Allocator, random: Random) -> None:
        self.visitors = 0
        self._allocator = allocator
        self._random = random
        self._purchases: list[tuple[float, str]] = []

    def trade(self, seconds: float | None, report_every_s: float) -> Iterator[float]:
        """Serve visitors in real time, for ever if `seconds` is None. Yields the time so far now and then."""
        start = time.monotonic()
        elapsed_s = next_report_s = 0.0
        while seconds is None or elapsed_s < seconds:
            time.sleep(_TICK_S)
            previous_s, elapsed_s = elapsed_s, time.monotonic() - start
            # A laptop that slept does not owe a night's visitors.
            for _ in range(round(min(elapsed_s - previous_s, 1) * VISITORS_PER_S)):
                self._visit(elapsed_s)
            while self._purchases and self._purchases[0][0] <= elapsed_s:
                self._allocator.record(EXPERIMENT, heapq.heappop(self._purchases)[1], True, metric=METRIC)
            if elapsed_s >= min(next_report_s, seconds or next_report_s):
                next_report_s = elapsed_s + report_every_s
                yield elapsed_s

    def _visit(self, now_s: float) -> None:
        self.visitors += 1
        visitor = self._random.randbytes(8).hex()
        device = self._random.choice(("desktop", "phone"))
        arm, _ = self._allocator.assign(EXPERIMENT, visitor, group=device)
        if self._random.random() < TRUE_RATES.get(arm or "", 0):
            heapq.heappush(
                self._purchases, (now_s + self._random.triangular(0, _LONGEST_DELAY_S, 0), visitor)
            )
