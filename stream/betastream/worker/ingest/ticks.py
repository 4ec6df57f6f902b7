"""Finds out up to what time the inputs have been read."""

import asyncio
from collections import deque
from contextlib import suppress
from typing import NamedTuple

from aiokafka import TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaError

from betastream.errors import BetastreamError
from betastream.kafka.admin.faults import recreated, resized
from betastream.model.wire import Tick
from betastream.worker.context import Context
from betastream.worker.pacing import now_ms

_KEPT = 600


class _Sounding(NamedTuple):
    time_ms: int
    partitions: dict[str, int]
    ends: dict[TopicPartition, int]
    """Asked for after `time_ms`, so they are past all that was written before it."""


class Ticks:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._internal = {
            spec.name: spec.partitions for spec in context.topics.internal(context.manifest.shards)
        }
        self._internal |= dict.fromkeys(
            [context.topics.tallies, context.topics.arms], context.manifest.tally_partitions
        )
        self._inputs: set[str] = set()
        self._waiting: dict[TopicPartition, deque[_Sounding]] = {}
        self._wake = asyncio.Event()

    def follow(self, inputs: set[str], owned: set[TopicPartition]) -> None:
        self._inputs = inputs
        self._waiting = {partition: deque() for partition in owned}
        self._wake.set()

    def sound_now(self) -> None:
        self._wake.set()

    def passed(self, positions: dict[TopicPartition, int]) -> Tick | None:
        """News for the shards, if any. Send it behind the facts of everything before these positions."""
        tick = Tick({}, {}, 0)
        for partition, soundings in self._waiting.items():
            while soundings and soundings[0].ends[partition] <= positions[partition]:
                time_ms, partitions, _ = soundings.popleft()
                tick.read_to_ms.setdefault(partition.topic, {})[partition.partition] = time_ms
                if time_ms > tick.counted_ms:
                    tick.partitions, tick.counted_ms = partitions, time_ms
        return tick if tick.read_to_ms else None

    async def run(self) -> None:
        async with self._context.cluster.admin() as admin:
            while True:
                self._wake.clear()
                with suppress(KafkaError):  # the clock waits, and /livez fails if this goes on
                    await self._sound(admin)
                    self._context.health.progress("the clock")
                with suppress(TimeoutError):
                    async with asyncio.timeout(self._context.pacing.chores_s):
                        await self._wake.wait()

    async def _sound(self, admin: AIOKafkaAdminClient) -> None:
        time_ms, inputs, waiting = now_ms(), self._inputs, self._waiting
        counts = await self._count_partitions(admin, inputs)
        if self._fault(counts):
            await asyncio.sleep(self._context.pacing.metadata_lag_s)
            if fault := self._fault(counts := await self._count_partitions(admin, inputs)):
                raise fault
        if waiting:
            ends = await self._context.reader.end_offsets(list(waiting))
            sounding = _Sounding(time_ms, {topic: counts[topic] for topic in inputs}, ends)
            for soundings in waiting.values():
                if len(soundings) == _KEPT:
                    soundings.pop()
                soundings.append(sounding)

    async def _count_partitions(self, admin: AIOKafkaAdminClient, inputs: set[str]) -> dict[str, int]:
        described = await admin.describe_topics([*inputs, *self._internal])
        return {topic["topic"]: len(topic["partitions"]) for topic in described}

    def _fault(self, counts: dict[str, int]) -> BetastreamError | None:
        for topic, count in counts.items():
            if topic in self._internal and count != self._internal[topic]:
                return resized(topic, self._internal[topic]) if count else recreated(topic)
            if not count:
                return BetastreamError(f"the input topic {topic} was deleted, or we may no longer read it")
        return None
