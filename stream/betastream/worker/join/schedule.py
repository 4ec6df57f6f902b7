"""When the join reports, and on how much. It does no I/O, and is told the time."""

import math
from typing import NamedTuple

from betastream.worker.pacing import Allowance, Pacing


class Round(NamedTuple):
    allowance: Allowance
    """What pays for it."""
    most: int | None
    """How many experiments each shard reports on, the busiest first. None is all."""


class ReportSchedule:
    def __init__(self, pacing: Pacing) -> None:
        self._pacing = pacing
        self._level, self._behind = Allowance(pacing.reports), Allowance(pacing.reports_behind)
        self._busiest = Allowance(pacing.reports_of_busiest)
        self._sent_at_s = self._behind_at_s = self._facts_at_s = -math.inf

    @property
    def last_round(self) -> Round:
        return Round(self._level, None)

    def next_round(self, now_s: float, has_news: bool, is_asked: bool, is_behind: bool) -> Round | None:
        """One that is returned counts as sent.

        Nothing is published until a request to resend is answered, so that goes in full, in a backlog too.
        """
        pacing = self._pacing
        if is_behind:
            self._behind_at_s = now_s
        if not (has_news or is_asked or now_s - self._sent_at_s > pacing.heartbeat_s):
            return None
        is_settling = now_s - self._behind_at_s < pacing.settling_s
        allowance = self._behind if is_settling and not is_asked else self._level
        if allowance.available(now_s):
            due = Round(allowance, None)
        elif not is_asked and self._busiest.available(now_s):
            due = Round(self._busiest, pacing.busiest)
        else:
            return None
        self._sent_at_s = now_s
        return due

    def note_facts(self, now_s: float) -> None:
        self._facts_at_s = now_s

    def is_quiet(self, now_s: float) -> bool:
        return now_s - self._facts_at_s > self._pacing.quiet_s
