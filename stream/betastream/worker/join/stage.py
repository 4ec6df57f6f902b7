"""The second stage: keeps this worker's shards up with `facts`, saves them, and reports their tallies."""

import asyncio
import gc
import logging
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from aiokafka import TopicPartition
from aiokafka.coordinator.assignors.sticky.sticky_assignor import StickyPartitionAssignor
from aiokafka.errors import KafkaError, OffsetOutOfRangeError

from betastream.join.disk.run import Damaged, Unwritable
from betastream.join.saving import lacking_since_ms
from betastream.join.shard import Room, Shard
from betastream.join.store.layout import NO_CLOCK
from betastream.kafka.admin.faults import REBUILD, gap, recreated, resized
from betastream.kafka.fetch.fetches import whole_fetches
from betastream.model import limits
from betastream.runtime.heap import release_freed_buffers
from betastream.worker import metrics
from betastream.worker.changelog.recovery import READ_OPTIONS
from betastream.worker.cluster.group import GROUP_OPTIONS, Membership, left_in_time
from betastream.worker.context import Context
from betastream.worker.ingest.bookmarks import Reread
from betastream.worker.join.folder import Folder
from betastream.worker.join.memory import Memory
from betastream.worker.join.owned_shard import OwnedShard
from betastream.worker.join.passing import Passing
from betastream.worker.join.reporting import Reporting
from betastream.worker.join.restoring import restore
from betastream.worker.join.storage import Storage
from betastream.worker.join.surveying import Surveying
from betastream.worker.join.sweeping import Sweeping
from betastream.worker.pacing import Every, now_ms

log = logging.getLogger(__name__)

_FETCH_OPTIONS = {
    "max_partition_fetch_bytes": 2 << 20,
    "fetch_max_bytes": 16 << 20,
    "value_deserializer": whole_fetches,
}


class _NoRoom(Exception):
    pass


class Join:
    def __init__(self, context: Context, memory: Memory, data: Path) -> None:
        self._context, self._pacing, self._memory, self._data = context, context.pacing, memory, data
        self.backlog = 0
        """Roughly, the facts that it has yet to read."""
        self._facts_a_record = 1
        self.owns_every_shard = True
        self._stopping = False
        self._assigned: set[int] = set()
        self._shards: dict[int, OwnedShard] = {}
        self._definitions, self._stamp = context.definitions, context.definitions.stamp()
        self._starts_ms = context.definitions.starts_ms
        self._full = False
        self._restore_after_s = 0.0
        self._chores, self._checks = Every(self._pacing.chores_s), Every(self._pacing.join_check_s)
        self._progressed_from: dict[TopicPartition, int] = {}
        self._passing, self._reporting = Passing(context), Reporting(context)
        self._sweeping, self._surveying = Sweeping(context), Surveying(context)
        self._storage = Storage(context, memory, data)

    async def run(self) -> None:
        context = self._context
        options = (
            GROUP_OPTIONS | _FETCH_OPTIONS | {"partition_assignment_strategy": [StickyPartitionAssignor]}
        )
        member = context.cluster.consumer(group_id=context.topics.join_group, **options)
        async with left_in_time(member) as consumer:
            self._group = Membership(consumer)
            self._group.subscribe([context.topics.facts])
            try:
                while not self._stopping:
                    with self._minding_the_disk():
                        await self._turn()
                await self._finish()
            finally:
                self._let_go(list(self._shards))

    async def _finish(self) -> None:
        for owned in self._shards.values():
            owned.abandon_sweep()
        with self._minding_the_disk():
            await self._read()
        await self._reporting.send_last(self._shards.values(), self._stamp)
        await asyncio.gather(*(owned.save(time.monotonic()) for owned in self._shards.values()))
        await self._group.commit(self._positions)
        with self._minding_the_disk():
            for owned in self._shards.values():
                await owned.write_image(time.monotonic())

    @contextmanager
    def _minding_the_disk(self) -> Iterator[None]:
        """A full disk has changed nothing. A shard with a damaged file is restored afresh."""
        try:
            yield
        except Unwritable as error:
            self._storage.note_trouble(error, self._shards.values(), time.monotonic())
        except Damaged as error:
            for owned in [
                each for each in self._shards.values() if error.run in each.progress.shard.runs.all
            ]:
                log.error("%s, so shard %d is restored from Kafka. Nothing is lost", error, owned.number)
                metrics.DISK_FAULTS.labels("damaged").inc()
                owned.folder.drop_image()
                self._let_go([owned.number])
                if self._group.settled:
                    self._group.consumer.pause(self._partition(owned.number))

    def _let_go(self, shards: Collection[int]) -> None:
        for shard in shards:
            self._shards[shard].abandon_sweep()
            self._shards.pop(shard).folder.release()

    @property
    def assigned(self) -> Collection[int]:
        """Nothing during a rebalance or a stop, when they may be another worker's already."""
        return self._assigned if self._assigned and self._group.settled and not self._stopping else ()

    def owned(self, shard: int) -> OwnedShard | None:
        return self._shards.get(shard)

    def stop(self) -> None:
        """Has `run` report and save all that it has, and return."""
        self._stopping = True

    async def _turn(self) -> None:
        if self._sweeping.allowed(self._context.definitions) is not self._definitions:
            await self._define()
        async with self._group.taking_up():
            if not self._group.settled:
                await self._take_up()
            if (
                self._group.settled
                and self._assigned - self._shards.keys()
                and time.monotonic() > self._restore_after_s
            ):
                await self._restore()
        if not self._group.settled:
            return
        shards = self._shards.values()
        with self._minding_the_disk():
            await self._storage.make_room(shards, time.monotonic())
        self._watch_room()
        await self._ask_for_assignments()
        began_s = time.monotonic()
        await self._read()
        await self._passing.send({owned.number: owned.progress.clock for owned in shards}, time.monotonic())
        with self._minding_the_disk():
            if self._storage.work(shards, began_s, self.backlog > 0):
                self._reporting.note_news()
        now_s = time.monotonic()
        await self._reporting.send_if_due(shards, self._stamp, now_s)
        await self._save_if_due(now_s)
        if self._chores.take_turn(now_s):
            self._measure()
            await self._surveying.take_if_due(self._shards, now_s)
            await self._sweeping.sweep_if_due(self._shards, now_s, self._is_short_of_memory(now_s))
        for owned in shards:
            if owned.sweeping and owned.sweeping.done() and owned.end_sweep(now_s):
                self._restore_after_s = 0
                self._reporting.note_news()
                self._seek(owned)
        if self._checks.take_turn(now_s):
            self._group.commit_soon(self._positions)  # for lag monitors: we never start from it
            await self._note_progress()
            # The collector's own turn comes by the count of objects, and a few dead ones may hold megabytes.
            gc.collect(2 if self._is_short_of_memory(now_s) else 0)
            if self._is_short_of_memory(now_s) or self._reporting.is_quiet(now_s):
                release_freed_buffers()

    def _is_short_of_memory(self, now_s: float) -> bool:
        return (self._full or self._restore_after_s > now_s) and not self._storage.is_blocked

    async def _save_if_due(self, now_s: float) -> None:
        """Live events wait for a save, so while they flow it is one shard at a time."""
        is_behind = self._context.workload().is_behind
        due = [owned for owned in self._shards.values() if owned.is_save_due(now_s, is_behind)]
        if due and not (is_behind or self._reporting.is_quiet(now_s)):
            due = [min(due, key=lambda owned: owned.saved_at_s)]
        await asyncio.gather(*(owned.save(now_s) for owned in due))

    def _partition(self, shard: int) -> TopicPartition:
        return TopicPartition(self._context.topics.facts, shard)

    @property
    def _positions(self) -> dict[TopicPartition, int]:
        return {self._partition(shard): owned.progress.position for shard, owned in self._shards.items()}

    async def _take_up(self) -> None:
        """A shard that stays ours keeps its state, which is right for its position whatever has happened."""
        context, assigned = self._context, self._group.take_assignment()
        if assigned is None:
            await self._group.fetch(0.02)
            return
        self._group.consumer.pause(*assigned)
        self._assigned = {partition.partition for partition in assigned}
        if max(self._assigned, default=0) >= context.manifest.shards:
            raise resized(context.topics.facts, context.manifest.shards)
        self._let_go(self._shards.keys() - self._assigned)
        self._restore_after_s, self.owns_every_shard = 0, len(self._assigned) == context.manifest.shards
        await asyncio.gather(*map(self._resume, self._shards.values()))
        await self._sweeping.announce(self._assigned, self._stamp)
        self._note_restoring()

    async def _restore(self) -> None:
        context, started = self._context, time.monotonic()
        self._note_restoring()

        def each_step(growing: Shard | None) -> None:
            context.health.progress("the join")
            if growing:
                self._storage.spill_while_tight([growing, *(o.progress.shard for o in self._shards.values())])
                if growing.runs.needs_merging:
                    growing.work()
            if self._stopping or (growing and self._memory.shortage()):
                raise _NoRoom

        async with context.cluster.consumer(**READ_OPTIONS) as consumer:
            for shard in sorted(self._assigned - self._shards.keys()):
                if not self._group.settled:
                    return
                folder = Folder(self._data, context.topics.name, context.manifest.first_version, shard)
                room = Room(new_file=folder.new_file, in_background=True)  # it alone grows, for now
                changelog = TopicPartition(context.topics.units, shard)
                try:
                    restored = await restore(consumer, changelog, self._definitions, folder, room, each_step)
                except (_NoRoom, Unwritable) as error:
                    reason = (
                        self._memory.shortage() if isinstance(error, _NoRoom) else self._storage.reason(error)
                    )
                    context.health.obstacle("restore", reason, alarming=True)
                    self._restore_after_s = self._pacing.restore_again_at_s(time.monotonic(), started)
                    return
                room.most_bytes = self._memory.shard_bytes()
                self._shards[shard] = owned = OwnedShard(
                    context, shard, restored, folder, self._passing, time.monotonic()
                )
                await self._resume(owned)
        metrics.RECOVERY.set(took_s := time.monotonic() - started)
        facts = sum(owned.progress.shard.size_facts for owned in self._shards.values())
        log.info("holding shards %s with %d facts, restored in %.1f s", sorted(self._shards), facts, took_s)
        self._note_restoring()
        self._measure()

    def _note_restoring(self) -> None:
        waiting = sorted(self._assigned - self._shards.keys())
        self._context.health.obstacle("join", f"restoring shards {waiting}" if waiting else None)
        if not waiting:
            self._context.health.obstacle("restore", None)

    async def _resume(self, owned: OwnedShard) -> None:
        """Check that `facts` is still the log that the shard was reading, and go on from its position."""
        partition, progress, reader = self._partition(owned.number), owned.progress, self._context.reader
        owned.reports_from = (await reader.end_offsets([partition]))[partition]
        newer = (await reader.offsets_for_times({partition: progress.appended_ms + 1}))[partition]
        if progress.position > (owned.reports_from if newer is None else newer.offset):
            raise recreated(partition.topic)
        self._seek(owned)

    def _seek(self, owned: OwnedShard) -> None:
        if self._group.settled:
            self._group.consumer.seek(partition := self._partition(owned.number), owned.progress.position)
            if not self._full:
                self._group.consumer.resume(partition)

    async def _define(self) -> None:
        given = self._context.definitions
        self._definitions, self._stamp = self._sweeping.allowed(given), given.stamp()
        self._starts_ms = given.starts_ms
        for owned in self._shards.values():
            owned.progress.shard.define(self._definitions)
            await asyncio.sleep(0)
        self._reporting.note_news()
        await self._sweeping.announce(self._assigned, self._stamp)

    async def _ask_for_assignments(self) -> None:
        """Have the inputs read again, if an experiment's start calls for assignments that were not kept."""
        moved = [
            owned.progress
            for owned in self._shards.values()
            if owned.progress.starts_ms is not self._starts_ms
        ]
        lacking_ms = [lacking_since_ms(progress.shard, progress.starts_ms) for progress in moved]
        if wanted_ms := [time_ms for time_ms in lacking_ms if time_ms is not None]:
            log.info("an experiment's start has moved, so the inputs are read again from then")
            # An event may be dated later than its record.
            request = Reread(min(wanted_ms) - limits.FUTURE_MS, now_ms())
            await self._context.control.tell(request, self._context.reader)
        for progress in moved:
            progress.starts_ms = self._starts_ms

    def _watch_room(self) -> None:
        shortage = self._memory.shortage(self._full)
        self._context.health.obstacle("memory", None if self._storage.is_blocked else shortage, alarming=True)
        if (
            self._full != (is_full := shortage is not None or self._storage.is_blocked)
            and self._group.settled
        ):
            self._full = is_full
            (self._group.consumer.pause if self._full else self._group.consumer.resume)(*self._positions)

    async def _read(self) -> None:
        first_at_s, is_hurried = None, self._reporting.has_news or self._stopping
        is_hurried |= self._storage.has_work(self._shards.values())
        while wait_s := self._pacing.join_wait_s(time.monotonic(), first_at_s, is_hurried):
            try:
                fetched = await self._group.fetch(wait_s)
            except OffsetOutOfRangeError as error:
                await self._meet_gap(*error.args[0].popitem())
                continue
            if not fetched:
                break
            for partition, (fetch,) in fetched.items():
                if (owned := self._shards.get(partition.partition)) is None:
                    continue
                if fetch.start != owned.progress.position:
                    self._group.consumer.seek(partition, owned.progress.position)
                    continue
                if sizes := list(map(owned.take, fetch.records())):
                    self._facts_a_record = max(*sizes, 1)
                self._reporting.note_news()
                await asyncio.sleep(0)  # so that a request for an arm need not wait for every shard
            if first_at_s is None and not (self.owns_every_shard or self.backlog):
                await asyncio.sleep(self._pacing.join_pause_s(time.time()))
            first_at_s = first_at_s or time.monotonic()
        metrics.LAG.labels("join").set(records := self._group.lag(self._positions))
        self.backlog = records * self._facts_a_record

    async def _note_progress(self) -> None:
        """Every shard gets a tick each second. One that does not is stuck, unless its log has stopped too."""
        positions = self._positions
        still = [
            partition for partition, at in positions.items() if at == self._progressed_from.get(partition)
        ]
        if still and not self._full:
            try:
                ends = await self._context.reader.end_offsets(still)
            except KafkaError:
                return
            if any(ends[partition] > positions[partition] for partition in still):
                return
        self._progressed_from = positions
        self._context.health.progress("the join")

    async def _meet_gap(self, partition: TopicPartition, offset: int) -> None:
        start = (await self._context.reader.beginning_offsets([partition]))[partition]
        if not self._group.settled or partition.partition not in self._shards:
            return
        progress = self._shards[partition.partition].progress
        if offset == progress.position >= start:
            raise recreated(partition.topic)
        if progress.position < start:
            if not self._context.accept_gaps:
                raise gap(partition, progress.position, f"; to recover them, {REBUILD}")
            log.warning("accepting a gap in %s: going on from offset %d, not %d", partition, start, offset)
            await self._context.control.lose(now_ms(), self._context.reader)
            progress.position = start
        if self._group.settled:
            self._group.consumer.seek(partition, progress.position)

    def _measure(self) -> None:
        shards = [owned.progress.shard for owned in self._shards.values()]
        clocks_ms = [shard.closed_ms for shard in shards if shard.clock_ms != NO_CLOCK]
        # Until a clock is known, it has been stuck for as long as we have run.
        slowest_ms = min(clocks_ms + [metrics.STARTED_MS] * (len(clocks_ms) < len(shards)), default=now_ms())
        metrics.CLOCK_DELAY.set((now_ms() - slowest_ms) / 1000)
        metrics.SHARDS.set(len(shards))
        metrics.STATE_FACTS.set(sum(shard.size_facts for shard in shards))
        metrics.STATE_BYTES.set(sum(shard.size_bytes for shard in shards))
        self._storage.measure(shards)
        metrics.UNMATCHED.set(self._sweeping.unmatched)
