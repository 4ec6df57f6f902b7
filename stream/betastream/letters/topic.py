"""Writes dead letters, finds those that are still open, and sends them again."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

from aiokafka import AIOKafkaProducer
from aiokafka.errors import InvalidTimestampError

from betastream.decode.decoder import Decoder
from betastream.decode.records import NO_RECORD_TIME, Record
from betastream.errors import BetastreamError
from betastream.kafka.admin.topics import Topics
from betastream.kafka.connect.cluster import Cluster
from betastream.kafka.read.browse import Browser
from betastream.letters.format import LETTER_BYTES, Label, Letter, read_label, resent
from betastream.letters.redating import redated, restored
from betastream.registry.client import decode_now

Letters = list[tuple[Record, Label]]

_MOST_UNCONFIRMED = 2_000


class LetterWriter:
    def __init__(self, producer: AIOKafkaProducer, topic: str, letter_bytes: int) -> None:
        self._producer, self._topic, self.letter_bytes = producer, topic, letter_bytes
        self.written = 0
        self._unconfirmed: list[tuple[Letter, Awaitable[Any]]] = []

    async def send(self, letter: Letter) -> None:
        """It is known to be written only after `flush`."""
        if len(self._unconfirmed) >= _MOST_UNCONFIRMED:
            await self.flush()
        letter = redated(letter, time.time_ns() // 1_000_000)
        self._unconfirmed.append((letter, await self._producer.send(self._topic, **letter._asdict())))

    async def flush(self) -> None:
        sent, self._unconfirmed = self._unconfirmed, []
        if not sent:
            return
        results = await asyncio.shield(asyncio.gather(*(each for _, each in sent), return_exceptions=True))
        for (letter, _), result in zip(sent, results, strict=True):
            if isinstance(result, InvalidTimestampError):
                await self._send_alone(letter)
            elif isinstance(result, BaseException):
                raise result
        self.written += len(sent)

    async def _send_alone(self, letter: Letter) -> None:
        """A topic refuses a whole batch for one record's time. That record goes without its time."""
        try:
            await self._producer.send_and_wait(self._topic, **letter._asdict())
        except InvalidTimestampError:
            timeless = letter._replace(timestamp_ms=NO_RECORD_TIME)
            await self._producer.send_and_wait(self._topic, **timeless._asdict())


@asynccontextmanager
async def letter_writer(
    cluster: Cluster, topic: str, letter_bytes: int = LETTER_BYTES
) -> AsyncIterator[LetterWriter]:
    """With a producer of its own, whose batches fit a topic that takes only `letter_bytes`.

    It is not idempotent, because such a producer cannot go on after a refusal.
    """
    sizes = {"max_batch_size": letter_bytes // 2, "max_request_size": 2 * LETTER_BYTES}
    async with cluster.producer(enable_idempotence=False, **sizes) as producer:
        yield LetterWriter(producer, topic, letter_bytes)


async def open_letters(
    browser: Browser, topics: Topics, reason: str | None, topic: str | None
) -> AsyncIterator[Letters]:
    """Each rejected record once, unless it has been sent again since it was last rejected.

    The resent topic is the only account of that, so there is no other state to fall out of step.
    """
    for needed in (topics.dead_letters, topics.resent):
        if not browser.sees(needed):
            raise BetastreamError(f"there is no topic {needed} that we may read: check --name")
    closed = set()
    async for records in browser.read_all(topics.resent):
        sent = map(restored, records)
        closed |= {_identity(r, label, label.resent - 1) for r in sent if (label := read_label(r))}
    async for records in browser.read_all(topics.dead_letters):
        letters = []
        for record in map(restored, records):
            label = read_label(record)
            if label and reason in (None, label.reason) and topic in (None, label.topic):
                # A worker that restarts may write the same letter twice.
                identity = _identity(record, label, label.resent)
                if identity not in closed:
                    closed.add(identity)
                    letters.append((record, label))
        yield letters


def _identity(record: Record, label: Label, resent: int) -> int:
    """The value is part of it because a topic that is created again uses its offsets again."""
    return hash((label.topic, label.partition, label.offset, resent, record.value))


@dataclass
class Resending:
    sent: int = 0
    cut: int = 0
    still_rejected: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)
    """The first detail for each of those reasons."""


async def resend(
    cluster: Cluster, topics: Topics, batches: AsyncIterator[Letters], decoder: Decoder | None, now_ms: int
) -> Resending:
    """With a decoder, the letters that it rejects are held back."""
    result = Resending()
    async with letter_writer(cluster, topics.resent) as writer:
        async for letters in batches:
            by_topic: defaultdict[str, Letters] = defaultdict(list)
            for record, label in letters:
                if label.cut:
                    result.cut += 1
                else:
                    by_topic[label.topic].append((record, label))
            for topic, of_topic in by_topic.items():
                if decoder:
                    decoded = await decode_now(decoder, topic, [record for record, _ in of_topic], now_ms)
                    for rejection in decoded.rejections:
                        result.still_rejected[rejection.reason] += 1
                        result.examples.setdefault(rejection.reason, rejection.detail)
                    for rejection in reversed(decoded.rejections):
                        del of_topic[rejection.index]
                for letter in of_topic:
                    await writer.send(resent(*letter))
                result.sent += len(of_topic)
        await writer.flush()
    return result
