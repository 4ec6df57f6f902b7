"""Assigns units to arms inside an application, and logs what it did."""

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable, Mapping
from datetime import datetime
from functools import partial
from time import time_ns
from typing import Any, NamedTuple, Self

from xxhash import xxh64_intdigest

from betastream.client import lifetime
from betastream.client.api import Api
from betastream.client.background import Background, Job
from betastream.client.draw import Assignment, Choice
from betastream.client.fallback import snapshot_of
from betastream.client.feeds import HttpFeed, TopicFeed
from betastream.client.memory import Recent, Store, Stores
from betastream.client.names import Name, arm_text, text
from betastream.client.offer import Offer
from betastream.client.outbox import Assigned, Link, Outbox, Outcome, Withdrawal
from betastream.client.senders import HttpSender, KafkaSender, Sink, send_to_sink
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
    to the first of `sink`, `brokers` and `url` that is given. `fallback` gives experiments' weights until
    their first snapshot, and the only arms to serve where none are declared. `security` holds Kafka
    settings, over those in the environment. The last `remember` arms given are kept in memory, and all of
    them in `store`, which is read and written on the caller's thread.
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
        remember: int = 200_000,
        store: Store | None = None,
    ) -> None:
        if buffer < 1:
            raise BetastreamError("buffer must hold at least 1 event")
        if remember < 0:
            raise BetastreamError("remember is a number of arms, so it cannot be negative")
        if store is not None and not hasattr(store, "__setitem__"):
            raise BetastreamError("store must be a mapping that can be written to")
        topics, api = Topics(name), Api(url, token) if url else None
        cluster = Cluster(brokers, Security.gather(security or {})) if isinstance(brokers, str) else brokers
        self._capacity = buffer
        self._weights = Weights(fallback or {})
        self._offers = self._weights.offers
        self._recent, self._store, self._stores = Recent(remember), store, Stores()
        self._posts_events = not (sink or cluster)
        self._send: Callable[[Outbox], Awaitable[None]]
        if sink:
            self._send = partial(send_to_sink, sink)
        elif cluster:
            self._send = KafkaSender(cluster, topics).run
        elif api:
            self._send = HttpSender(api).run
        else:
            raise BetastreamError(
                "an Allocator needs somewhere to log its events: give brokers, a url or a sink"
            )
        self._jobs: dict[str, Job] = {"report drops": self._keep_reporting}
        if api:
            self._jobs["follow the snapshots"] = HttpFeed(api, self._weights).run
        elif cluster:
            self._jobs["follow the snapshots"] = TopicFeed(cluster, topics.snapshots, self._weights).run
        self._inherited: list[Background] = []
        self._start()
        lifetime.watch(self, close=self.close, restart=self._restart_in_child)

    def assign(
        self,
        experiment: Name,
        unit: Name,
        earlier: Name | None = None,
        *,
        group: Name | None = None,
        same_as: Name | None = None,
        store: Store | None = None,
    ) -> Assignment:
        """Give the unit its arm, and log it unless that is under `serve` or outside `traffic`.

        A returning unit keeps its arm, unless that is harmful or retired. The arm is `earlier` if given,
        else the one in `store`, else the one that this process remembers.
        """
        assignment = _NO_ARM
        try:
            if type(experiment) is not str or (offer := self._offers.get(experiment)) is None:
                offer = self._weights.offer(experiment := text(experiment))
            kept = None
            if earlier is not None and earlier not in ("", b""):
                # The answer if another argument is bad.
                choice = offer.choose(b"", kept := arm_text(earlier))
                assignment = choice.assignment if choice else _NO_ARM
                kept = kept if offer.keep(kept) else None
            # What follows is `text`, with its common case kept inline for speed.
            if type(unit) is not str or not 0 < len(unit) <= UNIT_CHARACTERS:
                unit = text(unit)
            key = unit.encode()
            first = self._recent.get(slot := xxh64_intdigest(key, offer.seed))
            store = self._store if store is None else store
            stored = None if store is None else self._stores.read(store, experiment, unit)
            had = kept or stored or (first and first.arm)
            if (choice := offer.choose(key, had)) is None:
                self._outbox.drop(self._weights.why_none(experiment))
                return _NO_ARM
            if first is not None and kept is None and choice.enrolled and first.arm == choice.arm:
                choice = first  # with the probability that it was drawn with
            arm, probability, split, enrolled, assignment = choice
            other = None if same_as is None or same_as == "" else text(same_as)
            if other and not had and (linked := self._of_other_id(offer, experiment, other, store)):
                self.link(unit, other)
                return linked.assignment
            if enrolled:
                self._recent.put(slot, choice)
                if store is not None and stored != arm:
                    self._stores.write(store, experiment, unit, arm)
                label = None if group is None or group == "" else text(group)
                time_ms = time_ns() // 1_000_000
                self._outbox.put(Assigned(experiment, unit, arm, time_ms, probability, split, label, other))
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
        same_as: Name | None = None,
    ) -> None:
        """Log an outcome, dated `at` or now. With no experiment, it applies to all that the unit is in."""
        try:
            if success not in (False, True):
                raise ValueError("success must be True or False")
            time_ms = time_ns() // 1_000_000 if at is None else int(datetime.timestamp(at) * 1_000)
            experiment, metric = (None if name is None else text(name) for name in (experiment, metric))
            received = None if arm is None else arm_text(arm)
            other = None if same_as is None or same_as == "" else text(same_as)
            self._outbox.put(Outcome(text(unit), bool(success), time_ms, experiment, metric, received, other))
        except (TypeError, ValueError, OverflowError) as error:
            self._outbox.drop(f"record was given a bad argument: {error}")

    def link(self, unit: Name, same_as: Name) -> None:
        """Log that two ids are one person, so that an outcome of either counts for both."""
        try:
            self._outbox.put(Link(text(unit), text(same_as), time_ns() // 1_000_000))
        except (TypeError, ValueError) as error:
            self._outbox.drop(f"link was given a bad argument: {error}")

    def withdraw(self, experiment: Name | None, unit: Name) -> None:
        """Take the unit out of every metric. With no experiment, of all that it is in. Raises as `erase`."""
        named = None if experiment is None else text(experiment)
        self._request(Withdrawal(text(unit), True, time_ns() // 1_000_000, named))

    def erase(self, unit: Name) -> None:
        """Have the workers delete all that they hold of this id.

        Such a request must not be lost in silence, so this raises where it cannot be queued.
        """
        self._request(Withdrawal(text(unit), True, time_ns() // 1_000_000, erase=True))
        for offer in list(self._offers.values()):
            self._recent.forget(xxh64_intdigest(text(unit).encode(), offer.seed))

    def weights(self, experiment: Name) -> dict[Any, float]:
        """Those in force: empty if there are none."""
        offer = self._offers.get(text(experiment))
        return dict(offer.weights) if offer else {}

    def update(self, snapshot: Mapping[str, Any]) -> None:
        """Take a snapshot, or a reply of /api/allocation. Raises ValueError if it is neither."""
        self._weights.take(snapshot_of(snapshot))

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

    def _of_other_id(self, offer: Offer, experiment: str, other: str, store: Store | None) -> Choice | None:
        """The arm in which a person's other id is enrolled. To enrol this one too would count them twice."""
        first = self._recent.get(xxh64_intdigest(other.encode(), offer.seed))
        arm = (None if store is None else self._stores.read(store, experiment, other)) or (
            first and first.arm
        )
        choice = offer.choose(other.encode(), arm) if arm else None
        return offer.unlogged(arm) if choice and choice.enrolled and choice.arm == arm else None

    def _request(self, withdrawal: Withdrawal) -> None:
        if self._posts_events:
            raise BetastreamError("the HTTP API takes no withdrawals or erasures: give brokers or a sink")
        if not self._outbox.put(withdrawal):
            raise BetastreamError(f"the request was not queued: {self._outbox.why_dropped}")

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
        if faults := self._stores.faults:
            self._stores.faults = 0
            log.warning("the store failed %d times (%s), so arms may change", faults, self._stores.last_fault)
