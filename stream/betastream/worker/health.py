"""What the stages say of themselves, for /livez, /readyz and the watchdog."""

import logging
import time

from prometheus_client import generate_latest

from betastream.worker import metrics

log = logging.getLogger(__name__)

STALLED_S = 45


class Health:
    def __init__(self) -> None:
        self._progressed: dict[str, float] = {}
        self._obstacles: dict[str, str] = {}

    def progress(self, stage: str) -> None:
        """A stage calls this when it has really got somewhere, or has seen that there is nothing to do."""
        self._progressed[stage] = time.monotonic()

    def obstacle(self, subject: str, reason: str | None, alarming: bool = False) -> None:
        """Fail /readyz for this reason, or with None stop doing so."""
        if reason is None:
            self._obstacles.pop(subject, None)
            return
        if alarming and subject not in self._obstacles:
            log.error("%s", reason)
        self._obstacles[subject] = reason

    def stalled(self, limit_s: float) -> list[str]:
        waits = {stage: time.monotonic() - since for stage, since in self._progressed.items()}
        return [
            f"{stage} has made no progress for {wait:.0f} s"
            for stage, wait in waits.items()
            if wait > limit_s
        ]

    def not_live(self) -> list[str]:
        return self.stalled(STALLED_S)

    def not_ready(self) -> list[str]:
        return [*self._obstacles.values(), *self.stalled(STALLED_S / 3)]

    def metrics(self) -> bytes:
        metrics.READY.set(not self.not_ready())
        return generate_latest(metrics.REGISTRY)
