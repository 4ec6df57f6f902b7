"""The third stage: the Faust agent that adds up tallies, keeps the `arms` table, and emits snapshots."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, zip_longest
from typing import Any, NamedTuple

from aiokafka.errors import IllegalStateError
from faust.exceptions import FaustError
from faust.types import TP

from betastream.model import limits, stored
from betastream.model.history import Thinner
from betastream.posterior.ledger import Ledger
from betastream.worker import metrics
from betastream.worker.cluster.control import Resend
from betastream.worker.cluster.outages import Interrupted
from betastream.worker.cluster.report_records import ReportSet, Unwrapper, wrap
from betastream.worker.context import Context, acknowledged
from betastream.worker.pacing import Allowance, Every, now_ms
from betastream.worker.posterior.faust_app import arms_table, make_app, tallies_topic
from betastream.worker.posterior.publisher import Publication, Publisher, Row
from betastream.worker.posterior.schedule import Listening
from betastream.worker.turns import give_way
from betastream.worker.webhooks.delivery import Notifier
from betastream.worker.webhooks.notices import Notice

_SLICES_IN_FLIGHT = 10


class _Sending(NamedTuple):
    publications: list[Publication]
    receipts: Awaitable[Any]


@dataclass
class _Partition:
    publisher: Publisher
    listening: Listening
    first_request: int | None = None
    """Only reports sent after their sender saw this are used: older ones may be behind what was published."""
    unheard: set[int] = field(default_factory=set)
    """Shards that have not reported in this round."""


class Posterior:
    def __init__(self, context: Context) -> None:
        self._context, self._pacing = context, context.pacing
        self._stopping = False
        topics, partitions = context.topics, context.manifest.tally_partitions
        self.app = make_app(context.cluster, topics, partitions)
        self.table = arms_table(self.app, topics, partitions)
        self.app.agent(tallies_topic(self.app, topics, partitions), name="posterior")(self._agent)
        self._definitions = context.definitions
        self._partitions: dict[int, _Partition] = {}
        self._generation: int | None = None
        self._thinner = Thinner()
        self._notifier = Notifier(topics.name, lambda: context.definitions.webhooks, self._settle)
        self._released: list[tuple[str, bytes]] = []
        """Points of the history, from partitions that may no longer be ours."""
        self._wake = asyncio.Event()
        self._failure: BaseException | None = None
        self._level, self._behind = (
            Allowance(self._pacing.snapshots),
            Allowance(self._pacing.snapshots_behind),
        )

    async def _agent(self, stream: Any) -> None:
        unwrapper = Unwrapper(self._context.topics.tallies)
        async for event in stream.events():
            try:
                self._follow_assignment()
                report_set = unwrapper.take(event.message.value)
                if report_set and event.message.partition in self._partitions:
                    self._take(self._partitions[event.message.partition], report_set)
            except Exception as error:  # Faust would log it and skip the record
                self._failure = error
            self._wake.set()

    def _take(self, partition: _Partition, report_set: ReportSet) -> None:
        partition.listening.note_record(time.monotonic())
        if partition.first_request is not None and report_set.answers >= partition.first_request:
            for report in report_set.reports:
                partition.unheard.discard(report.shard)
                partition.publisher.take(
                    report, report_set.read_ms, report_set.withheld.get(report.shard, ())
                )

    async def run(self) -> None:
        try:
            await self._run()
        except FaustError as error:
            raise Interrupted(repr(error)) from error

    async def _run(self) -> None:
        starting = asyncio.ensure_future(self.app.start())
        try:
            chores, knocks = Every(self._pacing.chores_s), Every(self._pacing.knock_s)
            while not self._stopping:
                self._wake.clear()
                self._check(starting)
                self._follow_assignment()
                if self._released:
                    points, self._released = self._released, []
                    await self._write_history(points)
                unasked = any(partition.first_request is None for partition in self._partitions.values())
                if chores.take_turn(time.monotonic()) or unasked:
                    await self._do_chores(time.monotonic())
                if self._generation is None and knocks.take_turn(time.monotonic()):
                    await asyncio.gather(*map(self._knock, range(self._context.manifest.tally_partitions)))
                self._note_readiness(time.monotonic())
                if not await self._publish_changes():
                    await self._rest()
            await self._publish_changes()
            await self._write_history(self._released + self._thinner.release())
            await acknowledged(
                self._store(number, *unstored)
                for number, partition in self._partitions.items()
                for unstored in partition.publisher.unstored_rows()
            )
        finally:
            starting.cancel()
            self._notifier.abandon()
            await self.app.stop()

    def stop(self) -> None:
        """Has `run` publish a little more, store what it has published, and return."""
        self._stopping = True

    def _check(self, starting: asyncio.Future[None]) -> None:
        if failure := self._failure or self.app.crash_reason or (starting.done() and starting.exception()):
            raise failure

    async def _rest(self) -> None:
        idle = self._partitions and not any(each.publisher.waiting for each in self._partitions.values())
        with suppress(TimeoutError):
            async with asyncio.timeout(self._pacing.chores_s * 1.1 if idle else self._pacing.retry_s):
                await self._wake.wait()
        with suppress(TimeoutError):
            async with asyncio.timeout(self._pacing.posterior_stragglers_s):
                while self._wake.is_set() and any(each.unheard for each in self._partitions.values()):
                    self._wake.clear()
                    await self._wake.wait()
        for partition in self._partitions.values():
            partition.unheard = set(range(self._context.manifest.shards))

    def _follow_assignment(self) -> None:
        """The table is ours to use only once Faust has restored it after a rebalance."""
        context, app = self._context, self.app
        restored = not app.rebalancing and app.tables.recovery.completed.is_set()  # type: ignore[attr-defined]
        generation = app.consumer_generation_id if restored else None
        if generation != self._generation:
            owned = {p.partition for p in app.consumer.assignment() if p.topic == context.topics.tallies}
            self._generation = generation
            self._released += self._thinner.release()
            self._partitions = {
                number: _Partition(self._publisher(number), Listening(self._pacing, time.monotonic()))
                for number in (owned if restored else ())
            }
            for row in self.table.values():
                stored.check_format(row.get("format"), context.topics.arms)
        if context.definitions is not self._definitions:
            self._definitions = context.definitions
            for partition in self._partitions.values():
                partition.publisher.define(self._definitions)

    def _publisher(self, partition: int) -> Publisher:
        context = self._context
        room = min(
            limits.SNAPSHOT_BYTES,
            *(context.record_bytes[t] for t in (context.topics.snapshots, context.topics.arms)),
        )
        ledger = Ledger(self._definitions, context.manifest.shards, room)
        return Publisher(partition, context.manifest, ledger, context.names, self.table, self._pacing)

    async def _publish_changes(self) -> bool:
        """Some slices of the work, each sent as it is made. Returns whether to go straight on to more."""
        sending, has_more = list[_Sending](), True
        while has_more and len(sending) < _SLICES_IN_FLIGHT:
            publications, has_more = self._make_slice()
            sending.append(await self._send(publications))
            if has_more:
                await give_way()
                self._follow_assignment()
        await self._land(sending)
        return has_more

    def _make_slice(self) -> tuple[list[tuple[int, Publication]], bool]:
        """And whether it was cut short."""
        allowance = self._behind if self._context.workload().is_behind else self._level
        waiting = {n: p.publisher for n, p in self._partitions.items() if p.publisher.waiting}
        if not waiting or not allowance.available(time.monotonic()):
            return [], False
        publications, pacing = [], self._pacing
        is_crowded = any(len(publisher.agenda) > pacing.crowd for publisher in waiting.values())
        with allowance.spending():
            deadline = time.monotonic() + (pacing.crowded_slice_s if is_crowded else pacing.slice_s)
            time_ms = now_ms()
            for turn in zip_longest(*(publisher.changes(time_ms) for publisher in waiting.values())):
                publications += [(number, made) for number, made in zip(waiting, turn, strict=True) if made]
                if time.monotonic() > deadline:
                    return publications, True
        return publications, False

    async def _send(self, publications: list[tuple[int, Publication]]) -> _Sending:
        producer, topics, sends = self._context.producer, self._context.topics, []
        for number, (experiment, snapshot, changed, row, _, _) in publications:
            key = experiment.encode()
            sends.append(await producer.send(topics.snapshots, snapshot, key))
            metrics.SNAPSHOTS.inc()
            if row is not None:
                sends.append(self._store(number, experiment, row))
            if changed is not None and (point := self._thinner.point(changed, now_ms())):
                sends.append(await producer.send(topics.history, point, key))
        return _Sending([publication for _, publication in publications], asyncio.gather(*sends))

    async def _land(self, sending: list[_Sending]) -> None:
        await acknowledged(each.receipts for each in sending)
        for publication in chain.from_iterable(each.publications for each in sending):
            for notice in publication.notices:
                self._notifier.post(notice)
            if publication.read_ms is not None:
                metrics.SNAPSHOT_LATENCY.observe(max(now_ms() - publication.read_ms, 0) / 1000)

    def _settle(self, notice: Notice) -> None:
        for partition in self._partitions.values():
            partition.publisher.settle(notice)

    def _store(self, partition: int, experiment: str, row: Row) -> Awaitable[Any]:
        """Plain assignment to the table would only log a failed write."""
        self.table.data[experiment] = row
        sent: Awaitable[Any] = self.table.send_changelog(partition, experiment, row)
        return sent

    async def _do_chores(self, now_s: float) -> None:
        context, partitions = self._context, dict(self._partitions)
        is_behind = context.workload().is_behind
        for number, partition in partitions.items():
            if partition.publisher.ledger.lacking and partition.listening.take_turn_to_ask(now_s, is_behind):
                await self._ask(number, partition)
            if partition.listening.is_silent(now_s):
                await self._knock(number)  # if this comes back, the silence is the shards' and not ours
            refreshes = [(number, refresh) for refresh in partition.publisher.refreshes(now_ms())]
            await self._land([await self._send(refreshes)])
        await self._write_history(self._thinner.overdue(now_ms()))
        hearing = not any(partition.listening.is_deaf(now_s) for partition in partitions.values())
        if hearing and self._generation is not None:
            context.health.progress("the posterior")
        self._measure()

    async def _write_history(self, points: list[tuple[str, bytes]]) -> None:
        producer, topic = self._context.producer, self._context.topics.history
        await acknowledged([await producer.send(topic, point, name.encode()) for name, point in points])

    async def _knock(self, number: int) -> None:
        context = self._context
        await context.producer.send_and_wait(
            context.topics.tallies, next(wrap(ReportSet())), partition=number
        )

    async def _ask(self, number: int, partition: _Partition) -> None:
        if partition.first_request is None:
            # The answer must land after the place where we start reading, and may come before our receipt.
            with suppress(IllegalStateError):  # a rebalance, after which we begin again
                await self.app.consumer.position(TP(self._context.topics.tallies, number))
            partition.first_request = self._context.control.read_to
        await (await self._context.control.post(Resend(number)))

    def _note_readiness(self, now_s: float) -> None:
        reason = None if self._generation is not None else "the posterior is joining its group"
        for partition in self._partitions.values():
            ledger = partition.publisher.ledger
            if partition.listening.is_ready(now_s, is_whole=not (ledger.disagreeing or ledger.lacking)):
                continue
            if ledger.lacking:
                reason = f"the posterior is waiting for shards {ledger.lacking}"
            else:
                reason = (
                    f"shards {ledger.disagreeing} count under other definitions than ours, so snapshots are "
                    "held back: give every worker the same file"
                )
        self._context.health.obstacle("posterior", reason)

    def _measure(self) -> None:
        publishers = [partition.publisher for partition in self._partitions.values()]
        figures = Counter[str]()
        for publisher in publishers:
            figures.update(publisher.figures)
        metrics.EXPERIMENTS.set(sum(map(len, publishers)))
        gauges = {
            "units": metrics.UNITS,
            "pending": metrics.PENDING,
            "missing": metrics.MISSING,
            "late": metrics.LATE,
        }
        for name, gauge in gauges.items():
            gauge.set(figures.pop(name, 0))
        metrics.WARNINGS.clear()
        for check, count in ({"sample_ratio": 0} | figures).items():
            metrics.WARNINGS.labels(check).set(count)
