"""The first stage: reads the inputs, and writes their facts to the shards."""

import asyncio
import time
from collections.abc import Awaitable
from typing import Any

from aiokafka import TopicPartition
from aiokafka.errors import OffsetOutOfRangeError

from betastream.kafka.fetch.batches import Fetch
from betastream.kafka.fetch.fetches import whole_fetches
from betastream.letters.format import LETTER_BYTES
from betastream.letters.topic import letter_writer
from betastream.model import stored
from betastream.model.facts import Block
from betastream.model.routing import concatenate, route
from betastream.model.wire import FactsRecord, Tick, encode_block
from betastream.worker import metrics
from betastream.worker.cluster.group import GROUP_OPTIONS, Membership, left_in_time
from betastream.worker.context import Context, acknowledged
from betastream.worker.ingest.abreast import Abreast
from betastream.worker.ingest.positions import Positions
from betastream.worker.ingest.reading import Reader
from betastream.worker.ingest.rejected import Rejections
from betastream.worker.ingest.ticks import Ticks
from betastream.worker.pacing import Every, now_ms
from betastream.worker.turns import await_lull

# Enough to spread what a chunk costs whatever its size, and done in a few milliseconds.
_CHUNK_RECORDS = 8_000
# A turn writes early at this many, which only well-compressed input reaches.
_TURN_FACTS, _TURN_BLOCKS = 100_000, 1_000
_FETCH_OPTIONS = {"fetch_max_bytes": 12 << 20, "max_partition_fetch_bytes": 3 << 19}


class Ingest:
    def __init__(self, context: Context) -> None:
        self._context, self._pacing = context, context.pacing
        self.ticks = Ticks(context)
        self.backlog = 0
        """Records that it has yet to read."""
        self._stopping = False
        self._awaited: set[TopicPartition] = set()
        """Those not heard of since we last claimed progress: one stuck partition stops the clock."""
        self._gather_until: float | None = None
        self._abreast = Abreast(self._pacing.abreast_s)
        self._blocks: list[Block] = []
        self._in_flight: list[Awaitable[Any]] = []
        self._rejections, self._counting = (
            Rejections(context.control.rejected),
            Every(self._pacing.rejections_s),
        )

    async def run(self) -> None:
        context, topics = self._context, self._context.topics
        options = GROUP_OPTIONS | _FETCH_OPTIONS | {"value_deserializer": whole_fetches}
        letter_bytes = min(context.record_bytes[topics.dead_letters] - 1_000, LETTER_BYTES)
        async with (
            left_in_time(context.cluster.consumer(group_id=topics.ingest_group, **options)) as consumer,
            letter_writer(context.cluster, topics.dead_letters, letter_bytes) as self._letters,
        ):
            group = Membership(consumer)
            self._positions = Positions(context, group)
            try:
                await self._keep_reading(group)
            finally:
                self._positions.abandon()

    def stop(self) -> None:
        """Has `run` write what it has read, save its place, and return."""
        self._stopping = True

    async def _keep_reading(self, group: Membership) -> None:
        positions, letters_saved = self._positions, 0
        self._define()
        while not self._stopping:
            if self._context.definitions is not self._reader.definitions:
                self._define()
            await positions.announce(now_ms())
            if self._reader.inputs != group.consumer.subscription():
                group.subscribe(self._reader.inputs)
            if not group.settled:
                async with group.taking_up():
                    await self._take_up(group)
                continue
            for partition in positions.due_back(now_ms()):
                await self._land()
                async with group.taking_up():
                    await positions.go_back(partition, now_ms())
            await self._turn(group)
            # Unlike a fact, a letter that is read again is written twice.
            if positions.save_soon(now_ms(), urgent=self._letters.written > letters_saved):
                letters_saved = self._letters.written
            if self._counting.take_turn(time.monotonic()):
                await self._store_rejections()
        await self._land()
        await self._store_rejections()
        await positions.save(now_ms())

    async def _store_rejections(self) -> None:
        held_from_s = (now_ms() - self._context.definitions.hold_ms) // 1000
        await acknowledged(
            [await self._context.control.post(each) for each in self._rejections.drain(held_from_s)]
        )

    async def _turn(self, group: Membership) -> None:
        """The order of writes. Only what is acknowledged is passed by the positions that are saved."""
        fetched = await self._fetch(group)
        read_ms = now_ms()
        self._positions.note_mapping(read_ms)
        positions = dict(self._positions.read)
        for partition, (fetch,) in fetched:
            await self._read(partition, fetch, read_ms)
            positions[partition] = fetch.end
        tick = self.ticks.passed(positions)
        await self._write(read_ms, tick)
        self._positions.read = positions
        if not self._context.workload().is_behind:
            await self._land()  # otherwise the broker writes this turn while we read the next
        self.backlog = group.lag(positions)
        metrics.LAG.labels("ingest").set(self.backlog)
        heard = {partition for partition, _ in fetched}
        ticked = tick.read_to_ms if tick else {}
        self._awaited = {
            partition
            for partition in self._awaited
            if not (partition in heard or partition.partition in ticked.get(partition.topic, ()))
            and not group.waits_for_transaction(partition, positions[partition])
        }
        if not self._awaited:
            self._awaited = set(positions)
            self._context.health.progress("ingest")

    async def _fetch(self, group: Membership) -> list[tuple[TopicPartition, list[Fetch]]]:
        """When behind, aiokafka fetches ahead during a turn. Otherwise it is paused while records gather."""
        consumer = group.consumer
        fetches: list[tuple[TopicPartition, list[Fetch]]] = []
        try:
            if self._gather_until is not None:
                await asyncio.sleep(self._gather_until - time.monotonic())
                if self._context.workload().is_alone:
                    await await_lull(self._pacing.gather_longer_s)
                self._gather_until = None
                consumer.resume(*consumer.paused())
                fetches += (await group.fetch(0)).items()  # from a broker that was too slow for the last turn
                await asyncio.sleep(self._pacing.replies_s)
            fetches += (await group.fetch(0.01 if fetches else 0.5)).items()
            if not group.settled:
                return []
            lags = {partition: group.lag({partition: fetch.end}) for partition, (fetch,) in fetches}
            for partition, (fetch,) in fetches:
                self._abreast.note(partition, fetch.times_ms, lags[partition] > 0, time.monotonic())
            if fetches and not any(lags.values()):
                consumer.pause(*consumer.assignment())
                is_alone = self._context.workload().is_alone
                pause_s = self._pacing.ingest_pause_s(time.time(), is_alone, self._only_conversions)
                self._gather_until = time.monotonic() + pause_s
            else:
                ahead = self._abreast.ahead(time.monotonic()) & consumer.assignment()
                consumer.resume(*consumer.paused() - ahead)
                consumer.pause(*ahead)
            return fetches
        except OffsetOutOfRangeError as error:
            ((partition, offset),) = error.args[0].items()
            fetches = [each for each in fetches if each[0] != partition]
            if offset == self._positions.read[partition]:
                await self._positions.meet_gap(partition, offset, now_ms())
            else:  # it is from before a seek, or from behind a fetch that we have just let go
                consumer.seek(partition, self._positions.read[partition])
            return fetches

    async def _read(self, partition: TopicPartition, fetch: Fetch, read_ms: int) -> None:
        for chunk in fetch.chunks(_CHUNK_RECORDS):
            blocks = self._blocks = self._blocks + await self._reader.read(partition, chunk, read_ms)
            if len(blocks) >= _TURN_BLOCKS or sum(len(block.facts) for block in blocks) >= _TURN_FACTS:
                await self._write(read_ms, None)
                self._context.health.progress("ingest")
            await asyncio.sleep(0)  # so that sockets, heartbeats and HTTP are served during a long turn

    async def _write(self, read_ms: int, tick: Tick | None) -> None:
        context, shards = self._context, self._context.manifest.shards
        routed = dict(route(concatenate(self._blocks), shards)) if self._blocks else {}
        await self._land()
        self._blocks, sends = [], await context.control.share_names(read_ms)
        for shard in range(shards):
            if shard in routed:
                for record in encode_block(routed[shard], read_ms, tick):
                    sends.append(await context.producer.send(context.topics.facts, record, partition=shard))
            elif tick:
                record = stored.encode(FactsRecord(tick=tick))
                sends.append(await context.producer.send(context.topics.facts, record, partition=shard))
        self._in_flight = sends

    async def _land(self) -> None:
        await self._letters.flush()
        await acknowledged(self._in_flight)
        self._in_flight, self._positions.written = [], dict(self._positions.read)

    def _define(self) -> None:
        self._reader = Reader(self._context, self._letters, self._rejections)
        definitions = self._reader.definitions
        rules = {metric.missing for each in definitions.all_experiments for metric in each.all_metrics}
        self._only_conversions = rules == {"failure"}
        self._positions.define(definitions.sources, self._reader.inputs)

    async def _take_up(self, group: Membership) -> None:
        await self._land()
        owned = group.take_assignment()
        if owned is None:
            await group.fetch(0.02)
            return
        await self._positions.take_up(owned, now_ms())
        if group.settled:
            self._awaited = set(owned)
            self.ticks.follow(self._reader.inputs, owned)
            self._context.health.obstacle("ingest", None)
