"""One chaos run: overlapping faults, a calm whenever the workers fall behind, and a verdict."""

import asyncio
import copy
import json
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from random import Random

import psutil

from betastream.errors import BetastreamError
from betastream.kafka.admin.topics import Topics
from betastream.kafka.connect.cluster import Cluster
from betastream.kafka.local import LocalKafka
from load.chaos import events
from load.chaos.faults import DISK_FAULTS, FAULTS, Stage, compact_eagerly, patiently
from load.chaos.fleet import Seat, stopped
from load.chaos.judge import Judge, read_events
from load.chaos.link import Link
from load.chaos.sender import Sender
from load.harness import admin
from load.state import gauge

_WORKERS = 3
_GAP_S = 0.5, 2.5
# Faults that strike a pipeline at a standstill would find no write in flight.
_MOST_BEHIND_S = 13
# Time for a stuck worker to fail /livez, be replaced and recover.
_CATCH_UP_S = 100
_EXPLAIN_S = 25
_SETTLE_S = 45
_WORKING_BYTES = 110 << 20


class Chaos:
    def __init__(self, kafka: LocalKafka, folder: Path, seed: int, units_per_second: int) -> None:
        self._random = Random(seed)
        self._began = time.time()
        self._judge = Judge()
        self._faults: list[asyncio.Task[None]] = []
        cluster, topics = Cluster(kafka.brokers), Topics("chaos")
        ports = [node.port for node in kafka.nodes]
        seats = [Seat(topics.name, folder / f"seat-{number}", Link(ports)) for number in range(_WORKERS)]
        self._stage = Stage(kafka, cluster, topics, seats, events.definitions(self._random))
        self._sender = Sender(cluster, topics.name, units_per_second, seed)

    async def run(self, faults: Sequence[str]) -> None:
        """Raises BetastreamError, with the evidence, unless every count is right."""
        stage, topics = self._stage, self._stage.topics
        await admin.create(stage.cluster, [topics.assignments], 3, {})
        await admin.create(stage.cluster, [topics.outcomes], 2, {})
        async with AsyncExitStack() as stack:
            for seat in stage.seats:
                seat.config.write_text(stage.definitions)
                await stack.enter_async_context(seat.link.open())
            stack.callback(self._report_restarts)
            tasks = await stack.enter_async_context(asyncio.TaskGroup())
            background = [tasks.create_task(seat.supervise()) for seat in stage.seats]
            await self._all_ready()
            if DISK_FAULTS.intersection(faults):
                await self._tighten_budgets()
            await compact_eagerly(stage)
            background.append(tasks.create_task(self._judge.watch(stage.cluster.brokers, topics.snapshots)))
            sending = tasks.create_task(self._sender.run())
            await self._strike(faults)
            self._sender.enrolling = False
            await sending
            await self._verdict()
            on_disk = sum(gauge(seat.worker, "disk_bytes") for seat in stage.seats if seat.worker)
            self._say(f"the workers have {on_disk:,.0f} bytes of units on disk")
            await self._plant()
            for task in background:
                task.cancel()
        self._say(f"PASSED: {len(faults)} faults, no count off by one. {dict(Counter(faults))}")

    async def _strike(self, faults: Sequence[str]) -> None:
        async with asyncio.TaskGroup() as striking:
            for number, name in enumerate(faults, 1):
                if self._judge.as_of < time.time() - _MOST_BEHIND_S:
                    await self._catch_up(time.time())
                self._say(f"fault {number}: {name} (as_of is {time.time() - self._judge.as_of:.0f} s behind)")
                fault = FAULTS[name](self._stage, Random(self._random.getrandbits(64)))
                self._faults.append(striking.create_task(fault))
                await asyncio.sleep(self._random.uniform(*_GAP_S))

    async def _tighten_budgets(self) -> None:
        """To working room alone, so that each worker sends all its units to disk every second."""
        seats = self._stage.seats
        idle_bytes = min(
            psutil.Process(seat.worker.process.pid).memory_info().rss for seat in seats if seat.worker
        )
        async with stopped(seats):
            for seat in seats:
                seat.budget_bytes = idle_bytes + _WORKING_BYTES
        await self._all_ready()
        self._say(f"each worker has a budget of {idle_bytes + _WORKING_BYTES >> 20} MiB")

    async def _all_ready(self) -> None:
        deadline = time.time() + _CATCH_UP_S
        while not all([await seat.passes("readyz") for seat in self._stage.seats]):
            if time.time() > deadline:
                raise BetastreamError(f"the workers did not start: {await self._health()}")
            await asyncio.sleep(0.25)

    async def _catch_up(self, moment: float) -> None:
        """Once the faults are over, `as_of` must move on. A worker that holds it back must not look live."""
        began = calm_since = time.time()
        while not await _within(_EXPLAIN_S, lambda: self._judge.as_of > moment):
            if not all(fault.done() for fault in self._faults):
                calm_since = time.time()
                continue
            clocks = {name: snapshot["as_of"] for name, snapshot in self._judge.kept.items()}
            self._say(f"still at {clocks}; {await self._health()}")
            if time.time() >= calm_since + _CATCH_UP_S:
                raise BetastreamError(f"as_of stood still for {_CATCH_UP_S} s with no fault in force")
        self._say(f"caught up in {time.time() - began:.0f} s")

    async def _verdict(self) -> None:
        judge = self._judge
        # The last window, and the second by which it may close late.
        await self._catch_up(time.time() + events.LONGEST_SHORT_WINDOW_S + 1)
        await self._recount()
        await _within(_SETTLE_S, lambda: not judge.differences())
        if wrong := judge.differences() + judge.offences():
            raise BetastreamError("\n".join([f"{len(wrong)} findings:", *wrong[:20], *wrong[20:][-10:]]))
        self._say(
            f"the counts of {judge.events:,} events are exact; {judge.snapshots:,} snapshots were sound"
        )

    async def _plant(self) -> None:
        """Show that the judge can fail: an event that no worker counts, and a unit counted twice."""
        stage, judge = self._stage, self._judge
        async with stopped(stage.seats), stage.cluster.producer() as producer:
            lost = events.enrolment("trial", "planted", int(time.time() * 1000))
            await producer.send_and_wait(stage.topics.assignments, lost)
            doubled = copy.deepcopy(judge.kept["bandit"])
            doubled["version"] *= 2
            doubled["arms"][0]["assigned"] += 1
            await producer.send_and_wait(stage.topics.snapshots, json.dumps(doubled).encode(), b"bandit")
            await self._recount()
            await _within(_SETTLE_S, lambda: judge.kept["bandit"] == doubled)
        for what, experiment in ("lost", "trial"), ("doubled", "bandit"):
            if not (caught := [line for line in judge.differences() if line.startswith(experiment)]):
                raise BetastreamError(f"the judge missed a planted {what} event")
            self._say(f"a planted {what} event was caught: {caught[0]}")

    async def _recount(self) -> None:
        stage, brokers = self._stage, self._stage.cluster.brokers
        assignments = await patiently(lambda: read_events(brokers, stage.topics.assignments, "arm"))
        outcomes = await patiently(lambda: read_events(brokers, stage.topics.outcomes, "success"))
        as_of_ms = int(self._judge.as_of * 1000)
        # In a thread, because the workers' links run on this loop.
        await asyncio.to_thread(self._judge.recount, stage.definitions, assignments, outcomes, as_of_ms)

    async def _health(self) -> str:
        return "; ".join([await seat.health() for seat in self._stage.seats])

    def _report_restarts(self) -> None:
        restarts = sum((seat.restarts for seat in self._stage.seats), Counter[str]())
        for reason, count in restarts.most_common(12):
            self._say(f"restarted {count} time(s): {reason}")

    def _say(self, line: str) -> None:
        print(f"{time.strftime('%T')} {time.time() - self._began:4.0f} s  {line}", flush=True)


async def _within(seconds: float, condition: Callable[[], bool]) -> bool:
    deadline = time.time() + seconds
    while not (met := condition()) and time.time() < deadline:
        await asyncio.sleep(0.2)
    return met
