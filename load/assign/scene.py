"""Workers and a `betastream serve` on the engine's core, with one experiment."""

import asyncio
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from betastream.errors import BetastreamError
from betastream.runtime.processes import LOOPBACK, Child, free_port, is_listening
from load.assign.wire import EXPERIMENT, Refused, connected
from load.harness.bench import Bench
from load.harness.processes import Team, pinned

DEFINITIONS = f'[experiments.{EXPERIMENT}]\narms = ["blue", "control"]\ncontrol = "control"\n'


def split(blue: float) -> str:
    return f'{DEFINITIONS}policy = "fixed"\nweights = {{ blue = {blue:.2f}, control = {1 - blue:.2f} }}\n'


@dataclass
class Scene:
    name: str
    team: Team
    server: Child
    url: str
    """Of `betastream serve`."""

    def define(self, text: str) -> None:
        self.team[0].config.write_text(text)


async def until(condition: Callable[[], Awaitable[object]], what: str, seconds: float = 300) -> None:
    deadline = time.monotonic() + seconds
    while True:
        with suppress(Refused):
            if await condition():
                return
        if time.monotonic() > deadline:
            raise BetastreamError(f"after {seconds:.0f} s, still waiting until {what}")
        await asyncio.sleep(0.02)


@asynccontextmanager
async def staged(bench: Bench, definitions: str, workers: int) -> AsyncIterator[Scene]:
    async with bench.fresh_topics() as topics, bench.team(topics.name, definitions, workers) as team:
        address = f"{LOOPBACK}:{(port := free_port())}"
        command = [sys.executable, "-m", "betastream", "serve", "--brokers", bench.cluster.brokers]
        command += ["--name", topics.name, "--http", address]
        with pinned("betastream serve", command, bench.folder / "serve.log", bench.core) as server:
            await asyncio.to_thread(server.wait_until, lambda: is_listening(port))
            async with connected(f"http://{address}") as api:

                async def reaches_every_shard() -> bool:
                    return not any([(await api.flag(f"probe-{n}", ""))["fallback"] for n in range(100)])

                await until(api.allocation, "the experiment has a snapshot")
                await until(reaches_every_shard, "the server has found the workers")
            yield Scene(topics.name, team, server, f"http://{address}")
