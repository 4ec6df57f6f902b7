"""The first stage: reads the inputs, and writes their facts to the shards."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Sequence
from itertools import groupby
from typing import Any

from aiokafka import TopicPartition
from aiokafka.errors import OffsetOutOfRangeError

from betastream import stored
from betastream.events.dead_letters import LETTER_BYTES, dead_letter, original_topic
from betastream.events.decode import Decoded, Decoder, SchemasNeeded
from betastream.events.facts import Block
from betastream.events.registry import fetch_schemas
from betastream.events.rejections import Rejection
from betastream.events.routing import concatenate, route
from betastream.events.wire import FactsRecord, Tick, encode_block
from betastream.kafka.batches import Chunk, Fetch
from betastream.kafka.faults import gap
from betastream.kafka.fetches import whole_fetches
from betastream.kafka.letters import LetterWriter
from betastream.worker import metrics
from betastream.worker.context import Context, acknowledged
from betastream.worker.group import GROUP_OPTIONS, Membership
from betastream.worker.pacing import now_ms, until_beat_s
from betastream.worker.ticks import Ticks

log = logging.getLogger(__name__)

# Few enough that their objects stay in the processor's cache.
_CHUNK_RECORDS = 2_000
# A turn writes early at this many, which only well-compressed input reaches.
_TURN_FACTS = 100_000
_COMMIT_S = 1
_LOG_REJECTIONS_S = 60

# A worker that is keeping up lets records gather for this long, so that every stage works on batches.
# Conversions count only when a window closes, so they are in no hurry.
_GATHER_S = {"exclude": 0.07, "failure": 0.2}
# Time for every broker to answer, so that one turn takes in all their replies.
_REPLIES_S = 0.003
_FETCH_OPTIONS = {"fetch_max_bytes": 16 << 20, "max_partition_fetch_bytes": 2 << 20}

_Joined = tuple[bytearray, int] | None


class Ingest:
    def __init__(self, context: Context) -> None:
        self._context = context
        self.ticks = Ticks(context)
        self.stopping = False
        self._define()
        self._positions: dict[TopicPartition, int] = {}
        self._awaited: set[TopicPartition] = set()
        """Those not heard of since we last claimed progress: one stuck partition stops the clock."""
        self._commit_at = self._gather_until = 0.0
        self._blocks: list[Block] = []
        self._sends: list[Awaitable[Any]] = []
        self._in_flight: list[Awaitable[Any]] = []
        self._written_to: dict[TopicPartition, int] = {}
        self._logged: dict[str, float] = {}
        self._letter_bytes = min(context.record_bytes[context.topics.dead_letters] - 1_000, LETTER_BYTES)

    async def run(self) -> None:
        context = self._context
        options = GROUP_OPTIONS | _FETCH_OPTIONS | {"value_deserializer": whole_fetches}
        async with (
            context.cluster.consumer(group_id=context.topics.ingest_group, **options) as consumer,
            # Its own, so that its batches fit however small the dead-letter topic's limit is.
            context.cluster.producer(
                max_batch_size=self._letter_bytes // 2, max_request_size=2 * LETTER_BYTES
            ) as letters,
        ):
            self._letters = LetterWriter(letters, context.topics.dead_letters)
            group = Membership(consumer)
            committed: dict[TopicPartition, int] = {}
            while not self.stopping:
                if context.definitions is not self._definitions:
                    self._define()
                if self._inputs != consumer.subscription():
                    group.subscribe(self._inputs)
                if not group.settled:
                    committed = {}
                    async with group.taking_up():
                        await self._take_up(group)
                    continue
                await self._turn(group)
                due = self._written_to != committed and time.monotonic() > self._commit_at
                if due and group.commit_soon(self._written_to):
                    committed, self._commit_at = self._written_to, time.monotonic() + _COMMIT_S
            await self._land()
            await group.commit(self._written_to)

    async def _turn(self, group: Membership) -> None:
        """The order of writes. We commit `_written_to`, which passes only what is acknowledged."""
        fetched = await self._fetch(group)
        read_ms = now_ms()
        positions = dict(self._positions)
        for partition, (fetch,) in fetched:
            await self._read(partition, fetch, read_ms)
            positions[partition] = fetch.end
        tick = self.ticks.passed(positions)
        await self._write(read_ms, tick)
        self._positions = positions
        if not self._context.is_behind:
            await self._land()  # otherwise the broker writes this turn while we read the next
        self._context.backlog["ingest"] = lag = group.lag(positions)
        metrics.LAG.labels("ingest").set(lag)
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
            if consumer.paused():
                await asyncio.sleep(self._gather_until - time.monotonic())
                consumer.resume(*consumer.paused())
                fetches += (await group.fetch(0)).items()  # from a broker that was too slow for the last turn
                await asyncio.sleep(_REPLIES_S)
            fetches += (await group.fetch(0.01 if fetches else 0.5)).items()
            if not group.settled:
                return []
            if fetches and not group.lag({partition: fetch.end for partition, (fetch,) in fetches}):
                consumer.pause(*consumer.assignment())
                gather_s = self._gather_s if self._context.is_alone else until_beat_s("ingest")
                self._gather_until = time.monotonic() + gather_s
            return fetches
        except OffsetOutOfRangeError as error:
            ((partition, offset),) = error.args[0].items()
            if not self._context.accept_gaps:
                raise gap(partition, offset) from error
            start = (await self._context.reader.beginning_offsets([partition]))[partition]
            log.warning("accepting a gap in %s: going on from offset %d, not %d", partition, start, offset)
            if group.settled:
                group.consumer.seek(partition, start)
                self._positions[partition] = start
            return fetches

    async def _read(self, partition: TopicPartition, fetch: Fetch, read_ms: int) -> None:
        tally = Counter[tuple[str, str]]()
        for chunk in fetch.chunks(_CHUNK_RECORDS):
            for topic, records, joined in self._by_source(partition.topic, chunk):
                decoded = await self._decode(topic, records, read_ms, joined)
                self._blocks += decoded.blocks
                tally += decoded.tally
                for rejection in decoded.rejections:
                    await self._reject(records[rejection.index], partition, rejection)
            if sum(len(block.facts) for block in self._blocks) >= _TURN_FACTS:
                await self._write(read_ms, None)
            await asyncio.sleep(0)  # so that sockets, heartbeats and HTTP are served during a long turn
        for labels, count in tally.items():
            metrics.EVENTS.labels(*labels).inc(count)

    def _by_source(self, topic: str, chunk: Chunk) -> list[tuple[str, Sequence[Any], _Joined]]:
        if topic == self._context.topics.resent:
            return [(source, list(run), None) for source, run in groupby(chunk, original_topic)]
        return [(topic, chunk, chunk.joined())]

    async def _decode(self, topic: str, records: Sequence[Any], read_ms: int, joined: _Joined) -> Decoded:
        while True:
            try:
                return self._decoder.decode(topic, records, read_ms, joined=joined)
            except SchemasNeeded as lacking:
                health = self._context.health
                fetching = asyncio.ensure_future(fetch_schemas(self._decoder, lacking.needed))
                while not (await asyncio.wait([fetching], timeout=1))[0]:
                    health.obstacle("registry", "waiting for the Schema Registry")
                    health.progress("ingest")  # a restart would not bring the registry back
                health.obstacle("registry", None)
                fetching.result()

    async def _reject(self, record: Any, partition: TopicPartition, rejection: Rejection) -> None:
        letter = dead_letter(record, partition.topic, partition.partition, rejection, self._letter_bytes)
        topic = self._context.topics.dead_letters
        self._sends.append(await self._letters.send(letter))
        self._commit_at = 0  # unlike a fact, a letter that is read again is written twice
        metrics.DEAD_LETTERS.labels(rejection.reason).inc()
        if time.monotonic() >= self._logged.get(rejection.reason, 0):
            self._logged[rejection.reason] = time.monotonic() + _LOG_REJECTIONS_S
            log.warning(
                "rejected %s, partition %d, offset %d: %s (one a minute is logged; all are in %s)",
                *(*partition, record.offset, rejection.detail, topic),
            )

    async def _write(self, read_ms: int, tick: Tick | None) -> None:
        context, shards = self._context, self._context.manifest.shards
        routed = dict(route(concatenate(self._blocks), shards)) if self._blocks else {}
        await self._land()
        sends, self._sends, self._blocks = self._sends, [], []
        sends += await context.control.share_names()
        for shard in range(shards):
            if shard in routed:
                for record in encode_block(routed[shard], read_ms, tick):
                    sends.append(await context.producer.send(context.topics.facts, record, partition=shard))
            elif tick:
                record = stored.encode(FactsRecord(tick=tick))
                sends.append(await context.producer.send(context.topics.facts, record, partition=shard))
        self._in_flight = sends

    async def _land(self) -> None:
        await acknowledged(self._in_flight)
        self._in_flight, self._written_to = [], dict(self._positions)

    def _define(self) -> None:
        context, topics = self._context, self._context.topics
        self._definitions = context.definitions
        self._decoder = Decoder(context.definitions, context.names, topics.assignments, topics.outcomes)
        rules = {
            metric.missing for each in context.definitions.all_experiments for metric in each.all_metrics
        }
        self._gather_s = min(map(_GATHER_S.__getitem__, rules))
        self._inputs = self._decoder.topics | {topics.resent}

    async def _take_up(self, group: Membership) -> None:
        """Start each partition at its committed offset, or else at its beginning."""
        await self._land()
        owned = group.take_assignment()
        if owned is None:
            await group.fetch(0.02)
            return
        partitions = sorted(owned)
        starts = await self._context.reader.beginning_offsets(partitions) if partitions else {}
        committed = await asyncio.gather(*map(group.consumer.committed, partitions))
        if group.settled:
            self._positions = starts | {
                p: at for p, at in zip(partitions, committed, strict=True) if at is not None
            }
            for partition, position in self._positions.items():
                group.consumer.seek(partition, position)
            self._written_to, self._awaited = dict(self._positions), set(owned)
            self.ticks.follow(self._inputs, owned)
            self._context.health.obstacle("ingest", None)
