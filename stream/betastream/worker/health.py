"""What the stages say of themselves, for /livez, /readyz and the watchdog."""

import logging
import time
from collections.abc import Callable, Iterable

from prometheus_client import generate_latest

from betastream.worker import metrics
from betastream.worker.pacing import Pacing

log = logging.getLogger(__name__)


class Health:
    def __init__(self, pacing: Pacing, clock: Callable[[], float] = time.monotonic) -> None:
        self._pacing, self._clock = pacing, clock
        self._progressed: dict[str, float] = {}
        self._obstacles: dict[str, str] = {}
        self.outage: str | None = None
        """What is wrong with Kafka."""
        self._outage_ended = -float("inf")

    def expect(self, stages: Iterable[str], obstacles: dict[str, str]) -> None:
        """Watch these from now on, in place of any before them."""
        self._progressed, self._obstacles = dict.fromkeys(stages, self._clock()), obstacles

    def progress(self, stage: str) -> None:
        """A stage calls this when it has really got somewhere, or has seen that there is nothing to do."""
        self._progressed[stage] = self._clock()

    def obstacle(self, subject: str, reason: str | None, alarming: bool = False) -> None:
        """Fail /readyz for this reason, or with None stop doing so."""
        if reason is None:
            self._obstacles.pop(subject, None)
            return
        if alarming and subject not in self._obstacles:
            log.error("%s", reason)
        self._obstacles[subject] = reason

    def note_kafka(self, fault: str | None) -> None:
        """No stage is to blame for the time that an outage takes, since a restart would not end it."""
        if fault is not None and fault != self.outage:
            log.error("waiting for Kafka: %s", fault)
        elif fault is None and self.outage is not None:
            log.info("Kafka answers again")
            self._outage_ended = self._clock()
        self.outage = fault

    def _idle(self, limit_s: float) -> list[str]:
        waits = {stage: self._clock() - since for stage, since in self._progressed.items()}
        return [
            f"{stage} has made no progress for {wait:.0f} s"
            for stage, wait in waits.items()
            if wait > limit_s
        ]

    def _stalled(self, limit_s: float) -> list[str]:
        """As `_idle`, where Kafka has answered for all that time."""
        excused = self.outage is not None or self._clock() - self._outage_ended <= limit_s
        return [] if excused else self._idle(limit_s)

    @property
    def stuck_since_outage(self) -> bool:
        overdue = self.outage is None and self._clock() - self._outage_ended > self._pacing.after_outage_s
        return overdue and any(since < self._outage_ended for since in self._progressed.values())

    @property
    def suspects_kafka(self) -> bool:
        return self.outage is not None or bool(self._idle(self._pacing.suspect_s))

    def beyond_hope(self) -> list[str]:
        """Why the worker should end, for where nothing acts on /livez."""
        return self._stalled(self._pacing.give_up_s)

    def not_live(self) -> list[str]:
        return self._stalled(self._pacing.stalled_s)

    def not_ready(self) -> list[str]:
        outage = [] if self.outage is None else [f"waiting for Kafka: {self.outage}"]
        return [*outage, *self._obstacles.values(), *self._idle(self._pacing.unready_s)]

    def metrics(self) -> bytes:
        metrics.READY.set(not self.not_ready())
        return generate_latest(metrics.REGISTRY)
