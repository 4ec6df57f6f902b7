"""Turns a shard's changes into reports."""

from collections.abc import Callable

import numpy as np

from betastream.join.layout import NO_CLOCK
from betastream.join.scan import Scan
from betastream.join.shard import Shard, counting_rules
from betastream.reports import Report, partition_of
from betastream.tallies import Tally


class Reporter:
    def __init__(self, shard: Shard, number: int, partitions: int, first_serial: int = 0) -> None:
        """`first_serial` must be far from any that another reporter of the shard has used."""
        self._shard, self._number, self._partitions, self._serial = shard, number, partitions, first_serial
        self._definitions = shard.definitions
        self._owed_whole = set(range(partitions))
        self._names_sent = 0
        self._clock_ms: int | None = None
        """As of the last report that left nothing out."""
        self._scan: Scan | None = None
        self._details: list[dict[str, Tally]] = [{} for _ in range(partitions)]
        """The latest sent, for whole reports: without them a verdict would lapse until the next scan."""

    @property
    def has_detail(self) -> bool:
        return any(self._details)

    def resend(self, partition: int) -> None:
        self._owed_whole.add(partition)

    def report(self, position: int, stamp: str, most: int | None = None) -> list[Report]:
        """A report for each partition, with no new detail yet.

        With `most`, all but that many of the busiest experiments may wait, and the clock waits with them.
        """
        shard, self._serial = self._shard, self._serial + 1
        if self._owed_whole or shard.definitions is not self._definitions:
            most = None
        if self._owed_whole:
            shard.mark_changed(np.isin(shard.names.used["id"] % self._partitions, list(self._owed_whole)))
        changed = list(shard.changed_totals(most))
        if shard.clock_ms != NO_CLOCK and not shard.has_changes:
            self._clock_ms = shard.clock_ms
        reports = [self._begin(partition, position, stamp) for partition in range(self._partitions)]
        self._owed_whole, self._names_sent = set(), len(shard.names.names)
        for experiment, tally, changes in changed:
            report = reports[partition_of(experiment, self._partitions)]
            report.totals[experiment], report.changes[experiment] = tally, changes
        if shard.definitions is not self._definitions:
            self._withdraw_outdated_detail(reports)
        return reports

    def add_detail(self, reports: list[Report], may_scan: Callable[[], bool]) -> None:
        """Refresh it in short steps, for as long as `may_scan` allows."""
        while may_scan() and (scan := self._scan or Scan.of_stalest(self._shard)):
            self._scan = scan
            if scan.step():
                self._scan = None
                for experiment, tally in scan.tallies():
                    partition = partition_of(experiment, self._partitions)
                    reports[partition].details[experiment] = self._details[partition][experiment] = tally

    def _begin(self, partition: int, position: int, stamp: str) -> Report:
        shard, whole = self._shard, partition in self._owed_whole
        archived = shard.archived if whole else ()
        return Report(
            shard=self._number,
            position=position,
            clock_ms=self._clock_ms,
            stamp=stamp,
            serial=self._serial,
            whole=whole,
            names=shard.names.names[0 if whole else self._names_sent :],
            totals={},
            changes={},
            details=dict(self._details[partition]) if whole else {},
            archived={name for name in archived if partition_of(name, self._partitions) == partition},
        )

    def _withdraw_outdated_detail(self, reports: list[Report]) -> None:
        """After an edit, no detail is better than detail that was counted by other rules."""
        old, new = self._definitions, self._shard.definitions
        self._definitions, self._scan = new, None
        for report, details in zip(reports, self._details, strict=True):
            for name in report.totals:
                if counting_rules(old.experiment(name)) != counting_rules(new.experiment(name)):
                    report.details[name] = details[name] = []
