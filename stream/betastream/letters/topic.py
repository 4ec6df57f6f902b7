"""Writes dead letters, finds those that are still open, and sends them again."""

import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import repeat, starmap

from aiokafka import AIOKafkaProducer
from aiokafka.errors import InvalidTimestampError

from betastream.decode.decoder import Decoder
from betastream.decode.records import NO_RECORD_TIME, Record
from betastream.errors import BetastreamError
from betastream.kafka.admin.topics import Topics
from betastream.kafka.connect.cluster import Cluster
from betastream.kafka.read.browse import Browser
from betastream.kafka.write.batches import batches_of
from betastream.letters.format import LETTER_BYTES, Label, Letter, read_label, resent
from betastream.letters.redating import redated, restored
from betastream.registry.client import decode_now

Letters = list[tuple[Record, Label]]

_MOST_WAITING = 2_000
# One partition keeps letters in the order that they were read, which decides between versions of a row.
_PARTITION = 0


class LetterWriter:
    def __init__(self, producer: AIOKafkaProducer, topic: str, letter_bytes: int) -> None:
        self._producer, self._topic, self.letter_bytes = producer, topic, letter_bytes
        self.written = 0
        self._waiting: list[Letter] = []

    async def send(self, letters: Iterable[Letter]) -> None:
        """They are known to be written only after `flush`."""
        self._waiting += map(redated, letters, repeat(time.time_ns() // 1_000_000))
        if len(self._waiting) >= _MOST_WAITING:
            await self.flush()

    async def flush(self) -> None:
        letters, self._waiting = self._waiting, []
        if not letters:
            return
        keys, values, headers, times_ms = zip(*letters, strict=True)
        for batch in batches_of(values, self.letter_bytes // 2, keys, headers, times_ms):
            held, letters = letters[: batch.record_count()], letters[batch.record_count() :]
            try:
                await (await self._producer.send_batch(batch, self._topic, partition=_PARTITION))
            except InvalidTimestampError:
                for letter in held:
                    await self._send_alone(letter)
            self.written += len(held)

    async def _send_alone(self, letter: Letter) -> None:
        """A topic refuses a whole batch for one record's time. That record goes without its time."""
        send = partial(self._producer.send_and_wait, self._topic, partition=_PARTITION, **letter._asdict())
        try:
            await send()
        except InvalidTimestampError:
            await send(timestamp_ms=NO_RECORD_TIME)


@asynccontextmanager
async def letter_writer(
    cluster: Cluster, topic: str, letter_bytes: int = LETTER_BYTES
) -> AsyncIterator[LetterWriter]:
    """Its batches fit a topic that takes only `letter_bytes`.

    It has a producer of its own, since an idempotent one cannot go on after a refusal.
    """
    async with cluster.producer(enable_idempotence=False, max_request_size=2 * LETTER_BYTES) as producer:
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
                await writer.send(starmap(resent, of_topic))
                result.sent += len(of_topic)
        await writer.flush()
    return result
