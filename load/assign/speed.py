"""Events and assignments a second, and the latency of an assignment."""

import asyncio
import itertools
import random
import sys
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import numpy as np

from betastream.errors import BetastreamError
from betastream.runtime.processes import LOOPBACK, Child, free_port, is_listening
from load.assign.scene import DEFINITIONS, staged, until
from load.assign.wire import EXPERIMENT, Connection, connected
from load.harness.bench import Bench
from load.harness.processes import cpu_s, pinned

BATCH = 500
CONNECTIONS = 32
PACED_RATE = 2_500
"""Or half of what the server can take, if that is less."""

_ARMS = ("blue", "control")
_ASSIGNED = f'{{"experiment":"{EXPERIMENT}","unit":"user-%d","arm":"%s","probability":0.5,"timestamp":%d}}'
_OUTCOME = f'{{"experiment":"{EXPERIMENT}","unit":"user-%d","success":%d,"timestamp":%d}}'

Ask = Callable[[Connection, str], Awaitable[dict[str, Any]]]


async def measure(bench: Bench, units: int, seconds: float) -> None:
    async with staged(bench, DEFINITIONS, 1) as scene:
        (worker,) = scene.team
        servers = {
            "a worker": (worker.url, [worker]),
            "serve and a worker": (scene.url, [worker, scene.server]),
        }
        halves = range(units // 2), range(units // 2, units)
        for (title, server), half in zip(servers.items(), halves, strict=True):
            print(f"/api/events, on {title}: {await _post(*server, half)}", flush=True)
        traffic = _Traffic(units, bench.seed)
        for title, (url, processes) in servers.items():
            for route, ask in (("/api/assign", Connection.assign), ("OFREP", Connection.flag)):
                print(f"{route}, on {title}: {await traffic.flat_out(url, processes, ask, seconds)}")
                rate = min(PACED_RATE, int(traffic.rate / 2))
                print(f"    at {rate:,} a second: {await traffic.paced(url, ask, rate, seconds)}", flush=True)
        await _counted(worker.url, units + traffic.new)
        print("the counts are right")
    address = f"http://{LOOPBACK}:{(port := free_port())}"
    command = [sys.executable, "-m", "load.assign.bare", str(port)]
    with pinned("the bare server", command, bench.folder / "bare.log", bench.core) as bare:
        await asyncio.to_thread(bare.wait_until, lambda: is_listening(port))
        print(f"aiohttp alone: {await traffic.flat_out(address, [bare], Connection.assign, seconds)}")


async def _counted(url: str, units: int) -> None:
    async with connected(url) as api:

        async def is_level() -> bool:
            return await api.assigned() == units

        await until(is_level, f"{units:,} units are counted")


def _batch(units: range) -> bytes:
    now_ms = time.time_ns() // 1_000_000
    assignments = ",".join(_ASSIGNED % (unit, _ARMS[unit % 2], now_ms) for unit in units)
    outcomes = ",".join(_OUTCOME % (unit, unit % 7 == 0, now_ms) for unit in units)
    return f'{{"assignments":[{assignments}],"outcomes":[{outcomes}]}}'.encode()


async def _post(url: str, processes: Sequence[Child], units: range) -> str:
    """The time runs until the worker has counted them too."""
    batches = iter([_batch(units[at : at + BATCH // 2]) for at in range(0, len(units), BATCH // 2)])
    async with connected(url) as api:
        await api.call("/api/events", b"{}")  # a server loads the decoder at its first batch
    began, spent_s, own_s = time.monotonic(), sum(map(cpu_s, processes)), cpu_s(processes[-1])

    async def post() -> None:
        async with connected(url) as api:
            for batch in batches:
                if rejected := (await api.call("/api/events", batch))["rejected"]:
                    raise BetastreamError(f"an event was rejected: {rejected[0]}")

    await asyncio.gather(*(post() for _ in range(8)))
    await _counted(url, units.stop)
    rates = _rates(2 * len(units), began, sum(map(cpu_s, processes)) - spent_s)
    return f"{rates}; {2 * len(units) / (cpu_s(processes[-1]) - own_s):,.0f} a CPU-second of the server"


def _rates(count: int, began: float, spent_s: float) -> str:
    return f"{count / (time.monotonic() - began):,.0f} a second, {count / spent_s:,.0f} a CPU-second"


class _Traffic:
    """Every second visit is by a stored unit, whose arm is checked."""

    def __init__(self, stored: int, seed: int) -> None:
        self._stored, self._random, self._visits = stored, random.Random(seed), itertools.count()
        self._fates: Counter[str] = Counter()
        self.new, self.rate = 0, 0.0

    async def flat_out(self, url: str, processes: Sequence[Child], ask: Ask, seconds: float) -> str:
        began, spent_s = time.monotonic(), sum(map(cpu_s, processes))

        async def visit() -> None:
            async with connected(url) as api:
                while time.monotonic() < began + seconds:
                    await self._visit(api, ask)

        await asyncio.gather(*(visit() for _ in range(CONNECTIONS)))
        self.rate = self._fates.total() / (time.monotonic() - began)
        return _rates(self._fates.total(), began, sum(map(cpu_s, processes)) - spent_s) + self._summary()

    async def paced(self, url: str, ask: Ask, rate: int, seconds: float) -> str:
        """Each is timed from when it was due, so a stall counts against all that it holds up."""
        began, waits = time.monotonic() + 0.5, []
        times = iter((began + np.arange(0, seconds, 1 / rate)).tolist())

        async def visit() -> None:
            async with connected(url) as api:
                for due in times:
                    await asyncio.sleep(due - time.monotonic())
                    await self._visit(api, ask)
                    waits.append(time.monotonic() - due)

        await asyncio.gather(*(visit() for _ in range(CONNECTIONS)))
        median, p99, longest = np.percentile(waits, [50, 99, 100]) * 1000
        return f"median {median:.1f} ms, p99 {p99:.1f} ms, longest {longest:.0f} ms{self._summary()}"

    async def _visit(self, api: Connection, ask: Ask) -> None:
        if next(self._visits) % 2:
            self.new += 1
            given = await ask(api, f"new-{self.new}")
        else:
            given = await ask(api, f"user-{(unit := self._random.randrange(self._stored))}")
            if given["arm"] != _ARMS[unit % 2] and not given["fallback"]:
                raise BetastreamError(f"user-{unit} changed arm: {given}")
        self._fates["fallback" if given["fallback"] else "looked up"] += 1

    def _summary(self) -> str:
        fates, self._fates = self._fates, Counter()
        return f"; {fates['fallback']:,} fallbacks in {fates.total():,}"
