"""One shard in a worker's care, with what saves it and what reports for it."""

import asyncio
import math
import secrets
import time
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from aiokafka import TopicPartition

from betastream.definitions.model import Definitions
from betastream.join.cells.reporter import Reporter
from betastream.join.counting import STORED
from betastream.join.image import Image
from betastream.join.retention.sweep import Sweep
from betastream.join.shard import Shard
from betastream.model import stored
from betastream.model.routing import select
from betastream.model.wire import FactsRecord
from betastream.worker import metrics
from betastream.worker.changelog.recovery import Progress, Restored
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
        self.saved_at_s, self._swept_at_s, self.imaged_at_s = -math.inf, now_s, now_s
        self._is_level = False
        self.sweeping: asyncio.Task[Progress | None] | None = None

    @property
    def has_caught_up(self) -> bool:
        """Since it was restored."""
        return self._is_level or self.progress.position >= self.reports_from

    def may_report(self) -> bool:
        """Not until it has counted all that another owner may have, and closed as many windows."""
        progress, shard = self.progress, self.progress.shard
        self._is_level |= progress.position >= self.reports_from and shard.closed_ms == shard.clock_ms
        return self._is_level and progress.position >= self.reports_from

    def take(self, record: Any) -> int:
        """Returns how many facts it held."""
        content = stored.decode(record.value, FactsRecord, self._context.topics.facts)
        fates = self.progress.take(content, record.offset, record.timestamp, self._passing.outbox)
        if fates is None:
            return 0
        for counter, count in zip(_FATES, np.bincount(fates).tolist(), strict=False):
            counter.inc(count)
        if len(new := np.flatnonzero(fates == STORED)):
            self._saver.add(select(content.block, new))
            self.unreported_since_ms = self.unreported_since_ms or content.read_ms
        return len(fates)

    def is_save_due(self, now_s: float, is_behind: bool) -> bool:
        return self._context.pacing.is_save_due(now_s, self.saved_at_s, self._saver.unsaved_facts, is_behind)

    async def save(self, now_s: float) -> None:
        await self._passing.flush()
        if not self.sweeping and await self._saver.save():
            self.saved_at_s = now_s

    def worth_sweeping(self, sweep: Sweep, now_s: float, short_of_memory: bool) -> bool:
        if sweep.archives or (short_of_memory and sweep.facts):
            return True
        shard, pacing = self.progress.shard, self._context.pacing
        if shard.erased_s and pacing.is_purge_due(time.time() - shard.erased_s, shard.size_facts):
            return True
        swept_at_s = now_s if shard.runs else self._swept_at_s  # files are never rewritten for little
        return pacing.is_sweep_due(now_s, swept_at_s, sweep.facts, shard.size_facts)

    def begin_sweep(self, sweep: Sweep) -> asyncio.Task[Progress | None]:
        """A smaller shard is made and saved in the background. This one goes on meanwhile, unsaved."""
        now = replace(self.progress, clock=deepcopy(self.progress.clock))
        self.sweeping = asyncio.create_task(self._sweep(sweep, sweep.steps(), now, now.shard.definitions))
        return self.sweeping

    async def _sweep(
        self, sweep: Sweep, steps: Iterator[Shard | None], progress: Progress, definitions: Definitions
    ) -> Progress | None:
        began_s = time.monotonic()
        while progress.shard.definitions is definitions:
            if swept := next(steps):
                self._passing.outbox += sweep.outbox
                await self._passing.flush()
                await Saver(self._saver.writer, progress := replace(progress, shard=swept)).checkpoint()
                return progress
            if pause_s := self._context.pacing.sweep_pause_s(time.monotonic() - began_s):
                await asyncio.sleep(pause_s)
                began_s = time.monotonic()
        return None

    def end_sweep(self, now_s: float) -> bool:
        """Call it once `sweeping` is done. Returns whether the new shard has taken over.

        That one goes on from where the sweep began, as if it had been restored from the checkpoint.
        """
        task, self.sweeping = self.sweeping, None
        if task is None or (swept := task.result()) is None:
            return False
        if swept.shard.definitions is not self.progress.shard.definitions:
            swept.shard.define(self.progress.shard.definitions)
        self.reports_from, self._is_level = max(self.reports_from, self.progress.position), False
        self.progress, self._saver = swept, Saver(self._saver.writer, swept)
        self.reporter, self.saved_at_s, self._swept_at_s = self._new_reporter(), now_s, now_s
        self.folder.drop_image()
        return True

    def abandon_sweep(self) -> None:
        if self.sweeping:
            self.sweeping.cancel()
            self.sweeping = None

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
        elif not (progress.shard.is_recounting or self.sweeping):
            await self.save(now_s)
            known, image = self._saver.writer.known, Image.of(progress.shard)
            kept = Kept(
                progress.position, progress.clock, progress.appended_ms, progress.starts_ms, known, image
            )
            # Encoded here, so that units may be looked up while it is written.
            await asyncio.to_thread(self.folder.write_image, msgspec.msgpack.encode(kept), self._files)
        self.imaged_at_s = now_s

    def _new_reporter(self) -> Reporter:
        partitions = self._context.manifest.tally_partitions
        return Reporter(self.progress.shard, self.number, partitions, secrets.randbits(62))
