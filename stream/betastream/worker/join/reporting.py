"""Sends the shards' tallies to the posterior. They go ahead of any save: they can be worked out again."""

import time

from betastream.worker.cluster.report_records import Parcel, wrap
from betastream.worker.context import Context, acknowledged
from betastream.worker.join.owned_shard import OwnedShard
from betastream.worker.pacing import Allowance

_HEARTBEAT_S = 2
_QUIET_S = 0.5
# Reporting on thousands of experiments takes so long that it is done seldom. These many do not wait for it.
_BUSIEST = 20


class Reporting:
    def __init__(self, context: Context) -> None:
        self._context = context
        self.news = False
        """A shard has changes that no parcel has held."""
        self._answered: dict[int, int] = {}
        self._sent_at = self._busy_until = self._behind_until = 0.0
        self._reports, self._reports_behind = Allowance(0.1, burst_s=0.05), Allowance(0.02, burst_s=0.02)
        self._busiest = Allowance(0.015, burst_s=0.01)

    @property
    def _reporting(self) -> Allowance:
        """The end of a backlog takes a moment to reach the shards, and a long report should wait for it."""
        if self._context.is_behind:
            self._behind_until = time.monotonic() + _QUIET_S
        return self._reports_behind if time.monotonic() < self._behind_until else self._reports

    @property
    def is_quiet(self) -> bool:
        """No facts have come of late."""
        return time.monotonic() > self._busy_until

    @property
    def is_due(self) -> bool:
        asked = self._context.control.resends != self._answered
        wanted = asked or self.news or time.monotonic() - self._sent_at > _HEARTBEAT_S
        return wanted and (self._reporting.available() or (not asked and self._busiest.available()))

    async def send(self, holdings: list[OwnedShard], stamp: str, last: bool = False) -> None:
        context, resends = self._context, dict(self._context.control.resends)
        for partition, offset in resends.items():
            for holding in holdings if offset != self._answered.get(partition) else ():
                holding.reporter.resend(partition)
        self._answered, self.news, self._sent_at = resends, False, time.monotonic()
        holdings = [holding for holding in holdings if holding.progress.position >= holding.reports_from]
        if holdings:
            parcels = self._pack(holdings, stamp, complete=last or self._reporting.available())
            await acknowledged(
                [
                    await context.producer.send(context.topics.tallies, record, partition=partition)
                    for partition, parcel in enumerate(parcels)
                    for record in wrap(parcel)
                ]
            )

    def _pack(self, holdings: list[OwnedShard], stamp: str, complete: bool) -> list[Parcel]:
        read_ms = min((h.unreported_since_ms for h in holdings if h.unreported_since_ms), default=None)
        partitions = range(self._context.manifest.tally_partitions)
        parcels = [Parcel([], self._answered.get(partition, -1), read_ms) for partition in partitions]
        self._busy_until = time.monotonic() + _QUIET_S if read_ms else self._busy_until
        allowance, most = (self._reporting, None) if complete else (self._busiest, _BUSIEST)
        for holding in holdings:
            with allowance.spending():
                reports = holding.reporter.report(holding.progress.position, stamp, most)
            holding.unreported_since_ms = None
            self.news |= holding.progress.shard.has_changes
            for parcel, report in zip(parcels, reports, strict=True):
                parcel.reports.append(report)
        return parcels
