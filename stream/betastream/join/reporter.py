"""Turns a shard's changes into reports."""

from collections.abc import Callable

import numpy as np

from betastream.join.layout import NO_CLOCK
from betastream.join.scan import Scan
from betastream.join.shard import Shard
from betastream.reports import Report, partition_of


class Reporter:
    def __init__(self, shard: Shard, number: int, partitions: int, first_serial: int = 0) -> None:
        """`first_serial` must be far from any that another reporter of the shard has used."""
        self._shard, self._number, self._partitions, self._serial = shard, number, partitions, first_serial
        self._owed_whole = set(range(partitions))
        self._names_sent = 0
        self._scan: Scan | None = None

    def resend(self, partition: int) -> None:
        self._owed_whole.add(partition)

    def report(self, position: int, stamp: str) -> list[Report]:
        """A report for each partition, with no detail yet."""
        shard, names = self._shard, self._shard.names.names
        if self._owed_whole:
            shard.mark_changed(np.isin(shard.names.used["id"] % self._partitions, list(self._owed_whole)))
        self._serial += 1
        reports = [
            Report(
                shard=self._number,
                position=position,
                clock_ms=None if shard.clock_ms == NO_CLOCK else shard.clock_ms,
                stamp=stamp,
                serial=self._serial,
                whole=partition in self._owed_whole,
                names=names[0 if partition in self._owed_whole else self._names_sent :],
                totals={},
                changes={},
                details={},
                archived=self._archived(partition) if partition in self._owed_whole else set(),
            )
            for partition in range(self._partitions)
        ]
        self._owed_whole, self._names_sent = set(), len(names)
        for experiment, tally, changes in shard.changed_totals():
            report = reports[partition_of(experiment, self._partitions)]
            report.totals[experiment] = tally
            report.changes[experiment] = changes
        return reports

    def _archived(self, partition: int) -> set[str]:
        return {name for name in self._shard.archived if partition_of(name, self._partitions) == partition}

    def add_detail(self, reports: list[Report], may_scan: Callable[[], bool]) -> None:
        """Refresh it in short steps, for as long as `may_scan` allows."""
        while may_scan() and (scan := self._scan or Scan.of_stalest(self._shard)):
            self._scan = scan
            if scan.step():
                self._scan = None
                for experiment, tally in scan.tallies():
                    reports[partition_of(experiment, self._partitions)].details[experiment] = tally
