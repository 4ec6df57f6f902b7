"""One shard in a worker's care: what it has yet to save, and when it is tidied."""

import asyncio
import secrets
import time

import numpy as np
from aiokafka import ConsumerRecord, TopicPartition

from betastream import stored
from betastream.events.facts import Block
from betastream.events.routing import concatenate, select
from betastream.events.wire import FactsRecord
from betastream.join.counting import STORED
from betastream.join.reporter import Reporter
from betastream.join.retention import Sweep, stored_facts
from betastream.worker import metrics
from betastream.worker.changelog import CHECKPOINT, Head, Writer
from betastream.worker.context import Context
from betastream.worker.recovery import Restored

_FATES = [metrics.FACTS.labels(fate) for fate in ("stored", "repeated", "forgotten")]

# `facts` is a write-ahead log, so saves only bound how much of it a restart reads again.
_SAVE_S, _QUIET_SAVE_S, _SAVE_FACTS = 5, 60, 60_000
_BLOCK_FACTS = 20_000
# A save with fewer facts is rewritten with the next, so that a trickle leaves few records.
_SMALL_SAVE_FACTS = 1_000
_MOST_SAVES = 5_000
# Rewriting a shard is worth it once this share of it can go, or else at this many facts a second.
_SWEEP_SHARE, _SWEEP_FACTS_A_SECOND = 0.25, 2_000


class Holding:
    def __init__(self, context: Context, number: int, restored: Restored) -> None:
        self._context, self.number = context, number
        self.progress = restored.progress
        self.reports_from = 0
        """Below this position another owner may have reported more than we have."""
        self.unreported_since_ms: int | None = None
        self._writer = Writer(
            context.producer, TopicPartition(context.topics.units, number), restored.end_offset
        )
        self._writer.saves = restored.saves
        self._start = self._saved_to = self.progress.position
        self._blocks: list[Block] = []
        self._unsaved_facts = 0
        self._saved_at = -float(_QUIET_SAVE_S)
        self._swept_at = time.monotonic()
        self._new_reporter()

    def take(self, record: ConsumerRecord) -> None:
        content = stored.decode(record.value, FactsRecord, record.topic)
        fates = self.progress.take(content, record.offset, record.timestamp)
        if fates is None:
            return
        for counter, count in zip(_FATES, np.bincount(fates).tolist(), strict=False):
            counter.inc(count)
        if len(new := np.flatnonzero(fates == STORED)):
            self._blocks.append(select(content.block, new))
            self._unsaved_facts += len(new)
            self.unreported_since_ms = self.unreported_since_ms or content.read_ms

    @property
    def save_is_due(self) -> bool:
        waited_s = time.monotonic() - self._saved_at
        return self._unsaved_facts >= _SAVE_FACTS or waited_s > (
            _SAVE_S if self._unsaved_facts else _QUIET_SAVE_S
        )

    async def save(self) -> None:
        end = self.progress.position
        if end == self._saved_to:
            return
        if len(self._writer.saves) > _MOST_SAVES:
            await self._checkpoint()
            return
        blocks = _merged(self._blocks)
        await self._writer.write(self._start, end, self._head(), blocks)
        small = sum(len(block.facts) for block in blocks) < _SMALL_SAVE_FACTS
        self._saved(*((self._start, blocks) if small else (end, [])))

    def worth_sweeping(self, sweep: Sweep, pressed: bool) -> bool:
        size = self.progress.shard.size_facts
        overdue = time.monotonic() - self._swept_at > size / _SWEEP_FACTS_A_SECOND
        return bool(
            sweep.archives or (sweep.facts and (pressed or overdue or sweep.facts > _SWEEP_SHARE * size))
        )

    async def sweep(self, sweep: Sweep) -> None:
        self.progress.shard = await asyncio.to_thread(sweep.carry_out)
        self._new_reporter()
        await self._checkpoint()
        self._swept_at = time.monotonic()

    async def _checkpoint(self) -> None:
        shard, end = self.progress.shard, self.progress.position
        head = self._head()
        head.frozen = shard.frozen
        await self._writer.write(CHECKPOINT, end, head, map(select, stored_facts(shard)))
        self._saved(end, [])

    def _head(self) -> Head:
        return Head(self.progress.shard.clock_ms, self.progress.clock, self.progress.appended_ms)

    def _saved(self, next_start: int, carried: list[Block]) -> None:
        self._start, self._blocks, self._unsaved_facts = next_start, carried, 0
        self._saved_to, self._saved_at = self.progress.position, time.monotonic()

    def _new_reporter(self) -> None:
        partitions = self._context.manifest.tally_partitions
        self.reporter = Reporter(self.progress.shard, self.number, partitions, secrets.randbits(62))


def _merged(blocks: list[Block]) -> list[Block]:
    """The same facts in fewer blocks, which restore faster."""
    runs: list[list[Block]] = []
    room = 0
    for block in blocks:
        if len(block.facts) > room:
            runs.append([])
            room = _BLOCK_FACTS
        runs[-1].append(block)
        room -= len(block.facts)
    return [concatenate(run) for run in runs]
