"""Lets the stages take turns at the one event loop."""

import asyncio
import time

_LULL_S = 0.001


async def give_way() -> None:
    """Between the slices of a chore. A reply from Kafka takes several turns of the loop to reach a stage."""
    for _ in range(10):
        await asyncio.sleep(0)


async def await_lull(longest_s: float) -> None:
    """Until nothing else has work at hand, not even a chore that has given way."""
    until_s = time.monotonic() + longest_s
    while (began_s := time.monotonic()) < until_s:
        await give_way()
        await give_way()
        if time.monotonic() - began_s < _LULL_S:
            return
