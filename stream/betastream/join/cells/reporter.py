"""Turns a shard's changes into reports."""

import numpy as np

from betastream.join.shard import Shard
from betastream.join.store.layout import NO_CLOCK
from betastream.model.census import CELL, Census
from betastream.model.reports import Report, partition_of
from betastream.model.tallies import FACET, FACET_BITS, TOTAL, facets, pack, unpack


class Reporter:
    def __init__(self, shard: Shard, number: int, partitions: int, first_serial: int = 0) -> None:
        """`first_serial` must be far from any that another reporter of the shard has used."""
        self._shard, self._number, self._partitions, self._serial = shard, number, partitions, first_serial
        self._definitions = shard.definitions
        self._owed_whole = set(range(partitions))
        self._names_sent = 0
        self._clock_ms: int | None = None
        """As of the last report that left nothing out."""
        self.withheld: list[str] = []
        """As of the last report, the experiments being recounted. What was sent of them must not be used."""
        self._census: Census | None = None
        self._is_census_new = False

    def enclose(self, census: Census) -> None:
        """Have the next reports carry it."""
        self._census, self._is_census_new = census, True

    def resend(self, partition: int) -> None:
        self._owed_whole.add(partition)

    def report(self, position: int, stamp: str, most: int | None = None) -> list[Report]:
        """A report for each partition.

        With `most`, all but that many of the busiest experiments may wait, and the clock waits with them.
        """
        shard, self._serial = self._shard, self._serial + 1
        shard.look_for_recounts()
        withheld = [shard.names.names[code] for code in shard.withheld.nonzero()[0]]
        self._owed_whole |= {partition_of(name, self._partitions) for name in {*self.withheld} - {*withheld}}
        self.withheld = withheld
        if self._owed_whole or shard.definitions is not self._definitions:
            most, self._definitions = None, shard.definitions
        if self._owed_whole:
            shard.mark_changed(np.isin(shard.names.used["id"] % self._partitions, list(self._owed_whole)))
        changed = list(shard.changes(2 * self._number, most))
        if shard.clock_ms != NO_CLOCK and not shard.has_changes:
            self._clock_ms = max(shard.closed_ms, self._clock_ms or NO_CLOCK)
        reports = [self._begin(partition, position, stamp) for partition in range(self._partitions)]
        self._owed_whole, self._names_sent = set(), len(shard.names.names)
        self._is_census_new = False
        for experiment, (totals, detail), changes in changed:
            report = reports[partition_of(experiment, self._partitions)]
            if report.whole and (frozen := shard.frozen.experiments.get(experiment)):
                forgotten = unpack([frozen.cells])
                forgotten[:, FACET] |= 2 * self._number + 1 << FACET_BITS  # apart from cells that can change
                is_total = facets(forgotten) == TOTAL
                totals = np.concatenate([forgotten[is_total], totals])
                detail = np.concatenate([forgotten[~is_total], detail])
            report.cells[experiment], report.changes[experiment] = (pack(totals), pack(detail)), changes
        return reports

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
            changes={},
            archived={name for name in archived if partition_of(name, self._partitions) == partition},
            census=self._census_for(partition) if whole or self._is_census_new else None,
        )

    def _census_for(self, partition: int) -> Census | None:
        if self._census is None:
            return None
        cells = np.frombuffer(self._census.cells, CELL)
        is_wanted = (cells["experiment"] % self._partitions == partition) | (cells["experiment"] == 0)
        return Census(self._census.read_to_s, cells.compress(is_wanted).tobytes())
