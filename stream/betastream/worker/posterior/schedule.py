"""When the posterior asks, knocks and gives up waiting, for one partition. It is told the time."""

import math

from betastream.worker.pacing import Pacing


class Listening:
    def __init__(self, pacing: Pacing, now_s: float) -> None:
        self._pacing, self._heard_at_s, self._whole_at_s = pacing, now_s, -math.inf
        self._asked_at_s = -math.inf

    def take_turn_to_ask(self, now_s: float, is_behind: bool) -> bool:
        wait_s = self._pacing.ask_again_behind_s if is_behind else self._pacing.ask_again_s
        if is_due := now_s - self._asked_at_s > wait_s:
            self._asked_at_s = now_s
        return is_due

    def note_record(self, now_s: float) -> None:
        self._heard_at_s = now_s

    def is_silent(self, now_s: float) -> bool:
        return now_s - self._heard_at_s > self._pacing.silence_s

    def is_deaf(self, now_s: float) -> bool:
        return now_s - self._heard_at_s >= self._pacing.deaf_s

    def is_ready(self, now_s: float, is_whole: bool) -> bool:
        """Whether it has had every shard's tallies, under our definitions, of late."""
        if is_whole:
            self._whole_at_s = now_s
        return now_s - self._whole_at_s < self._pacing.patience_s
