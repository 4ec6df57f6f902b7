"""Decides what to publish for one partition of the experiments, and when. It sends nothing itself."""

import random
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, NamedTuple

import orjson

from betastream import stored
from betastream.definitions.model import Definitions
from betastream.events.names import Names
from betastream.posterior.ledger import Ledger, weights_of
from betastream.reports import Report, partition_of
from betastream.worker.agenda import Agenda
from betastream.worker.control import Manifest

Row = dict[str, Any]
"""An experiment's value in the `arms` table."""
_Body = dict[str, Any]

# An unchanged snapshot goes out again this often, with a later `as_of`. That also replaces any older one
# that a paused worker has left last on the topic.
_REFRESH_MS, _REFRESHES_A_SECOND = 2_000, 100
_STORE_MS = 2_000
# The least time between snapshots. Conversions count only when a window closes, so they are in no hurry.
_REST_MS = {"exclude": 0, "failure": 400}
# Established experiments go ahead of a flood of new undeclared ones.
_HEAD_START = 100
# With this many waiting, counts go first, and only one turn in so many is for a quiet experiment's checks.
_BEHIND_EXPERIMENTS, _PUT_OFF_EVERY, _BUSY_CHANGES = 100, 100, 2_000
# Checks cost five times the rest of a snapshot. The spread keeps experiments from all being due together.
_CHECK_REST_MS = 600, 1_400
_COUNTED = ("units", "pending", "missing", "late")
_counted = itemgetter(*_COUNTED)


class Publication(NamedTuple):
    experiment: str
    snapshot: bytes
    changed: dict[str, Any] | None
    """The snapshot again, unless it is only a refresh."""
    row: Row | None
    """If the table is due for it."""
    read_ms: int | None


@dataclass(slots=True)
class _Published:
    body: bytes
    version: int
    sent_ms: int
    stored_ms: int
    check_ms: int
    """When its checks may next be worked out."""
    weights: dict[str, float]
    omits_metrics: bool
    rest_ms: int
    unstored: bool
    figures: tuple[tuple[str, int], ...]


class Publisher:
    def __init__(
        self, partition: int, manifest: Manifest, ledger: Ledger, names: Names, table: Mapping[str, Row]
    ) -> None:
        self._partition, self._manifest, self._names, self._table = partition, manifest, names, table
        self.ledger = ledger
        self.agenda = Agenda()
        self._put_off = Agenda()
        """Those whose counts are out, but not yet their checks."""
        self.figures = Counter[str]()
        """Sums over the published experiments: units by state, and each check's warnings."""
        self._published: dict[str, _Published] = {}
        """The one sent longest ago first."""
        self._read_ms: dict[str, int] = {}
        self._refreshed_ms = 0
        self.define(ledger.definitions)

    def __len__(self) -> int:
        return len(self._published)

    @property
    def waiting(self) -> int:
        return len(self.agenda) + len(self._put_off)

    @property
    def is_behind(self) -> bool:
        return len(self.agenda) > _BEHIND_EXPERIMENTS

    def define(self, definitions: Definitions) -> None:
        self.ledger.define(definitions)
        partitions = self._manifest.tally_partitions
        declared = [
            name for name in definitions.experiments if partition_of(name, partitions) == self._partition
        ]
        for name in (*declared, *self._published):
            self.agenda.add(name, _HEAD_START)

    def take(self, report: Report, read_ms: int | None) -> None:
        for name in self.ledger.take(report):
            if name in self._published and name not in report.totals and not report.whole:
                self._put_off.add(name, 0)
                continue
            changes = report.changes.get(name, 0)
            self.agenda.add(name, changes + (_HEAD_START if changes and name in self._published else 0))
            if changes and read_ms is not None:
                self._read_ms.setdefault(name, read_ms)

    def changes(self, now_ms: int) -> Iterator[Publication]:
        """Snapshots of changed experiments, each made as it is asked for."""
        if self.ledger.disagreeing:
            return
        passed_over = 0
        for turn in range(self.waiting):
            put_off = bool(self._put_off) and (not self.agenda or turn % _PUT_OFF_EVERY == _PUT_OFF_EVERY - 1)
            if not (put_off or self.agenda) or passed_over > _BEHIND_EXPERIMENTS:
                return
            name, changes = (self._put_off if put_off else self.agenda).pop(now_ms)
            if put_off and name not in self.ledger.unassessed:
                continue
            last = self._published.get(name)
            checked = last is not None and now_ms < last.check_ms <= now_ms + _CHECK_REST_MS[1]
            resting = last is not None and 0 <= now_ms - last.sent_ms < last.rest_ms
            if resting or (put_off and checked) or not self._is_ahead_of(name):
                (self._put_off if put_off else self.agenda).add(name, changes)
                passed_over += 1
                continue
            # One that another worker published may have a verdict, which must not lapse.
            inherited = last is None and name in self._table
            crowded = self.is_behind and changes < _BUSY_CHANGES and not (put_off or inherited)
            made = self._remake(name, now_ms, checked or crowded, store=not crowded)
            if name in self.ledger.unassessed:
                self._put_off.add(name, 0)
            yield made

    def refreshes(self, now_ms: int) -> Iterator[Publication]:
        if self.ledger.disagreeing:
            return
        share = _REFRESHES_A_SECOND / self._manifest.tally_partitions
        allowed = int(min(now_ms - self._refreshed_ms, _REFRESH_MS) * share / 1000)
        due: list[str] = []
        for name, last in self._published.items():
            if len(due) == allowed or now_ms - last.sent_ms < _REFRESH_MS:
                break
            if name not in self.agenda and self._is_ahead_of(name):
                due.append(name)
        if due:
            self._refreshed_ms = now_ms
        for name in due:
            last = self._published[name]
            yield self._publish(name, last, None, orjson.loads(last.body) if last.unstored else None, now_ms)

    def unstored_rows(self) -> Iterator[tuple[str, Row]]:
        for name, last in self._published.items():
            if last.unstored:
                yield name, _row(last.version, orjson.loads(last.body))

    @property
    def _version(self) -> int:
        return self._manifest.first_version + self.ledger.progress

    def _is_ahead_of(self, name: str) -> bool:
        """Two snapshots never share a version, and we never go back on one that another worker stored."""
        if last := self._published.get(name):
            return self._version > last.version
        return name not in self._table or self._version > self._table[name]["version"]

    def _remake(self, name: str, now_ms: int, hurry: bool, store: bool) -> Publication:
        last = self._published.get(name)
        held_weights = last.weights if last else self._table[name]["weights"] if name in self._table else None
        checks = not hurry and name in self.ledger.unassessed
        body = self.ledger.body(name, held_weights, hurry)
        for figure, count in last.figures if last else ():
            self.figures[figure] -= count
        for figure, count in (figures := _figures(body)):
            self.figures[figure] += count
        encoded = orjson.dumps(body)
        fresh = _Published(
            bytes(memoryview(encoded)),  # a copy, as orjson's own has spare room at its end
            0,
            0,
            last.stored_ms if last else 0,
            now_ms + random.randint(*_CHECK_REST_MS) if checks else last.check_ms if last else 0,
            weights_of(body),
            "omitted_metrics" in body,
            min(_REST_MS[metric["missing"]] for metric in body["metrics"].values()),
            last is None or last.unstored or encoded != last.body,
            figures,
        )
        changed = body if last is None or encoded != last.body else None
        return self._publish(name, fresh, changed, body if store else None, now_ms)

    def _publish(
        self, name: str, published: _Published, changed: _Body | None, to_store: _Body | None, now_ms: int
    ) -> Publication:
        head = self.ledger.head(name, self._version, published.omits_metrics or self._names.incomplete(name))
        published.version, published.sent_ms = head["version"], now_ms
        self._published.pop(name, None)
        self._published[name] = published
        row = None
        if to_store is not None and published.unstored and now_ms - published.stored_ms >= _STORE_MS:
            row, published.unstored, published.stored_ms = _row(published.version, to_store), False, now_ms
        snapshot = orjson.dumps(head)[:-1] + b"," + published.body[1:]
        return Publication(name, snapshot, changed and head | changed, row, self._read_ms.pop(name, None))


def _row(version: int, body: dict[str, Any]) -> Row:
    shapes = {
        name: {arm["arm"]: {"alpha": arm["alpha"], "beta": arm["beta"]} for arm in metric["arms"]}
        for name, metric in body["metrics"].items()
    }
    return {"format": stored.FORMAT, "version": version, "weights": weights_of(body), "metrics": shapes}


def _figures(body: dict[str, Any]) -> tuple[tuple[str, int], ...]:
    rows = [_counted(arm) for metric in body["metrics"].values() for arm in metric["arms"]]
    warnings = [(name, 1) for name, check in body["checks"].items() if check["state"] == "warning"]
    return (*zip(_COUNTED, map(sum, zip(*rows, strict=True)), strict=False), *warnings)
