"""Counts rows that each stand for many units, at the cost of one.

A shard counts one representative for each row, and its cells are multiplied. Representatives whose cells may
be added up share a stand-in experiment: those of one experiment, one count and one second. With all its units
in one second a stand-in has no periods to join, so the posterior cuts them as it would for the real units.
"""

from collections import defaultdict
from typing import Any

import numpy as np
from msgspec.structs import replace

from betastream.decode.names import Names
from betastream.definitions.model import Definitions
from betastream.errors import BetastreamError
from betastream.join.shard import Shard
from betastream.model.facts import Block
from betastream.model.reports import Report
from betastream.model.routing import concatenate
from betastream.model.tallies import TOTAL, UNITS, Rows, facets, merged, pack
from betastream.posterior.ledger import Ledger, omits
from betastream.replay.batch import Part

_MOST_IN_A_SUM = 2.0**63


class Totals:
    def __init__(self, definitions: Definitions, names: Names, as_of_ms: int) -> None:
        self._definitions, self._names, self._as_of_ms = definitions, names, as_of_ms
        self._cells: defaultdict[str, list[Rows]] = defaultdict(list)
        self._sums: defaultdict[str, float] = defaultdict(float)
        self._named: set[str] = set()

    def add(self, parts: list[Part]) -> None:
        """The first part holds each representative's assignment, and the others the rest of its facts."""
        parts = [part.keep(part.counts > 0) for part in parts if part.counts is not None]
        enrolled, counts = parts[0].block.facts, parts[0].counts
        if counts is None or not len(counts):
            return
        alike = np.column_stack([enrolled["experiment"], counts, enrolled["time_ms"] // 1000])
        kinds, kind_of = np.unique(alike, axis=0, return_inverse=True)
        stand_ins = {
            f"\0{number}": (parts[0].block.names[code], count)
            for number, (code, count, _) in enumerate(kinds.tolist())
        }
        block = concatenate([part.block for part in parts])
        order = enrolled["unit_low"].argsort()
        owners = order[enrolled["unit_low"][order].searchsorted(block.facts["unit_low"])]
        block.facts["experiment"] = len(block.names) + kind_of[owners]
        experiments = {name: self._definitions.experiment(real) for name, (real, _) in stand_ins.items()}
        shard = Shard(replace(self._definitions, experiments=experiments))
        shard.advance(self._as_of_ms)
        shard.add(Block(block.facts, [*block.names, *stand_ins]))
        self._named.update(block.names)
        for name, cells, _ in shard.changes():
            self._keep(np.concatenate(cells), *stand_ins[name])

    def snapshots(self) -> list[dict[str, Any]]:
        """As `Engine.snapshots`."""
        stamp, changes = self._definitions.stamp(), dict.fromkeys(self._cells, 1)
        report = Report(0, 1, self._as_of_ms, stamp, 1, True, list(self._named), changes, set())
        for name, pieces in self._cells.items():
            rows = merged(np.concatenate(pieces))
            is_total = facets(rows) == TOTAL
            report.cells[name] = pack(rows[is_total]), pack(rows[~is_total])
        ledger = Ledger(self._definitions, 1)
        ledger.take(report)
        bodies = {
            name: ledger.body(name, None) for name in sorted({*changes, *self._definitions.experiments})
        }
        return [
            ledger.head(name, 1, omits(body) or self._names.incomplete(name)) | body
            for name, body in bodies.items()
        ]

    def _keep(self, rows: Rows, experiment: str, count: int) -> None:
        self._sums[experiment] += float(np.abs(rows[:, UNITS:]).max()) * count
        if self._sums[experiment] >= _MOST_IN_A_SUM:
            raise BetastreamError(
                f"experiment {experiment!r} has too many units to add up: the limit is 10^14, "
                "or less where they have probabilities"
            )
        rows[:, UNITS:] *= count
        self._cells[experiment].append(rows)
