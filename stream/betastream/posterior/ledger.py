"""Holds every shard's latest cells for some experiments, and makes their snapshots."""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Any

from betastream.definitions.model import Definitions
from betastream.model import limits
from betastream.model.instants import iso
from betastream.model.reports import Report
from betastream.model.tallies import name_id
from betastream.posterior import sizing
from betastream.posterior.assessment import Assessment, assess, put_off
from betastream.posterior.checks import Check, losses
from betastream.posterior.deciding.claims import Claims
from betastream.posterior.evidence.censuses import Censuses
from betastream.posterior.evidence.counts import Counts
from betastream.posterior.evidence.gather import gather_counts
from betastream.posterior.evidence.pages import Pages
from betastream.posterior.snapshot import describe

SCHEMA = 1

_KEPT_ASSESSMENTS = 1_000
_NEVER_MS = 1 << 60


@dataclass
class _Standing:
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
        self._standings = [_Standing() for _ in range(shards)]
        self.progress = sum(standing.position for standing in self._standings)
        """Rises with every record that any shard takes in, whichever workers do the work."""
        self.as_of_ms: int | None = None
        self._pages: dict[str, Pages] = {}
        self._archived: list[set[str]] = [set() for _ in range(shards)]
        self._names: dict[int, str] = {}
        self._censuses = Censuses(shards)
        self.claims: dict[str, Claims] = {}
        """What each experiment's snapshots have claimed. Put in those of an earlier owner."""
        self._expiries_ms: dict[str, int] = {}
        self.unassessed: set[str] = set()
        """Experiments whose latest assessment lacks some of their cells."""
        self.define(definitions)

    def define(self, definitions: Definitions) -> None:
        self.definitions, self._stamp = definitions, definitions.stamp()
        self._assessments: dict[str, Assessment] = {}
        self._unmatched: dict[str, Check] = {}
        """Each is made once for a census, which comes less often than an assessment."""

    def take(self, report: Report) -> set[str]:
        """Returns the experiments that it changed: none if it is out of date, or follows a gap."""
        standing = self._standings[report.shard]
        if report.position < standing.position:
            return set()
        if not report.whole and report.serial - 1 != standing.serial:
            standing.serial = None
            return set()
        self._standings[report.shard] = _Standing(
            report.position, report.clock_ms, report.stamp, report.serial
        )
        self.progress += report.position - standing.position
        clocks = [standing.clock_ms for standing in self._standings if standing.clock_ms is not None]
        self.as_of_ms = min(clocks) if len(clocks) == len(self._standings) else None
        self._names.update(zip(map(name_id, report.names), report.names, strict=True))
        changed = set(report.cells)
        if report.whole:
            for pages in self._pages.values():
                pages.drop(report.shard)
            changed |= self._archived[report.shard] ^ report.archived
            self._archived[report.shard] = report.archived
        for name, cells in report.cells.items():
            if name not in self._pages:
                self._pages[name] = Pages()
            self._pages[name].file(report.shard, *cells)
        if report.census and (surveyed := self._censuses.take(report.shard, report.census)) is not None:
            changed |= self._pages.keys() & map(self._names.get, surveyed)
            self._unmatched = {}
        self.unassessed |= changed
        return changed

    @property
    def lacking(self) -> list[int]:
        """Shards that owe a whole report. Until it comes, one still counts as it last stood."""
        return [shard for shard, standing in enumerate(self._standings) if standing.serial is None]

    @property
    def disagreeing(self) -> list[int]:
        """Shards with no tallies under our definitions. Make no snapshot while there are any."""
        return [shard for shard, standing in enumerate(self._standings) if standing.stamp != self._stamp]

    @property
    def counted(self) -> list[str]:
        return list(self._pages)

    def has_expired(self, name: str) -> bool:
        """Whether the clock has moved so far that the experiment is due to be assessed again."""
        return self.as_of_ms is not None and self._expiries_ms.get(name, self.as_of_ms) < self.as_of_ms

    def head(self, name: str, version: int, incomplete: bool, founded: int = 0) -> dict[str, Any]:
        """The fields of a snapshot that can change while its counts do not."""
        return {
            "schema": SCHEMA,
            "experiment": name,
            "version": version,
            "founded": founded,
            "as_of": None if self.as_of_ms is None else iso(self.as_of_ms),
            "detail_age_ms": 0,
            "incomplete": incomplete,
        }

    def body(self, name: str, held_weights: dict[str, float] | None) -> dict[str, Any]:
        """The other fields. `held_weights` are the last that were published."""
        steps = self.body_in_steps(name, held_weights)
        try:
            while True:
                next(steps)
        except StopIteration as end:
            return dict(end.value)

    def body_in_steps(
        self, name: str, held_weights: dict[str, float] | None, hurry: bool = False
    ) -> Generator[int, None, dict[str, Any]]:
        """Each step gives roughly the number of cells that it read. Reports may be taken between them.

        In a hurry the last assessment stands, if it is of the same arms and metrics, or there never was one.
        """
        experiment, pages = self.definitions.experiment(name), self._pages.get(name) or Pages()
        as_of_ms, archived = (
            self.as_of_ms,
            experiment.archived and all(name in each for each in self._archived),
        )
        pages.read_totals()
        everything = gather_counts(experiment, pages.totals, self._names)
        counts = sizing.with_fewer_metrics(experiment, everything, self._snapshot_bytes)
        kept = self._assessments.pop(name, None)
        fits = (
            kept is not None and kept.arms == counts.arms and kept.comparisons.keys() == counts.metrics.keys()
        )
        if hurry and name not in self.claims:
            self.unassessed.add(name)
            kept = put_off(experiment, counts)
        elif kept is None or not fits or (not hurry and (name in self.unassessed or self.has_expired(name))):
            self.unassessed.discard(name)
            yield from pages.read_detail()
            yield len(pages.totals)
            claims = self.claims.get(name, Claims())
            kept = yield from assess(experiment, counts, pages.detail, self._names, as_of_ms, claims)
            kept.checks |= self._losses(name, counts, kept.to_remember)
            self.claims[name] = kept.to_remember
            self._expiries_ms[name] = (kept.expires_ms or _NEVER_MS) if as_of_ms is not None else -_NEVER_MS
        if name in self.claims:
            self._keep(name, kept)
        body = yield from describe(experiment, counts, kept, held_weights)
        body["archived"] = archived
        sizing.fit(experiment, body, list(everything.metrics), self._snapshot_bytes)
        return body

    def _losses(self, name: str, counts: Counts, claims: Claims) -> dict[str, Check]:
        if not self._censuses.are_in:
            return {}
        own, shared = self._censuses.of(name_id(name)), self._censuses.of(0)
        everyone_enrols = losses.enrols_everyone(self.definitions.experiment(name), claims)
        check = self._unmatched.get(name) or losses.unmatched(
            counts, everyone_enrols, own, shared, self._names
        )
        if check["state"] != "too_little_data":
            self._unmatched[name] = check
        returning = losses.returning(own)
        return {"unmatched": check} | ({"returning": returning} if returning else {})

    def _keep(self, name: str, assessment: Assessment) -> None:
        """The least recently used are let go."""
        self._assessments[name] = assessment
        if len(self._assessments) > _KEPT_ASSESSMENTS:
            del self._assessments[oldest := next(iter(self._assessments))]
            self._pages.get(oldest, Pages()).put_away()


def weights_of(body: dict[str, Any], before: dict[str, float] | None) -> dict[str, float]:
    """Those to hold if outcomes stop. A served arm's weight of 1 must not outlast `serve`."""
    if body["allocation"]["serve"] is not None:
        return before or {}
    return {arm["arm"]: arm["weight"] for arm in body["arms"]}


def omits(body: dict[str, Any]) -> bool:
    return "omitted_metrics" in body or "omitted_arms" in body
