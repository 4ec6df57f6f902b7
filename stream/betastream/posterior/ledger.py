"""Holds every shard's latest tallies for some experiments, and makes their snapshots."""

from dataclasses import dataclass, replace
from typing import Any

import orjson

from betastream import limits
from betastream.definitions.model import Definitions, Experiment
from betastream.instants import iso
from betastream.posterior.evidence import Counts
from betastream.posterior.gather import gather_counts, gather_detail
from betastream.posterior.snapshot import Assessment, assess, describe
from betastream.reports import Report
from betastream.tallies import Rows, Tally, name_id, unpack

SCHEMA = 1

_KEPT_ASSESSMENTS = 1_000
_ARM_ROW_BYTES = 450


@dataclass
class _Account:
    """Where a shard stands, as of the last report that followed on without a gap."""

    position: int = -1
    clock_ms: int | None = None
    stamp: str | None = None
    serial: int | None = None
    """None after a gap, until a whole report comes."""


class Ledger:
    def __init__(
        self, definitions: Definitions, shards: int, snapshot_bytes: int = limits.SNAPSHOT_BYTES
    ) -> None:
        self._snapshot_bytes = snapshot_bytes
        self._accounts = [_Account() for _ in range(shards)]
        self.progress = sum(account.position for account in self._accounts)
        """Rises with every record that any shard takes in, whichever workers do the work."""
        self.as_of_ms: int | None = None
        self._totals: dict[str, dict[int, Tally]] = {}
        self._details: dict[str, dict[int, Tally]] = {}
        self._archived: list[set[str]] = [set() for _ in range(shards)]
        self._names: dict[int, str] = {}
        self._assessed: set[str] = set()
        self.unassessed: set[str] = set()
        """Experiments with detail that no snapshot has used yet."""
        self.define(definitions)

    def define(self, definitions: Definitions) -> None:
        self.definitions, self._stamp = definitions, definitions.stamp()
        self._assessments: dict[str, tuple[str, list[str], Assessment]] = {}

    def take(self, report: Report) -> set[str]:
        """Returns the experiments that it changed: none if it is out of date, or follows a gap."""
        account = self._accounts[report.shard]
        if report.position < account.position:
            return set()
        if not report.whole and report.serial - 1 != account.serial:
            account.serial = None
            return set()
        self._accounts[report.shard] = _Account(report.position, report.clock_ms, report.stamp, report.serial)
        self.progress += report.position - account.position
        clocks = [account.clock_ms for account in self._accounts if account.clock_ms is not None]
        self.as_of_ms = min(clocks) if len(clocks) == len(self._accounts) else None
        self._names.update(zip(map(name_id, report.names), report.names, strict=True))
        changed = _replace(self._details, report.shard, report.details)
        self.unassessed |= changed
        if report.whole:
            changed |= self._archived[report.shard] ^ report.archived
            self._archived[report.shard] = report.archived
        return changed | _replace(self._totals, report.shard, report.totals)

    @property
    def lacking(self) -> list[int]:
        """Shards that owe a whole report. Until it comes, one still counts as it last stood."""
        return [shard for shard, account in enumerate(self._accounts) if account.serial is None]

    @property
    def disagreeing(self) -> list[int]:
        """Shards with no tallies under our definitions. Make no snapshot while there are any."""
        return [shard for shard, account in enumerate(self._accounts) if account.stamp != self._stamp]

    @property
    def counted(self) -> list[str]:
        return list(self._totals)

    def head(self, name: str, version: int, incomplete: bool) -> dict[str, Any]:
        """The fields of a snapshot that can change while its counts do not."""
        return {
            "schema": SCHEMA,
            "experiment": name,
            "version": version,
            "as_of": None if self.as_of_ms is None else iso(self.as_of_ms),
            "incomplete": incomplete,
        }

    def body(self, name: str, held_weights: dict[str, float] | None, hurry: bool = False) -> dict[str, Any]:
        """The other fields. `held_weights` are the last that were published.

        In a hurry, new detail waits, if there is an earlier assessment to stand in or never was one.
        """
        experiment = self.definitions.experiment(name)
        counts = gather_counts(experiment, _rows(self._totals.get(name, {})), self._names)
        primary = experiment.primary_among(list(counts.metrics))
        metric = primary or next(iter(counts.metrics))
        shown = _fitting(experiment, counts, metric, self._snapshot_bytes)
        body = describe(experiment, shown, self._assessment(name, metric, counts, hurry), held_weights)
        if len(shown.metrics) < len(counts.metrics):
            body["omitted_metrics"] = sorted(counts.metrics.keys() - shown.metrics.keys())
        return body | {"archived": experiment.archived and all(name in each for each in self._archived)}

    def _assessment(self, name: str, metric: str, counts: Counts, hurry: bool) -> Assessment | None:
        """It is the slow part, and stands until new detail comes. The least recently used are let go."""
        if name not in self._details or (hurry and name not in self._assessed):
            return None
        kept = self._assessments.pop(name, None)
        if kept is None or kept[:2] != (metric, counts.arms) or (name in self.unassessed and not hurry):
            self.unassessed.discard(name)
            self._assessed.add(name)
            detail = gather_detail(metric, counts.arms, _rows(self._details[name]), self._names)
            kept = (
                metric,
                counts.arms,
                assess(self.definitions.experiment(name), metric, counts, detail, self.as_of_ms),
            )
        self._assessments[name] = kept
        if len(self._assessments) > _KEPT_ASSESSMENTS:
            del self._assessments[next(iter(self._assessments))]
        return kept[2]


def weights_of(body: dict[str, Any]) -> dict[str, float]:
    return {arm["arm"]: arm["weight"] for arm in body["arms"]}


def _replace(held: dict[str, dict[int, Tally]], shard: int, tallies: dict[str, Tally]) -> set[str]:
    changed = set()
    for experiment, tally in tallies.items():
        by_shard = held.setdefault(experiment, {})
        if by_shard.get(shard) != tally:
            by_shard[shard] = tally
            changed.add(experiment)
    return changed


def _rows(by_shard: dict[int, Tally]) -> Rows:
    return unpack([part for tally in by_shard.values() for part in tally])


def _fitting(experiment: Experiment, counts: Counts, primary: str, snapshot_bytes: int) -> Counts:
    """With as many metrics as fit in a record: the primary, then the declared ones, then the rest."""
    if len(counts.metrics) == 1:
        return counts
    each_bytes = len(orjson.dumps(counts.arms)) + _ARM_ROW_BYTES * len(counts.arms) + 1
    room = max(snapshot_bytes * 3 // 4 // each_bytes - 1, 2)
    kept = sorted(counts.metrics, key=lambda name: (name != primary, name not in experiment.metrics))[:room]
    return replace(counts, metrics={name: counts.metrics[name] for name in sorted(kept)})
