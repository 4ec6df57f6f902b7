"""Where events go: the input topics, the HTTP API, or a function of the caller's."""

import asyncio
import random
from collections import Counter
from collections.abc import Callable
from typing import Any

import msgspec
from aiokafka import AIOKafkaProducer, errors

from betastream.client.api import Api
from betastream.client.outbox import Event, Outbox, Outcome
from betastream.kafka.admin.topics import Topics
from betastream.kafka.connect.cluster import Cluster
from betastream.kafka.write.batches import batches_of

Sink = Callable[[list[dict[str, Any]], list[dict[str, Any]]], object]
"""Takes assignments and outcomes as the contract's JSON objects."""

_LINGER_S = 0.05
_BATCH_BYTES = 512 << 10
_REQUEST_TIMEOUT_MS = 10_000
_TOO_LARGE = (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError)
# aiokafka calls INVALID_RECORD unknown, as it does a broker's passing fault. So these get a few tries.
_INVALID = (
    errors.UnknownError,
    errors.CorruptRecordException,
    errors.InvalidTimestampError,
    errors.PolicyViolationError,
    errors.UnsupportedForMessageFormatError,
)
_RETRIES = 2
_EVENTS_A_POST = 500
_encode = msgspec.json.Encoder().encode


async def send_to_sink(sink: Sink, outbox: Outbox) -> None:
    while True:
        events = await _next_events(outbox)
        sink(*map(msgspec.to_builtins, _by_kind(events)))
        outbox.settle(len(events))


class KafkaSender:
    """Waits out whatever may pass, and drops what Kafka will never take, so that it holds up nothing else."""

    def __init__(self, cluster: Cluster, topics: Topics) -> None:
        self._cluster = cluster
        self._topics = topics.assignments, topics.outcomes
        self._batch_bytes = _BATCH_BYTES
        self._refusals: Counter[str] = Counter()
        """The tries on which each topic called a batch invalid, since it last took one."""

    async def run(self, outbox: Outbox) -> None:
        # Repeats change no count, and an idempotent producer could not be stopped while Kafka is away.
        async with self._cluster.producer(
            enable_idempotence=False, request_timeout_ms=_REQUEST_TIMEOUT_MS
        ) as producer:
            while True:
                await self._send(producer, outbox, await _next_events(outbox))

    async def _send(self, producer: AIOKafkaProducer, outbox: Outbox, events: list[Event]) -> None:
        """Whole batches go to any partition: `send` costs several times as much, and keys never matter."""
        sending, receipts = [], []
        unsent: list[Event] = []
        failure: BaseException | None = None
        for topic, of_topic in zip(self._topics, _by_kind(events), strict=True):
            try:
                for batch in batches_of(list(map(_encode, of_topic)), self._batch_bytes):
                    held = of_topic[: batch.record_count()]
                    partition = random.choice(list(await producer.partitions_for(topic)))
                    receipts.append(await producer.send_batch(batch, topic, partition=partition))
                    sending.append((topic, batch.size(), held))
                    of_topic = of_topic[len(held) :]
            except errors.KafkaError as error:
                unsent, failure = unsent + of_topic, error
        delivered, refusing = 0, set()
        results = await asyncio.gather(*receipts, return_exceptions=True)
        for (topic, size, held), result in zip(sending, results, strict=True):
            if not isinstance(result, BaseException):
                delivered += len(held)
                del self._refusals[topic]
            elif isinstance(result, _TOO_LARGE) and len(held) > 1:
                self._batch_bytes = min(self._batch_bytes, size // 2)
                unsent += held
            elif isinstance(result, _TOO_LARGE):
                outbox.drop(f"one is larger than the max.message.bytes of {topic}")
            elif isinstance(result, _INVALID) and self._refusals[topic] >= _RETRIES:
                outbox.drop(f"{topic} refuses them ({type(result).__name__}): check its settings", len(held))
            else:
                if isinstance(result, _INVALID):
                    refusing.add(topic)
                unsent, failure = unsent + held, result
        self._refusals.update(refusing)
        outbox.settle(delivered, unsent)
        if failure:
            raise failure


class HttpSender:
    """Posts to /api/events, which answers once Kafka has them."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._most = _EVENTS_A_POST

    async def run(self, outbox: Outbox) -> None:
        async with self._api.session() as session:
            while True:
                events = await _next_events(outbox)
                delivered = done = 0
                try:
                    while batch := events[done : done + self._most]:
                        if (accepted := await self._post(session, outbox, batch)) is not None:
                            delivered, done = delivered + accepted, done + len(batch)
                finally:
                    outbox.settle(delivered, events[done:])

    async def _post(self, session: Any, outbox: Outbox, batch: list[Event]) -> int | None:
        """How many were accepted, or None to try again with fewer. Raises where waiting may help."""
        body = _encode(dict(zip(("assignments", "outcomes"), _by_kind(batch), strict=True)))
        reply = await self._api.ask(session, "POST", "/api/events", data=body)
        if reply.status == 413 and len(batch) > 1:
            self._most = len(batch) // 2
            return None
        if reply.status == 413:
            outbox.drop("one is too large for the HTTP API")
            return 0
        if reply.status != 200:
            raise reply.refusal()
        receipt = msgspec.json.decode(reply.body, type=_Receipt)
        if receipt.rejected:
            outbox.drop(f"the HTTP API refuses them: {receipt.rejected[0].reason}", len(receipt.rejected))
        return receipt.accepted


class _Rejection(msgspec.Struct):
    reason: str


class _Receipt(msgspec.Struct):
    accepted: int
    rejected: list[_Rejection]


async def _next_events(outbox: Outbox) -> list[Event]:
    await asyncio.sleep(0 if outbox.is_behind() else _LINGER_S)
    while not (events := outbox.next_batch()):
        await asyncio.sleep(_LINGER_S)
    return events


def _by_kind(events: list[Event]) -> list[list[Event]]:
    """Those that go with the assignments, and the outcomes."""
    return [[event for event in events if (type(event) is Outcome) is wanted] for wanted in (False, True)]
