"""Decides what to publish for one partition of the experiments, and when. It sends nothing itself."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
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

# An unchanged snapshot goes out again this often, with a later `as_of`. That also replaces any older one
# that a paused worker has left last on the topic.
_REFRESH_MS, _REFRESHES_A_SECOND = 2_000, 100
_STORE_MS = 2_000
# The least time between snapshots. Conversions count only when a window closes, so they are in no hurry.
_REST_MS = {"exclude": 0, "failure": 400}
# Established experiments go ahead of a flood of new undeclared ones.
_HEAD_START = 100
# With this many waiting, counts go first, and only one turn in so many is for a quiet experiment's checks.
_BEHIND_EXPERIMENTS, _PUT_OFF_EVERY, _BUSY_CHANGES = 100, 25, 2_000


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
            changes = report.changes.get(name, 0)
            self.agenda.add(name, changes + (_HEAD_START if changes and name in self._published else 0))
            if changes and read_ms is not None:
                self._read_ms.setdefault(name, read_ms)

    def changes(self, now_ms: int, least_rest_ms: float = 0) -> Iterator[Publication]:
        """Snapshots of changed experiments, each made as it is asked for."""
        if self.ledger.disagreeing:
            return
        passed_over = 0
        for turn in range(self.waiting):
            put_off = bool(self._put_off) and (not self.agenda or turn % _PUT_OFF_EVERY == _PUT_OFF_EVERY - 1)
            if not (put_off or self.agenda) or passed_over > _BEHIND_EXPERIMENTS:
                return
            name, changes = (self._put_off if put_off else self.agenda).pop()
            if not self._is_ahead_of(name) or self._is_resting(name, now_ms, least_rest_ms):
                (self._put_off if put_off else self.agenda).add(name, changes)
                passed_over += 1
                continue
            # One that another worker published may have a verdict, which must not lapse.
            inherited = name in self._table and name not in self._published
            hurry = self.is_behind and changes < _BUSY_CHANGES and not (put_off or inherited)
            made = self._remake(name, now_ms, hurry)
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
            yield self._publish(name, last, orjson.loads(last.body) if last.unstored else None, False, now_ms)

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

    def _is_resting(self, name: str, now_ms: int, least_ms: float) -> bool:
        last = self._published.get(name)
        return last is not None and 0 <= now_ms - last.sent_ms < max(last.rest_ms, least_ms)

    def _remake(self, name: str, now_ms: int, hurry: bool) -> Publication:
        last = self._published.get(name)
        stored_weights = self._table[name]["weights"] if name in self._table else None
        body = self.ledger.body(name, last.weights if last else stored_weights, hurry)
        figures = _figures(body)
        self.figures.subtract(dict(last.figures if last else ()))
        self.figures.update(dict(figures))
        encoded = orjson.dumps(body)
        fresh = _Published(
            bytes(memoryview(encoded)),  # a copy, as orjson's own has spare room at its end
            0,
            0,
            last.stored_ms if last else 0,
            weights_of(body),
            "omitted_metrics" in body,
            min(_REST_MS[metric["missing"]] for metric in body["metrics"].values()),
            last is None or last.unstored or encoded != last.body,
            figures,
        )
        return self._publish(name, fresh, body, last is None or encoded != last.body, now_ms)

    def _publish(
        self, name: str, published: _Published, body: dict[str, Any] | None, changed: bool, now_ms: int
    ) -> Publication:
        head = self.ledger.head(name, self._version, published.omits_metrics or self._names.incomplete(name))
        published.version, published.sent_ms = head["version"], now_ms
        self._published.pop(name, None)
        self._published[name] = published
        row = None
        if body is not None and published.unstored and now_ms - published.stored_ms >= _STORE_MS:
            row, published.unstored, published.stored_ms = _row(published.version, body), False, now_ms
        snapshot = orjson.dumps(head)[:-1] + b"," + published.body[1:]
        whole = head | body if changed and body is not None else None
        return Publication(name, snapshot, whole, row, self._read_ms.pop(name, None))


def _row(version: int, body: dict[str, Any]) -> Row:
    shapes = {
        name: {arm["arm"]: {"alpha": arm["alpha"], "beta": arm["beta"]} for arm in metric["arms"]}
        for name, metric in body["metrics"].items()
    }
    return {"format": stored.FORMAT, "version": version, "weights": weights_of(body), "metrics": shapes}


def _figures(body: dict[str, Any]) -> tuple[tuple[str, int], ...]:
    arms = [arm for metric in body["metrics"].values() for arm in metric["arms"]]
    units = [(field, sum(arm[field] for arm in arms)) for field in ("units", "pending", "missing", "late")]
    return (*units, *((name, 1) for name, check in body["checks"].items() if check["state"] == "warning"))
