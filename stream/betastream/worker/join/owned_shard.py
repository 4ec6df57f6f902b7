"""One shard in a worker's care, with what saves it and what reports for it."""

import asyncio
import math
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from aiokafka import TopicPartition

from betastream.join.cells.reporter import Reporter
from betastream.join.counting import STORED
from betastream.join.image import Image
from betastream.join.retention.sweep import Sweep
from betastream.model import stored
from betastream.model.routing import select
from betastream.model.wire import FactsRecord
from betastream.worker import metrics
from betastream.worker.changelog.recovery import Restored
from betastream.worker.changelog.saver import Saver
from betastream.worker.changelog.saves import Writer
from betastream.worker.context import Context
from betastream.worker.join.folder import Folder
from betastream.worker.join.passing import Passing
from betastream.worker.join.restoring import Kept

_FATES = [metrics.FACTS.labels(fate) for fate in ("stored", "repeated", "forgotten")]


class OwnedShard:
    def __init__(
        self,
        context: Context,
        number: int,
        restored: Restored,
        folder: Folder,
        passing: Passing,
        now_s: float,
    ) -> None:
        self._context, self.number, self.folder, self._passing = context, number, folder, passing
        self.progress = restored.progress
        self.reports_from = 0
        """Below this position another owner may have reported more than we have."""
        self.unreported_since_ms: int | None = None
        changelog = TopicPartition(context.topics.units, number)
        self._saver = Saver(Writer(context.producer, changelog, restored.known), self.progress)
        self.reporter = self._new_reporter()
        self._saved_at_s, self._swept_at_s, self.imaged_at_s = -math.inf, now_s, now_s
        self._is_level = False
        self.is_lent = False
        """A thread or a checkpoint is going through the shard, so nothing else may touch it."""

    @property
    def has_caught_up(self) -> bool:
        """Since it was restored."""
        return self._is_level or self.progress.position >= self.reports_from

    @contextmanager
    def _lending(self) -> Iterator[None]:
        self.is_lent = True
        try:
            yield
        finally:
            self.is_lent = False

    def may_report(self) -> bool:
        """Not until it has counted all that another owner may have, and closed as many windows."""
        progress, shard = self.progress, self.progress.shard
        self._is_level |= progress.position >= self.reports_from and shard.closed_ms == shard.clock_ms
        return self._is_level and progress.position >= self.reports_from

    def take(self, record: Any) -> None:
        content = stored.decode(record.value, FactsRecord, self._context.topics.facts)
        fates = self.progress.take(content, record.offset, record.timestamp, self._passing.outbox)
        if fates is None:
            return
        for counter, count in zip(_FATES, np.bincount(fates).tolist(), strict=False):
            counter.inc(count)
        if len(new := np.flatnonzero(fates == STORED)):
            self._saver.add(select(content.block, new))
            self.unreported_since_ms = self.unreported_since_ms or content.read_ms

    def is_save_due(self, now_s: float) -> bool:
        return self._context.pacing.is_save_due(now_s, self._saved_at_s, self._saver.unsaved_facts)

    async def save(self, now_s: float) -> None:
        await self._passing.flush()
        if await self._saver.save():
            self._saved_at_s = now_s

    def worth_sweeping(self, sweep: Sweep, now_s: float, short_of_memory: bool) -> bool:
        if sweep.archives or (short_of_memory and sweep.facts):
            return True
        shard = self.progress.shard
        if shard.erased_s and self._context.pacing.is_purge_due(
            time.time() - shard.erased_s, shard.size_facts
        ):
            return True
        swept_at_s = (
            now_s if shard.runs else self._swept_at_s
        )  # history on disk is never rewritten for little
        return self._context.pacing.is_sweep_due(now_s, swept_at_s, sweep.facts, shard.size_facts)

    async def sweep(self, sweep: Sweep, now_s: float) -> None:
        def note_progress() -> None:
            self._context.health.progress("the join")

        with self._lending():
            self.progress.shard = await asyncio.to_thread(sweep.carry_out, note_progress)
            self.reporter = self._new_reporter()
            self._passing.outbox += sweep.outbox
            await self._passing.flush()
            await self._saver.checkpoint(note_progress)
        self._saved_at_s = self._swept_at_s = now_s
        self.folder.drop_image()

    @property
    def _files(self) -> set[str]:
        return {Path(run.file.name).name for run in self.progress.shard.runs.all}

    @property
    def has_new_files(self) -> bool:
        return self._files != set(self.folder.kept)

    async def write_image(self, now_s: float) -> None:
        """For a quick restart. A shard with no files restores soon enough from its changelog."""
        progress = self.progress
        if not progress.shard.runs:
            self.folder.drop_image()
        elif not progress.shard.is_recounting:
            await self.save(now_s)
            known, image = self._saver.writer.known, Image.of(progress.shard)
            kept = Kept(
                progress.position, progress.clock, progress.appended_ms, progress.starts_ms, known, image
            )
            with self._lending():
                await asyncio.to_thread(self.folder.write_image, kept, self._files)
        self.imaged_at_s = now_s

    def _new_reporter(self) -> Reporter:
        partitions = self._context.manifest.tally_partitions
        return Reporter(self.progress.shard, self.number, partitions, secrets.randbits(62))
