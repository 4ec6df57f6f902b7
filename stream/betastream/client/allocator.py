"""Assigns units to arms inside an application, and logs what it did."""

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable, Mapping
from datetime import datetime
from functools import partial
from time import time_ns
from typing import Any, NamedTuple, Self

import msgspec

from betastream.client import lifetime
from betastream.client.background import Background, Job
from betastream.client.draw import Assignment
from betastream.client.fallback import Snapshot
from betastream.client.feeds import HttpFeed, TopicFeed
from betastream.client.names import Name, arm_text, text
from betastream.client.outbox import Assigned, Outbox, Outcome
from betastream.client.senders import KafkaSender, Sink, send_to_sink
from betastream.client.weights import Weights
from betastream.errors import BetastreamError
from betastream.kafka.admin.topics import Topics
from betastream.kafka.connect.cluster import Cluster
from betastream.kafka.connect.security import Security
from betastream.model.limits import UNIT_CHARACTERS

log = logging.getLogger("betastream.client")

_NO_ARM = Assignment(None, None)
_REPORT_S = 5


class Status(NamedTuple):
    """Counts for this process."""

    sent: int
    waiting: int
    dropped: int
    """Events that will never be delivered, and calls of `assign` that could give no arm."""


class Allocator:
    """`assign` and `record` touch only memory, never raise, and are safe in any thread, task or forked child.

    Weights come from the HTTP API at `url` if that is given, and else from the snapshot topic. Events go
    to `sink` if that is given, and else to the input topics. `fallback` gives experiments' weights until
    their first snapshot, and the only arms to serve where none are declared. `security` holds Kafka
    settings, over those in the environment.
    """

    def __init__(
        self,
        brokers: str | Cluster | None = None,
        *,
        name: str = "betastream",
        fallback: Mapping[Any, Mapping[Any, float]] | None = None,
        security: Mapping[str, str] | None = None,
        url: str | None = None,
        token: str | None = None,
        sink: Sink | None = None,
        buffer: int = 500_000,
    ) -> None:
        if buffer < 1:
            raise BetastreamError("buffer must hold at least 1 event")
        topics = Topics(name)
        cluster = Cluster(brokers, Security.gather(security or {})) if isinstance(brokers, str) else brokers
        self._capacity = buffer
        self._weights = Weights(fallback or {})
        self._lotteries = self._weights.lotteries
        self._send: Callable[[Outbox], Awaitable[None]]
        if sink:
            self._send = partial(send_to_sink, sink)
        elif cluster:
            self._send = KafkaSender(cluster, topics).run
        else:
            raise BetastreamError("an Allocator needs somewhere to log its events: give brokers or a sink")
        self._jobs: dict[str, Job] = {"report drops": self._keep_reporting}
        if url:
            self._jobs["follow the snapshots"] = HttpFeed(url, token, self._weights).run
        elif cluster:
            self._jobs["follow the snapshots"] = TopicFeed(cluster, topics.snapshots, self._weights).run
        self._inherited: list[Background] = []
        self._start()
        lifetime.watch(self, close=self.close, restart=self._restart_in_child)

    def assign(
        self, experiment: Name, unit: Name, earlier: Name | None = None, *, group: Name | None = None
    ) -> Assignment:
        """Draw the unit's arm, or keep `earlier` whatever its weight is now, and log it.

        Weights change, so store the arm of a unit that may return, and pass it back as `earlier`.
        """
        assignment = _NO_ARM
        try:
            kept = None
            if earlier is not None and earlier not in ("", b""):
                kept = arm_text(earlier)
                assignment = Assignment(self._weights.typed(experiment, kept), None)
            if type(experiment) is not str or (lottery := self._lotteries.get(experiment)) is None:
                experiment = text(experiment)
                self._weights.want(experiment)
                lottery = self._lotteries.get(experiment)
            # What follows is `text`, with its common case kept inline for speed.
            if type(unit) is not str or not 0 < len(unit) <= UNIT_CHARACTERS:
                unit = text(unit)
            key = unit.encode()
            if kept is not None:
                arm, probability, split = kept, None, None
            elif lottery is not None:
                arm, probability, split, _, assignment = lottery.draw(key)
            else:
                self._outbox.drop(self._weights.why_none(experiment))
                return assignment
            label = None if group is None or group == "" else text(group)
            time_ms = time_ns() // 1_000_000
            self._outbox.put(Assigned(experiment, unit, arm, time_ms, probability, split, label))
        except (TypeError, ValueError) as error:
            self._outbox.drop(f"assign was given a bad argument: {error}")
        return assignment

    def record(
        self,
        experiment: Name | None,
        unit: Name,
        success: bool,
        *,
        metric: Name | None = None,
        arm: Name | None = None,
        at: datetime | None = None,
    ) -> None:
        """Log an outcome, dated `at` or now. With no experiment, it applies to all that the unit is in."""
        try:
            if success not in (False, True):
                raise ValueError("success must be True or False")
            time_ms = time_ns() // 1_000_000 if at is None else int(datetime.timestamp(at) * 1_000)
            experiment, metric = (None if name is None else text(name) for name in (experiment, metric))
            received = None if arm is None else arm_text(arm)
            self._outbox.put(Outcome(text(unit), bool(success), time_ms, experiment, metric, received))
        except (TypeError, ValueError, OverflowError) as error:
            self._outbox.drop(f"record was given a bad argument: {error}")

    def weights(self, experiment: Name) -> dict[Any, float]:
        """Those in force: empty if there are none."""
        lottery = self._lotteries.get(text(experiment))
        return dict(lottery.weights) if lottery else {}

    def update(self, snapshot: Mapping[str, Any]) -> None:
        """Take a snapshot that came by a way of your own. Raises ValueError if it is not one."""
        self._weights.take(msgspec.convert(snapshot, Snapshot))

    def status(self) -> Status:
        return Status(self._outbox.sent, self._outbox.waiting(), self._outbox.dropped)

    def wait_for(self, experiment: Name, timeout_s: float = 10) -> bool:
        """Block until the experiment has a snapshot, and say whether it has. For start-up, not requests."""
        return self._weights.wait_for(text(experiment), timeout_s)

    def flush(self, timeout_s: float = 10) -> bool:
        """Block until all that was logged so far is delivered, and say whether it was."""
        return self._outbox.flush(timeout_s)

    def close(self, timeout_s: float = 10) -> None:
        """Flush, and count what is left as dropped. It is called at exit."""
        try:
            self.flush(timeout_s)
        finally:
            self._background.stop(timeout_s=1)
            self._outbox.close()
            self._report()
            lifetime.forget(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.close)

    def _start(self) -> None:
        self._outbox = Outbox(self._capacity)
        self._reported = 0
        self._background = Background(self._jobs | {"deliver events": partial(self._send, self._outbox)})

    def _restart_in_child(self) -> None:
        """Keep the weights. The waiting events are the parent's to send, and its locks may be held."""
        # Never released: collecting the parent's clients would have them say goodbye on its connections.
        self._inherited.append(self._background)
        self._weights.changed = threading.Condition()
        self._start()

    async def _keep_reporting(self) -> None:
        while True:
            await asyncio.sleep(_REPORT_S)
            self._report()

    def _report(self) -> None:
        dropped = self._outbox.dropped
        if dropped > self._reported:
            log.warning("dropped %d events (%s)", dropped - self._reported, self._outbox.why_dropped)
            self._reported = dropped
