"""Sends the shards' tallies to the posterior. They go ahead of any save: they can be worked out again."""

import asyncio
from collections.abc import Collection

from betastream.worker.cluster.report_records import ReportSet, wrap
from betastream.worker.context import Context, acknowledged
from betastream.worker.join.owned_shard import OwnedShard
from betastream.worker.join.schedule import ReportSchedule, Round


class Reporting:
    def __init__(self, context: Context) -> None:
        self._context, self._schedule = context, ReportSchedule(context.pacing)
        self._has_news = False
        self._answered: dict[int, int] = {}

    @property
    def has_news(self) -> bool:
        """A shard has changes that no report has held."""
        return self._has_news

    def note_news(self) -> None:
        self._has_news = True

    def is_quiet(self, now_s: float) -> bool:
        """No facts have come of late."""
        return self._schedule.is_quiet(now_s)

    async def send_if_due(self, shards: Collection[OwnedShard], stamp: str, now_s: float) -> None:
        is_asked = self._context.control.resends != self._answered
        if due := self._schedule.next_round(
            now_s, self._has_news, is_asked, self._context.workload().is_behind
        ):
            if any(owned.unreported_since_ms for owned in shards):
                self._schedule.note_facts(now_s)
            await self._send(shards, stamp, due)

    async def send_last(self, shards: Collection[OwnedShard], stamp: str) -> None:
        await self._send(shards, stamp, self._schedule.last_round)

    async def _send(self, shards: Collection[OwnedShard], stamp: str, due: Round) -> None:
        context, resends = self._context, dict(self._context.control.resends)
        for partition, offset in resends.items():
            for owned in shards if offset != self._answered.get(partition) else ():
                owned.reporter.resend(partition)
        self._answered, self._has_news = resends, False
        if level := [owned for owned in shards if owned.may_report()]:
            await acknowledged(
                [
                    await context.producer.send(context.topics.tallies, record, partition=partition)
                    for partition, report_set in enumerate(await self._report(level, stamp, due))
                    for record in wrap(report_set)
                ]
            )

    async def _report(self, shards: list[OwnedShard], stamp: str, due: Round) -> list[ReportSet]:
        """A set for each partition of the tallies."""
        read_ms = min(filter(None, (owned.unreported_since_ms for owned in shards)), default=None)
        partitions = range(self._context.manifest.tally_partitions)
        sets = [ReportSet([], self._answered.get(partition, -1), read_ms) for partition in partitions]
        for owned in shards:
            with due.allowance.spending():
                reports = owned.reporter.report(owned.progress.position, stamp, due.most)
            owned.unreported_since_ms = None
            self._has_news |= owned.progress.shard.has_changes
            for report_set, report in zip(sets, reports, strict=True):
                report_set.reports.append(report)
                if owned.reporter.withheld:
                    report_set.withheld[owned.number] = owned.reporter.withheld
            await asyncio.sleep(0)
        return sets
