"""Turns chunks of input into blocks of facts, and whatever else they hold into dead letters."""

import asyncio
import logging
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from aiokafka import TopicPartition

from betastream.decode.decoder import Decoded, Decoder, SchemasNeeded
from betastream.decode.packed import pick
from betastream.decode.rejections import Rejection, quote
from betastream.errors import BetastreamError
from betastream.kafka.fetch.batches import Chunk
from betastream.letters.format import dead_letter, original_topic
from betastream.letters.redating import restored
from betastream.letters.topic import LetterWriter
from betastream.model.facts import Block
from betastream.registry.client import fetch_schemas
from betastream.worker import metrics
from betastream.worker.context import Context
from betastream.worker.ingest.rejected import Rejections

log = logging.getLogger(__name__)

_LOG_REJECTIONS_MS = 60_000


class Reader:
    """For one version of the definitions."""

    def __init__(self, context: Context, letters: LetterWriter, rejections: Rejections) -> None:
        self._rejections = rejections
        self._context, self._letters, topics = context, letters, context.topics
        self.definitions = context.definitions
        self._decoder = Decoder(self.definitions, context.names, topics.assignments, topics.outcomes)
        self.inputs = self._decoder.topics | {topics.resent}
        self._logged_ms: dict[str, int] = {}

    async def read(self, partition: TopicPartition, chunk: Chunk, read_ms: int) -> list[Block]:
        for record, reason, detail, unread_bytes in chunk.unreadable:
            metrics.EVENTS.labels("unknown", "rejected").inc()
            await self._reject([(record, Rejection(0, reason, detail))], partition, read_ms, unread_bytes)
        if partition.topic != self._context.topics.resent:
            return await self._read(partition.topic, chunk, partition, read_ms)
        blocks = []
        for source, run in groupby(map(restored, chunk), original_topic):
            blocks += await self._read(source, list(run), partition, read_ms)
        return blocks

    async def _read(
        self, topic: str, records: Sequence[Any], partition: TopicPartition, read_ms: int
    ) -> list[Block]:
        try:
            decoded = await self._decode(topic, records, read_ms)
        except BetastreamError, MemoryError:
            raise
        except Exception as error:  # a record that no decoder foresaw would be there at every start
            if half := len(records) // 2:
                first = await self._read(topic, records[:half], partition, read_ms)
                return first + await self._read(topic, records[half:], partition, read_ms)
            decoded, detail = Decoded(), f"decoding failed with {type(error).__name__}: {quote(str(error))}"
            decoded.reject("unknown", [Rejection(0, "malformed", detail)] * len(records))
        for labels, count in decoded.tally.items():
            metrics.EVENTS.labels(*labels).inc(count)
        rejected = pick(records, [rejection.index for rejection in decoded.rejections])
        await self._reject(list(zip(rejected.values(), decoded.rejections, strict=True)), partition, read_ms)
        for indexes, cells in decoded.lost if topic == partition.topic else ():  # those resent were counted
            self._rejections.note(partition, [rejected[index].offset for index in indexes], cells)
        return decoded.blocks

    async def _decode(self, topic: str, records: Sequence[Any], read_ms: int) -> Decoded:
        while True:
            try:
                return self._decoder.decode(topic, records, read_ms)
            except SchemasNeeded as lacking:
                health = self._context.health
                fetching = asyncio.ensure_future(fetch_schemas(self._decoder, lacking.needed))
                try:
                    while not (await asyncio.wait([fetching], timeout=1))[0]:
                        health.obstacle("registry", "waiting for the Schema Registry")
                        health.progress("ingest")  # a restart would not bring the registry back
                finally:
                    fetching.cancel()
                health.obstacle("registry", None)
                fetching.result()

    async def _reject(
        self, rejected: list[tuple[Any, Rejection]], where: TopicPartition, now_ms: int, unread_bytes: int = 0
    ) -> None:
        (topic, partition), most_bytes = where, self._letters.letter_bytes
        await self._letters.send(
            dead_letter(record, topic, partition, why, most_bytes, unread_bytes) for record, why in rejected
        )
        for reason, count in Counter(why.reason for _, why in rejected).items():
            metrics.DEAD_LETTERS.labels(reason).inc(count)
            if abs(now_ms - self._logged_ms.get(reason, 0)) >= _LOG_REJECTIONS_MS:
                self._logged_ms[reason] = now_ms
                record, why = next(each for each in rejected if each[1].reason == reason)
                log.warning(
                    "rejected %s, partition %d, offset %d: %s (one a minute is logged; all are in %s)",
                    *(topic, partition, record.offset, why.detail, self._context.topics.dead_letters),
                )
