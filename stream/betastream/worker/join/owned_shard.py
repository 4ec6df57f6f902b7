"""One shard in a worker's care, with what saves it and what reports for it."""

import asyncio
import secrets
import time
from typing import Any

import numpy as np
from aiokafka import TopicPartition

from betastream.join.cells.reporter import Reporter
from betastream.join.counting import STORED
from betastream.join.retention.sweep import Sweep
from betastream.model import stored
from betastream.model.routing import select
from betastream.model.wire import FactsRecord
from betastream.worker import metrics
from betastream.worker.changelog.recovery import Restored
from betastream.worker.changelog.saver import Saver
from betastream.worker.changelog.saves import Writer
from betastream.worker.context import Context

_FATES = [metrics.FACTS.labels(fate) for fate in ("stored", "repeated", "forgotten")]

# Rewriting a shard is worth it once this share of it can go, or else at this many facts a second.
_SWEEP_SHARE, _SWEEP_FACTS_A_SECOND = 0.25, 2_000


class OwnedShard:
    def __init__(self, context: Context, number: int, restored: Restored) -> None:
        self._context, self.number = context, number
        self.progress = restored.progress
        self.reports_from = 0
        """Below this position another owner may have reported more than we have."""
        self.unreported_since_ms: int | None = None
        changelog = TopicPartition(context.topics.units, number)
        self.saver = Saver(
            Writer(context.producer, changelog, restored.saves, restored.end_offset), self.progress
        )
        self.reporter = self._new_reporter()
        self._swept_at = time.monotonic()

    def take(self, record: Any) -> None:
        content = stored.decode(record.value, FactsRecord, self._context.topics.facts)
        fates = self.progress.take(content, record.offset, record.timestamp)
        if fates is None:
            return
        for counter, count in zip(_FATES, np.bincount(fates).tolist(), strict=False):
            counter.inc(count)
        if len(new := np.flatnonzero(fates == STORED)):
            self.saver.add(select(content.block, new))
            self.unreported_since_ms = self.unreported_since_ms or content.read_ms

    def worth_sweeping(self, sweep: Sweep, short_of_memory: bool) -> bool:
        size = self.progress.shard.size_facts
        overdue = short_of_memory or time.monotonic() - self._swept_at > size / _SWEEP_FACTS_A_SECOND
        return bool(sweep.archives) or sweep.facts > (0 if overdue else _SWEEP_SHARE * size)

    async def sweep(self, sweep: Sweep) -> None:
        self.progress.shard = await asyncio.to_thread(sweep.carry_out)
        self.reporter = self._new_reporter()
        await self.saver.checkpoint()
        self._swept_at = time.monotonic()

    def _new_reporter(self) -> Reporter:
        partitions = self._context.manifest.tally_partitions
        return Reporter(self.progress.shard, self.number, partitions, secrets.randbits(62))
