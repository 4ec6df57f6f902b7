"""Where events go: the input topics, or a function of the caller's."""

import asyncio
import random
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial
from typing import Any

import msgspec
from aiokafka import AIOKafkaProducer

from betastream.client.outbox import Assigned, Event, Outbox, Outcome
from betastream.kafka.cluster import Cluster
from betastream.kafka.topics import Topics

Sink = Callable[[list[dict[str, Any]], list[dict[str, Any]]], object]
"""Takes assignments and outcomes as the contract's JSON objects."""

_LINGER_S = 0.05
_BATCH_BYTES = 512 << 10
_REQUEST_TIMEOUT_MS = 10_000
_encode = msgspec.json.Encoder().encode


async def send_to_kafka(cluster: Cluster, topics: Topics, outbox: Outbox) -> None:
    # Repeats change no count, and an idempotent producer could not be stopped while Kafka is away.
    async with cluster.producer(
        enable_idempotence=False, max_batch_size=_BATCH_BYTES, request_timeout_ms=_REQUEST_TIMEOUT_MS
    ) as producer:
        await _drain(outbox, partial(_produce, producer, topics))


async def send_to_sink(sink: Sink, outbox: Outbox) -> None:
    async def deliver(assignments: Sequence[Event], outcomes: Sequence[Event]) -> None:
        sink(msgspec.to_builtins(assignments), msgspec.to_builtins(outcomes))

    await _drain(outbox, deliver)


async def _drain(
    outbox: Outbox, deliver: Callable[[Sequence[Event], Sequence[Event]], Awaitable[None]]
) -> None:
    while True:
        if events := outbox.next_batch():
            assignments = [event for event in events if type(event) is Assigned]
            await deliver(assignments, [event for event in events if type(event) is Outcome])
            outbox.delivered()
        await asyncio.sleep(0 if outbox.waiting() > len(events) else _LINGER_S)


async def _produce(
    producer: AIOKafkaProducer, topics: Topics, assignments: Sequence[Event], outcomes: Sequence[Event]
) -> None:
    """Whole batches go to any partition: `send` costs several times as much, and keys never matter."""
    receipts = []
    try:
        for topic, events in ((topics.assignments, assignments), (topics.outcomes, outcomes)):
            for batch in _batches(producer, events):
                partition = random.choice(list(await producer.partitions_for(topic)))
                receipts.append(await producer.send_batch(batch, topic, partition=partition))
    finally:
        results = await asyncio.gather(*receipts, return_exceptions=True)
    for result in results:
        if isinstance(result, BaseException):
            raise result


def _batches(producer: AIOKafkaProducer, events: Sequence[Event]) -> Iterator[Any]:
    batch = producer.create_batch()
    for value in map(_encode, events):
        while batch.append(key=None, value=value, timestamp=None) is None:
            yield batch
            batch = producer.create_batch()
    if events:
        yield batch
