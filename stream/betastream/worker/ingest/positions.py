"""Keeps ingest's place in its partitions: as bookmarks in `control`, which never expire, and in its group."""

import asyncio
import logging

from aiokafka import TopicPartition
from msgspec.structs import replace

from betastream.definitions.mapping import Source
from betastream.kafka.admin.faults import gap
from betastream.worker.cluster.group import Membership
from betastream.worker.context import Context, acknowledged
from betastream.worker.ingest.bookmarks import INSIST_MS, Bookmark, Sources, is_in_doubt, resume_at, stamp_of

log = logging.getLogger(__name__)

_UNKNOWN_COUNT = 2**31


class Positions:
    """Call `take_up` and `go_back` only when all that was read has been written."""

    def __init__(self, context: Context, group: Membership) -> None:
        self._context, self._control, self._group = context, context.control, group
        self.read: dict[TopicPartition, int] = {}
        """The offsets to read next."""
        self.written: dict[TopicPartition, int] = {}
        """Kafka has acknowledged all that came of the records before these."""
        self._marks: dict[TopicPartition, Bookmark] = {}
        self._mappings: dict[str, str] = {}
        self._stamp, self._announced_ms = "", 0
        self._committed: dict[TopicPartition, int] = {}
        self._saving: asyncio.Task[None] | None = None
        self._saved_ms = 0

    def define(self, sources: tuple[Source, ...], inputs: set[str]) -> None:
        self._stamp, self._announced_ms = stamp_of(sources), 0
        self._mappings = {
            topic: stamp_of(each for each in sources if each.topic == topic) for topic in inputs
        }
        self._mappings[self._context.topics.resent] = self._stamp

    async def announce(self, now_ms: int) -> None:
        latest = self._control.sources
        if (latest is None or latest.stamp != self._stamp) and abs(now_ms - self._announced_ms) > INSIST_MS:
            self._announced_ms = now_ms
            ours = Sources(self._stamp, sorted(self._mappings), 0 if latest is None else now_ms)
            await self._control.tell(ours, self._context.reader)

    async def take_up(self, owned: set[TopicPartition], now_ms: int) -> None:
        context, consumer, partitions = self._context, self._group.consumer, sorted(owned)
        starts = await context.reader.beginning_offsets(partitions) if partitions else {}
        committed = await asyncio.gather(*map(consumer.committed, partitions))
        # In this order, since a bookmark is written before the offset that goes with it.
        await self._control.read_to_end(context.reader)
        saved, marks = self._control.bookmarks, {}
        first_counts = {mark.topic: mark.partitions for mark in saved.values()}
        for partition, offset in zip(partitions, committed, strict=True):
            mark, count = saved.get(partition), first_counts.get(partition.topic)
            is_added = count is not None and partition.partition >= count
            position = resume_at(mark, offset, starts[partition], is_added)
            if mark is None and offset and context.manifest.bookmarked:
                log.warning("%s is counted only from offset %d", _spell(partition), offset)
                await self._control.lose(now_ms, context.reader)
            marks[partition] = (mark or self._first_mark(partition, count, offset)).at(position, now_ms)
        if self._group.settled:
            self._marks, self._committed, self.read, self.written = marks, {}, {}, {}
            for partition, mark in marks.items():
                self._seek(partition, mark.offset)
            self.note_mapping(now_ms)

    def _first_mark(self, partition: TopicPartition, count: int | None, committed: int | None) -> Bookmark:
        """One that is read from its start has nothing to go back for."""
        count = count or len(self._group.consumer.partitions_for_topic(partition.topic) or ())
        reread = -1 if committed else self._control.latest_reread
        return Bookmark(partition.topic, partition.partition, 0, count or _UNKNOWN_COUNT, "", reread)

    def note_mapping(self, now_ms: int) -> None:
        """Call it before reading on."""
        in_doubt = is_in_doubt(self._control.sources, self._control.rereads.values(), now_ms)
        self._marks = {
            partition: mark.under(self._mappings.get(partition.topic, ""), self.read[partition], in_doubt)
            for partition, mark in self._marks.items()
        }

    def due_back(self, now_ms: int) -> list[TopicPartition]:
        control = self._control
        agreed = control.sources is not None and control.sources.are_agreed(now_ms)
        return [
            partition
            for partition, mark in self._marks.items()
            if mark.reread < control.latest_reread or (mark.mixed and agreed)
        ]

    async def go_back(self, partition: TopicPartition, now_ms: int) -> None:
        reader, control, position = self._context.reader, self._control, self.read[partition]
        mark = self._marks[partition].at(position, now_ms)
        start = (await reader.beginning_offsets([partition]))[partition]
        if asked := [request.since_ms for at, request in control.rereads.items() if at > mark.reread]:
            latest = control.latest_reread
            first, wanted = [await self._first_since(partition, time_ms) for time_ms in (0, min(asked))]
            falls_short = wanted == first and start > 0 and not mark.had_passed(start, min(asked))
            target = start if wanted == first else position if wanted is None else wanted
            mark = mark.asked_back(min(target, position), latest)
        else:
            target = mark.doubted_from or 0
            falls_short, target = target < start, max(target, start)
            mark = replace(mark, mixed=False, doubted_from=target)
        if falls_short:
            await self._fall_short(partition, start, now_ms)
        if self._group.settled:
            self._marks[partition] = mark
            if target < position:
                log.info("reading %s again from offset %d", _spell(partition), target)
                self._seek(partition, target)

    async def _first_since(self, partition: TopicPartition, time_ms: int) -> int | None:
        found = (await self._context.reader.offsets_for_times({partition: max(time_ms, 0)}))[partition]
        return None if found is None else int(found.offset)

    async def meet_gap(self, partition: TopicPartition, offset: int, now_ms: int) -> None:
        """The partition does not hold `offset`. Unless we had read what is gone, that takes consent."""
        context = self._context
        start = (await context.reader.beginning_offsets([partition]))[partition]
        if offset < start <= self._marks[partition].furthest:
            await self._fall_short(partition, start, now_ms)
        elif context.accept_gaps:
            log.warning("accepting a gap in %s: going on from offset %d, not %d", partition, start, offset)
            await self._control.lose(now_ms, context.reader)
            self._marks[partition] = replace(self._marks[partition], furthest=start, trail=())
        else:
            raise gap(partition, offset)
        if self._group.settled:
            self._seek(partition, start)

    async def _fall_short(self, partition: TopicPartition, start: int, now_ms: int) -> None:
        log.warning(
            "%s cannot be read again from before offset %d, where it begins", _spell(partition), start
        )
        await self._control.lose(now_ms, self._context.reader)

    def _seek(self, partition: TopicPartition, offset: int) -> None:
        self._group.consumer.seek(partition, offset)
        self.read[partition] = offset
        self.written[partition] = min(offset, self.written.get(partition, offset))

    def save_soon(self, now_ms: int, urgent: bool) -> bool:
        """Returns whether a save was started."""
        if self._saving is not None and self._saving.done():
            self._saving.result()
            self._saving = None
        is_due = urgent or abs(now_ms - self._saved_ms) >= 1000 * self._context.pacing.chores_s
        if self._saving is not None or not is_due:
            return False
        self._saved_ms, self._saving = now_ms, asyncio.create_task(self._save(now_ms))
        return True

    async def save(self, now_ms: int) -> None:
        if self._saving is not None:
            await self._saving
        await self._save(now_ms)

    def abandon(self) -> None:
        if self._saving is not None:
            self._saving.cancel()

    async def _save(self, now_ms: int) -> None:
        """A bookmark that differs from ours is replaced, even if a worker that was paused wrote it since."""
        if not self._group.settled:
            return
        offsets, control = dict(self.written), self._control
        self._marks = {
            partition: mark.at(offsets[partition], now_ms) for partition, mark in self._marks.items()
        }
        changed = [
            mark for partition, mark in self._marks.items() if mark != control.bookmarks.get(partition)
        ]
        await acknowledged([await control.post(mark) for mark in changed])
        if offsets != self._committed:
            self._committed = offsets
            await self._group.commit(offsets)


def _spell(partition: TopicPartition) -> str:
    return f"partition {partition.partition} of {partition.topic}"
