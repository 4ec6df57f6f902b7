"""Decides when a worker's shards go to disk, and gives their files the work that they need."""

import math
import shutil
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from betastream.join.disk.run import Unwritable
from betastream.join.shard import Shard
from betastream.runtime.heap import release_freed_buffers
from betastream.worker import metrics
from betastream.worker.context import Context
from betastream.worker.join.folder import clear_abandoned
from betastream.worker.join.memory import Memory
from betastream.worker.join.owned_shard import OwnedShard
from betastream.worker.pacing import Allowance, Every

# Less than this is seldom worth a file, and costs an image nothing.
_FEW_BYTES = 1 << 20


class Storage:
    def __init__(self, context: Context, memory: Memory, data: Path) -> None:
        self._health, self._pacing, self._memory, self._data = context.health, context.pacing, memory, data
        self._chores, self._clearings = Every(self._pacing.chores_s), Every(self._pacing.abandoned_s / 24)
        self._images = Allowance(self._pacing.images)
        self._failed_at_s: float | None = None

    @property
    def is_blocked(self) -> bool:
        """The last write failed."""
        return self._failed_at_s is not None

    def reason(self, error: Unwritable) -> str:
        """Also makes what room it can."""
        metrics.DISK_FAULTS.labels("write").inc()
        clear_abandoned(self._data, math.inf)
        return (
            f"{error}. Nothing is lost: the join goes on once there is room in {self._data}, which is --data"
        )

    def note_trouble(self, error: Unwritable, shards: Collection[OwnedShard], now_s: float) -> None:
        self._failed_at_s = now_s
        self._health.obstacle("disk", self.reason(error), alarming=True)
        for owned in shards:
            if owned.has_new_files:  # so its image may be holding on to some that have been merged
                owned.folder.drop_image()

    async def make_room(self, owners: Collection[OwnedShard], now_s: float) -> None:
        """Every write that can fail is tried here, so that getting through it means that there is room."""
        if self._failed_at_s is not None and now_s - self._failed_at_s < self._pacing.disk_again_s:
            return
        shards = [owned.progress.shard for owned in owners]
        if self._chores.take_turn(now_s) or self.is_blocked:
            for owned in owners:
                owned.folder.tidy()
            if owners and self._clearings.take_turn(now_s):
                clear_abandoned(self._data, time.time() - self._pacing.abandoned_s)
            for shard in shards if self.is_blocked else ():
                shard.spill()
                shard.work()
            if self._memory.is_tight(max((shard.units.size_bytes for shard in shards), default=0)):
                release_freed_buffers()
            self.spill_while_tight(shards, least_bytes=0)
        self.spill_while_tight(shards)
        for owned in sorted(owners, key=lambda owned: owned.imaged_at_s):
            is_cheap = owned.progress.shard.units.size_bytes < _FEW_BYTES
            is_wanted = is_cheap or now_s - owned.imaged_at_s > self._pacing.image_s
            if is_wanted and owned.has_new_files and (self._images.available(now_s) or self.is_blocked):
                began_s = time.monotonic()
                await owned.write_image(now_s)
                self._images.spend(time.monotonic() - began_s)
        self._failed_at_s = None
        self._health.obstacle("disk", None)

    def spill_while_tight(self, shards: list[Shard], least_bytes: int = _FEW_BYTES) -> None:
        """The largest first. One that has outgrown its room goes in any case."""
        is_tight = True
        for shard in sorted(shards, key=lambda shard: -shard.units.size_bytes):
            size_bytes = shard.units.size_bytes
            if size_bytes < least_bytes:
                break
            if (is_tight := is_tight and self._memory.is_tight(size_bytes)) or shard.is_over_its_room:
                shard.spill()

    def has_work(self, owners: Collection[OwnedShard]) -> bool:
        return not self.is_blocked and any(owned.progress.shard.has_work for owned in owners)

    def work(self, owners: Collection[OwnedShard], turn_began_s: float, is_behind: bool) -> bool:
        """For a slice of the turn. Returns whether that may have changed what the shards would report."""
        now_s, has_news = time.monotonic(), False
        share_s = self._pacing.disk_share_behind * (now_s - turn_began_s) * is_behind
        until_s = now_s + max(self._pacing.disk_slice_s, share_s)
        shards = [] if self.is_blocked else [owned.progress.shard for owned in owners]
        while (shards := [shard for shard in shards if shard.has_work]) and time.monotonic() < until_s:
            # Snapshots wait for these, and only lookups for a merge.
            shard = min(
                shards, key=lambda s: (s.closed_ms == s.clock_ms, not s.is_recounting, -len(s.runs.all))
            )
            has_news |= shard.is_recounting or shard.closed_ms < shard.clock_ms
            shard.work()
        return has_news

    def measure(self, shards: list[Shard]) -> None:
        metrics.DISK_BYTES.set(sum(shard.runs.disk_bytes for shard in shards))
        metrics.DISK_FILES.set(sum(len(shard.runs.all) for shard in shards))
        metrics.RECOUNTING.set(max((int(shard.withheld.sum()) for shard in shards), default=0))
        with suppress(OSError, StopIteration):  # the folder is made only when it is needed
            place = next(each for each in (self._data, *self._data.absolute().parents) if each.exists())
            metrics.DISK_FREE.set(shutil.disk_usage(place).free)
