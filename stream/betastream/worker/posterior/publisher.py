"""Decides what to publish for one partition of the experiments, and when. It sends nothing itself."""

import random
from collections import Counter
from collections.abc import Collection, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, NamedTuple

import msgspec
import orjson

from betastream.decode.names import Names
from betastream.definitions.model import Definitions
from betastream.model import stored
from betastream.model.reports import Report, partition_of
from betastream.posterior.deciding.claims import Claims
from betastream.posterior.deciding.serving import by_order, imposed
from betastream.posterior.ledger import Ledger, omits, weights_of
from betastream.worker.cluster.control import Manifest
from betastream.worker.pacing import Pacing
from betastream.worker.posterior.agenda import Agenda
from betastream.worker.webhooks.notices import Notice, Told

Row = dict[str, Any]
"""An experiment's value in the `arms` table."""
_Body = dict[str, Any]

_COUNTED = ("units", "pending", "missing", "late")
_counted = itemgetter(*_COUNTED)
_FIRST = 1 << 40
"""As a number of changes: ahead of every other experiment."""


class Publication(NamedTuple):
    experiment: str
    snapshot: bytes
    changed: dict[str, Any] | None
    """The snapshot again, unless it is only a refresh."""
    row: Row | None
    """If the table is due for it."""
    read_ms: int | None
    notices: Sequence[Notice] = ()


@dataclass(slots=True)
class _Published:
    body: bytes
    version: int
    sent_ms: int
    stored_ms: int
    assessed_ms: int
    assess_ms: int
    """When it may next be assessed."""
    claims: Claims
    told: Told
    weights: dict[str, float]
    omits: bool
    rest_ms: int
    unstored: bool
    figures: tuple[tuple[str, int], ...]
    as_of: str | None = None


class Publisher:
    def __init__(
        self,
        partition: int,
        manifest: Manifest,
        ledger: Ledger,
        names: Names,
        table: Mapping[str, Row],
        pacing: Pacing,
    ) -> None:
        self._partition, self._manifest, self._names, self._table = partition, manifest, names, table
        self.ledger, self._pacing = ledger, pacing
        self.agenda = Agenda()
        self._put_off = Agenda()
        """Those whose counts are out, but not yet their assessment."""
        self._making: dict[str, Generator[None, None, Publication]] = {}
        """Snapshots that are too large to make in one step."""
        self._paused_ms: dict[str, int] = {}
        self.figures = Counter[str]()
        """Sums over the published experiments: units by state, and each check's warnings."""
        self._published: dict[str, _Published] = {}
        """The one sent longest ago first."""
        self._read_ms: dict[str, int] = {}
        self._recounts: dict[int, tuple[int, set[str]]] = {}
        """For each shard, its position and what it withholds."""
        self._withheld: set[str] = set()
        self._refreshed_ms = 0
        self.define(ledger.definitions)

    def __len__(self) -> int:
        return len(self._published)

    @property
    def waiting(self) -> int:
        return len(self.agenda) + len(self._put_off) + len(self._making)

    def define(self, definitions: Definitions) -> None:
        before = self.ledger.definitions
        self.ledger.define(definitions)
        partitions = self._manifest.tally_partitions
        declared = [
            name for name in definitions.experiments if partition_of(name, partitions) == self._partition
        ]
        for name in (*declared, *self._published, *self._making):
            is_steered = before.experiment(name).steering != definitions.experiment(name).steering
            self.agenda.add(name, _FIRST if is_steered else self._pacing.head_start)
        self._making, self._paused_ms = {}, {}

    def settle(self, notice: Notice) -> None:
        """It need not be posted again."""
        if (last := self._published.get(notice.experiment)) and notice in last.told.pending:
            last.told.pending.remove(notice)
            last.unstored = True

    def take(self, report: Report, read_ms: int | None, withheld: Collection[str] = ()) -> None:
        """`withheld` are the experiments that the shard is recounting, which get no snapshot meanwhile."""
        changed = self.ledger.take(report)
        position, before = self._recounts.get(report.shard, (-1, set()))
        # A report that the ledger has passed over releases nothing.
        if (withheld or before) and report.position >= position and report.shard not in self.ledger.lacking:
            now = {
                name
                for name in withheld
                if partition_of(name, self._manifest.tally_partitions) == self._partition
            }
            self._recounts[report.shard] = report.position, now
            if now != before:
                self._withheld = set().union(*(names for _, names in self._recounts.values()))
                self._making = {name: steps for name, steps in self._making.items() if name not in now}
                changed |= before - now
        for name in changed:
            changes = report.changes.get(name, 0)
            head_start = self._pacing.head_start if changes and name in self._published else 0
            self.agenda.add(name, changes + head_start)
            if changes and read_ms is not None:
                self._read_ms.setdefault(name, read_ms)

    def changes(self, now_ms: int) -> Iterator[Publication | None]:
        """Snapshots of changed experiments, each made as it is asked for. None is a step towards one."""
        if self.ledger.disagreeing:
            return
        pacing, passed_over, turns = self._pacing, 0, self.waiting
        for name in list(self._making):
            # Timed from here, since the last step may itself have outlasted the pause.
            if not 0 <= now_ms - self._paused_ms.setdefault(name, now_ms) < pacing.step_pause_ms:
                yield self._step(name)
        while turns and passed_over <= pacing.most_passed_over:
            is_put_off = bool(self._put_off) and (not self.agenda or turns % pacing.put_off_every == 0)
            if agenda := self._put_off if is_put_off else self.agenda:
                name, changes = agenda.pop(now_ms)
                if name in self._withheld:  # `take` brings it back
                    if changes >= _FIRST:
                        yield from self._serve_meanwhile(name, now_ms)
                elif self._must_wait(name, is_put_off, now_ms):
                    agenda.add(name, changes)
                    passed_over += 1
                elif not is_put_off or name in self.ledger.unassessed or self.ledger.has_expired(name):
                    is_quiet = changes < pacing.busy_changes and not is_put_off
                    is_crowded_out = is_quiet and self.waiting > pacing.crowd
                    self._making[name] = self._remake(name, now_ms, is_crowded_out)
                    yield self._step(name)
            turns -= 1

    def _serve_meanwhile(self, name: str, now_ms: int) -> Iterator[Publication]:
        """The kill switch does not wait for a recount: the old figures go out again, with the served arm."""
        last, everyone = self._published.get(name), by_order(self.ledger.definitions.experiment(name))
        if last is None or everyone is None:
            return
        if not self._is_ahead_of(name):
            self.agenda.add(name, _FIRST)
            return
        body = imposed(orjson.loads(last.body), everyone)
        last.body = orjson.dumps(body)
        yield self._publish(name, self._head(name) | {"as_of": last.as_of}, last, body, None, now_ms)

    def _must_wait(self, name: str, is_put_off: bool, now_ms: int) -> bool:
        if name in self._making or not self._is_ahead_of(name):
            return True
        last = self._published.get(name)
        if last is None:
            return False
        return (is_put_off and _is_assessed(last, now_ms)) or 0 <= now_ms - last.sent_ms < last.rest_ms

    def _step(self, name: str) -> Publication | None:
        steps = self._making.pop(name)
        self._paused_ms.pop(name, None)
        try:
            next(steps)
        except StopIteration as end:
            made: Publication = end.value
            return made
        self._making[name] = steps
        return None

    def refreshes(self, now_ms: int) -> Iterator[Publication]:
        if self.ledger.disagreeing:
            return
        share = self._pacing.refreshes_a_second / self._manifest.tally_partitions
        allowed = int(min(now_ms - self._refreshed_ms, self._pacing.refresh_ms) * share / 1000)
        due: list[str] = []
        for name, last in self._published.items():
            if len(due) == allowed or now_ms - last.sent_ms < self._pacing.refresh_ms:
                break
            if name in self._withheld:
                continue
            if self.ledger.has_expired(name):
                self._put_off.add(name, 0)
            if name not in self.agenda and name not in self._making and self._is_ahead_of(name):
                due.append(name)
        if due:
            self._refreshed_ms = now_ms
        for name in due:
            last = self._published[name]
            unstored = orjson.loads(last.body) if last.unstored else None
            yield self._publish(name, self._head(name), last, None, unstored, now_ms)

    def unstored_rows(self) -> Iterator[tuple[str, Row]]:
        for name, last in self._published.items():
            if last.unstored:
                yield name, _row(last, orjson.loads(last.body))

    @property
    def _version(self) -> int:
        return self._manifest.first_version + self.ledger.progress

    def _is_ahead_of(self, name: str) -> bool:
        """Two snapshots never share a version, and we never go back on one that another worker stored."""
        if last := self._published.get(name):
            return self._version > last.version
        return name not in self._table or self._version > self._table[name]["version"]

    def _head(self, name: str) -> _Body:
        return self.ledger.head(
            name, self._version, self._names.incomplete(name), self._manifest.first_version
        )

    def _remake(self, name: str, now_ms: int, is_crowded_out: bool) -> Generator[None, None, Publication]:
        last, head, read_ms = self._published.get(name), self._head(name), self._read_ms.pop(name, None)
        held_weights = last.weights if last else None
        told = last.told if last else msgspec.convert(self._table.get(name, {}).get("told", {}), Told)
        if last is None and name in self._table:
            held_weights = self._table[name]["weights"]
            self.ledger.claims[name] = msgspec.convert(self._table[name].get("claims", {}), Claims)
        hurry = is_crowded_out or (last is not None and _is_assessed(last, now_ms))
        steps = self.ledger.body_in_steps(name, held_weights, hurry)
        cells, is_assessed = next(steps), name not in self.ledger.unassessed
        try:
            while True:
                if cells >= self._pacing.step_cells:
                    cells = 0
                    yield
                cells += next(steps)
        except StopIteration as end:
            body: _Body = end.value
        for figure, count in last.figures if last else ():
            self.figures[figure] -= count
        for figure, count in (figures := _figures(body)):
            self.figures[figure] += count
        encoded, claims = orjson.dumps(body), self.ledger.claims.get(name, Claims())
        only_conversions = all(metric["missing"] == "failure" for metric in body["metrics"].values())
        flips = told.flips.copy()
        news = told.follow(head | body, self.ledger.definitions.webhooks, now_ms)
        notices = news if last else [each for each in told.pending if each not in news] + news
        # Stored at once. Where nobody listens, a check that comes and goes is not worth a write.
        is_told = flips != told.flips and bool(self.ledger.definitions.webhooks)
        has_new_claim = last is None or last.claims != claims or is_told
        fresh = _Published(
            body=bytes(memoryview(encoded)),  # a copy, as orjson's own has spare room at its end
            version=0,
            sent_ms=0,
            stored_ms=last.stored_ms if last and not has_new_claim else 0,
            assessed_ms=now_ms,
            assess_ms=now_ms + random.randint(*self._pacing.assessment_ms),
            claims=claims,
            told=told,
            weights=weights_of(body, held_weights),
            omits=omits(body),
            rest_ms=self._pacing.rest_conversions_ms if only_conversions else 0,
            unstored=last is None or last.unstored or encoded != last.body or has_new_claim,
            figures=figures,
        )
        if last and not is_assessed:
            fresh.assessed_ms = last.assessed_ms
            head["detail_age_ms"] = now_ms - last.assessed_ms
        if not is_assessed:
            fresh.assess_ms = last.assess_ms if last else now_ms
            self._put_off.add(name, 0)
        changed = body if last is None or encoded != last.body else None
        return self._publish(
            name, head, fresh, changed, None if is_crowded_out and not is_assessed else body, now_ms
        )._replace(read_ms=read_ms, notices=notices)

    def _publish(
        self,
        name: str,
        head: _Body,
        published: _Published,
        changed: _Body | None,
        to_store: _Body | None,
        now_ms: int,
    ) -> Publication:
        head["incomplete"] |= published.omits
        published.version, published.as_of, published.sent_ms = head["version"], head["as_of"], now_ms
        self._published.pop(name, None)
        self._published[name] = published
        row = None
        if (
            to_store is not None
            and published.unstored
            and now_ms - published.stored_ms >= self._pacing.store_ms
        ):
            row, published.unstored, published.stored_ms = _row(published, to_store), False, now_ms
        snapshot = orjson.dumps(head)[:-1] + b"," + published.body[1:]
        return Publication(name, snapshot, changed and head | changed, row, None)


def _is_assessed(published: _Published, now_ms: int) -> bool:
    return published.assessed_ms <= now_ms < published.assess_ms


def _row(published: _Published, body: dict[str, Any]) -> Row:
    shapes = {
        name: {arm["arm"]: {"alpha": arm["alpha"], "beta": arm["beta"]} for arm in metric["arms"]}
        for name, metric in body["metrics"].items()
    }
    remembered: Row = msgspec.to_builtins(
        {"weights": published.weights, "claims": published.claims, "told": published.told}
    )
    return {"format": stored.FORMAT, "version": published.version, "metrics": shapes} | remembered


def _figures(body: dict[str, Any]) -> tuple[tuple[str, int], ...]:
    rows = [_counted(arm) for metric in body["metrics"].values() for arm in metric["arms"]]
    warnings = [(name, 1) for name, check in body["checks"].items() if check["state"] == "warning"]
    return (*zip(_COUNTED, map(sum, zip(*rows, strict=True)), strict=False), *warnings)
