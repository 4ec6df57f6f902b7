"""Sends what a worker's shards pass along links to the shards at the other ends."""

import asyncio
from collections.abc import Mapping

from betastream.join.clock import Clock
from betastream.model import stored
from betastream.model.facts import Block
from betastream.model.routing import concatenate, route
from betastream.model.wire import FactsRecord, Passed, encode_block
from betastream.worker.context import Context, acknowledged
from betastream.worker.pacing import Every, now_ms


class Passing:
    def __init__(self, context: Context) -> None:
        self._context, self._lock = context, asyncio.Lock()
        self.outbox: list[Block] = []
        self._turns, self._told = Every(context.pacing.passed_s), dict[int, int]()

    async def flush(self) -> None:
        """It must come before any save, since facts that are saved pass nothing when they are restored."""
        context = self._context
        async with self._lock:
            blocks, self.outbox = self.outbox, []
            routed = route(concatenate(blocks), context.manifest.shards) if blocks else ()
            await acknowledged(
                [
                    await context.producer.send(context.topics.facts, record, partition=shard)
                    for shard, block in routed
                    for record in encode_block(block, now_ms(), None)
                ]
            )

    async def send(self, clocks: Mapping[int, Clock], now_s: float) -> None:
        """Flush, and tell every shard how far these have got. Without links it sends nothing."""
        context, shards = self._context, self._context.manifest.shards
        to_ms = {shard: clock.inputs_ms for shard, clock in clocks.items() if clock.passed_to_ms}
        await self.flush()
        if to_ms and to_ms != self._told and self._turns.take_turn(now_s):
            record, self._told = stored.encode(FactsRecord(passed=Passed(to_ms, shards))), to_ms
            await acknowledged(
                [
                    await context.producer.send(context.topics.facts, record, partition=n)
                    for n in range(shards)
                ]
            )
