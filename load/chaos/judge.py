"""Recounts the input topics and holds the snapshots to that. It shares no code with the product."""

import asyncio
import json
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

from aiokafka import AIOKafkaConsumer, ConsumerRecord

from tests import reference

Event = dict[str, Any]
Snapshot = dict[str, Any]


class Judge:
    def __init__(self) -> None:
        self.kept: dict[str, Snapshot] = {}
        """The highest version of each experiment, which readers keep."""
        self.last: dict[str, Snapshot] = {}
        """The last one written, which compaction keeps."""
        self.events = 0
        self._reversals: list[str] = []
        # For each snapshot: when it was written, its experiment and version, and the units that it counts.
        self._claims: list[tuple[int, str, int, int]] = []
        self._expected: dict[str, Any] = {}
        self._enrolled_ms: dict[str, list[int]] = {}

    @property
    def snapshots(self) -> int:
        return len(self._claims)

    @property
    def as_of(self) -> float:
        """The time, in seconds, that every experiment has reached."""
        return min(map(_as_of, self.kept.values()), default=0)

    def see(self, snapshot: Snapshot, written_ms: int) -> None:
        name, version = snapshot["experiment"], snapshot["version"]
        sums = [sum(arm["units"] for arm in metric["arms"]) for metric in snapshot["metrics"].values()]
        units = max(sum(arm["assigned"] for arm in snapshot["arms"]), *sums, 0)
        self._claims.append((written_ms, name, version, units))
        self.last[name] = snapshot
        before = self.kept.get(name, snapshot)
        if version >= before["version"]:
            self.kept[name] = snapshot
            if _as_of(snapshot) < _as_of(before):
                self._reversals.append(
                    f"{name}: as_of went back from {before['as_of']} in version {before['version']} "
                    f"to {snapshot['as_of']} in version {version}"
                )

    def recount(
        self, definitions: str, assignments: list[Event], outcomes: list[Event], as_of_ms: int
    ) -> None:
        """Each event carries the time of its record, which is when it was sent, as `record_time`."""
        self.events = len(assignments) + len(outcomes)
        self._expected = reference.count(definitions, assignments, outcomes, as_of_ms)
        first_ms: defaultdict[str, dict[str, int]] = defaultdict(dict)
        for event in sorted(assignments, key=lambda event: event["record_time"]):
            if "arm" in event and not event.get("withdrawn"):
                first_ms[event["experiment"]].setdefault(str(event["unit"]), event["record_time"])
        self._enrolled_ms = {name: list(units.values()) for name, units in first_ms.items()}

    def differences(self) -> list[str]:
        """How the final snapshots differ from the recount. Each line starts with the experiment."""
        expected = dict(_leaves(self._expected))
        for title, snapshots in ("the highest version", self.kept), ("the last record", self.last):
            found = dict(_leaves(reference.counts_in(snapshots.values())))
            if found != expected:
                return [
                    f"{path[0]}: {'.'.join(path[1:])} is {found.get(path)}, not {expected.get(path)}"
                    f" ({title})"
                    for path in sorted(found | expected)
                    if found.get(path) != expected.get(path)
                ]
        return []

    def offences(self) -> list[str]:
        """What snapshots along the way did wrong."""
        overcounts = [
            f"{name}: version {version} counts {units} units when {sent} had been sent"
            for written_ms, name, version, units in self._claims
            if units > (sent := bisect_right(self._enrolled_ms.get(name, []), written_ms))
        ]
        alarms = [
            f"{name}: it says that it is incomplete" for name, kept in self.kept.items() if kept["incomplete"]
        ]
        return overcounts + self._reversals + alarms

    async def watch(self, brokers: str, topic: str) -> None:
        async with _consumer(brokers, topic) as consumer:
            async for record in consumer:
                self.see(json.loads(record.value), record.timestamp)


async def read_events(brokers: str, topic: str, required: str) -> list[Event]:
    """The committed records of a topic that are objects with a unit and `required`, withdrawals or links.

    That is all the checking that the run's own broken records need.
    """
    records: list[ConsumerRecord] = []
    async with _consumer(brokers, topic) as consumer, asyncio.timeout(300):
        for partition, end in (await consumer.end_offsets(list(consumer.assignment()))).items():
            while await consumer.position(partition) < end:
                records += (await consumer.getmany(partition, timeout_ms=200)).get(partition, [])
    events = []
    for record in records:
        try:
            event = json.loads(record.value or b"null")
        except ValueError:
            continue
        if isinstance(event, dict) and "unit" in event and event.keys() & {required, "withdrawn", "same_as"}:
            events.append(event | {"record_time": record.timestamp})
    return events


def _consumer(brokers: str, topic: str) -> AIOKafkaConsumer:
    return AIOKafkaConsumer(
        topic,
        bootstrap_servers=brokers,
        auto_offset_reset="earliest",
        isolation_level="read_committed",
        request_timeout_ms=10_000,
    )


def _as_of(snapshot: Snapshot) -> float:
    return datetime.fromisoformat(snapshot["as_of"]).timestamp() if snapshot["as_of"] else 0


def _leaves(tree: Mapping[str, Any], path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from _leaves(value, (*path, key))
        else:
            yield (*path, key), value
