"""What clients get while the definitions change and a worker dies."""

import asyncio
import itertools
import random
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack

from betastream import Allocator
from betastream.errors import BetastreamError
from load.assign.scene import split, staged, until
from load.assign.wire import EXPERIMENT, connected
from load.harness.bench import Bench

_RETURNING = 500


async def kill_switch(bench: Bench, repeats: int) -> None:
    async with staged(bench, split(1), 1) as scene, AsyncExitStack() as stack:
        clients: dict[str, Callable[[], Awaitable[str]]] = {}
        for title, url in (("a worker", scene.team[0].url), ("serve", scene.url)):
            clients |= await _http_clients(stack, title, url)
        for title, options in (("Kafka", {"brokers": bench.cluster}), ("a url", {"url": scene.url})):
            allocator = await stack.enter_async_context(Allocator(name=scene.name, **options))
            await asyncio.to_thread(allocator.wait_for, EXPERIMENT)

            async def assign(allocator: Allocator = allocator) -> str:
                return allocator.assign(EXPERIMENT, "visitor").arm

            clients[f"the Python allocator, with {title}"] = assign

        async def time_until(arm: str, client: Callable[[], Awaitable[str]]) -> float:
            async def gives_it() -> bool:
                return await client() == arm

            began = time.monotonic()
            await until(gives_it, f"every client gives {arm}")
            return time.monotonic() - began

        runs = []
        for _ in range(repeats):
            scene.define(split(1))
            await asyncio.gather(*(time_until("blue", client) for client in clients.values()))
            await asyncio.sleep(random.random())  # so as to meet the pollers at any point of their turn
            scene.define(split(1) + 'serve = "control"\n')
            runs.append(await asyncio.gather(*(time_until("control", each) for each in clients.values())))
        print(f'From saving serve = "control", the longest of {repeats}:')
        for title, waits in zip(clients, zip(*runs, strict=True), strict=True):
            print(f"    {max(waits):.2f} s  {title}", flush=True)


async def _http_clients(
    stack: AsyncExitStack, title: str, url: str
) -> dict[str, Callable[[], Awaitable[str]]]:
    apis = [await stack.enter_async_context(connected(url)) for _ in range(4)]

    async def arm_of(reply: Awaitable[dict]) -> str:
        return (await reply)["arm"]

    async def heaviest() -> str:
        return max((await apis[3].allocation())["arms"], key=lambda arm: arm["weight"])["arm"]

    return {
        f"/api/assign, on {title}": lambda: arm_of(apis[0].assign("visitor")),
        f"OFREP, on {title}": lambda: arm_of(apis[1].flag("visitor")),
        f"OFREP for all flags, on {title}": lambda: arm_of(apis[2].flag("visitor", "")),
        f"/api/allocation, on {title}": heaviest,
    }


async def swing(bench: Bench) -> None:
    """Each round has every unit return once, and a few new ones join them."""
    async with staged(bench, split(0.05), 2) as scene, connected(scene.url) as api:
        arms: dict[str, str] = {}
        newcomers = (f"user-{number}" for number in itertools.count())
        visits = moved = 0
        fallbacks: list[tuple[float, bool]] = []

        async def visit_all(new: int) -> bool:
            nonlocal visits, moved
            missed = len(fallbacks)
            for unit in [*arms, *itertools.islice(newcomers, new)]:
                given, visits = await api.assign(unit), visits + (unit in arms)
                has_moved = arms.setdefault(unit, given["arm"]) != given["arm"]
                if given["fallback"]:
                    fallbacks.append((time.monotonic(), has_moved))
                moved += has_moved and not given["fallback"]
            return len(fallbacks) == missed

        await visit_all(_RETURNING)
        for blue in (0.25, 0.5, 0.75, 0.95, 0.05, 0.95):
            scene.define(split(blue))
            while abs((await api.allocation())["arms"][0]["weight"] - blue) > 0.001:
                await visit_all(20)
            await visit_all(20)
        before = sum(has_moved for _, has_moved in fallbacks), len(fallbacks)
        scene.team.pop().kill()
        killed = time.monotonic()
        await until(lambda: visit_all(20), "the other worker answers for every unit")
        await visit_all(20)
        during = [each for each in fallbacks if each[0] >= killed]
        print(f"{visits:,} returning visits, while the weights swung from 5 to 95% and a worker was killed:")
        print(f"    {moved} changed arm with no fallback")
        print(f"    {before[0]} changed in {before[1]} fallbacks before the kill")
        failover_s = max((at for at, _ in during), default=killed) - killed
        print(f"    {sum(each[1] for each in during):,} changed in the failover, of {failover_s:.1f} s")
        if moved:
            raise BetastreamError("a unit that was looked up changed its arm")
