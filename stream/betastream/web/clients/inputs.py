"""Writes to the input topics, and knows at once when Kafka is away."""

import asyncio
import logging
import random
from collections.abc import Buffer, Mapping, Sequence
from typing import Any

from aiokafka import AIOKafkaProducer
from aiokafka.errors import (
    KafkaError,
    MessageSizeTooLargeError,
    RecordListTooLargeError,
    TopicAuthorizationFailedError,
)

from betastream.errors import BetastreamError
from betastream.kafka.connect.cluster import Cluster
from betastream.kafka.write.batches import batches_of

log = logging.getLogger(__name__)

WRITE_S = 5
_RETRY_S = 0.25
_BATCH_BYTES = 256 << 10


class NotWritten(Exception):
    """Kafka may hold some of the records even so. To write them again changes no count."""


class TooLarge(NotWritten):
    pass


class Inputs:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._producer: AIOKafkaProducer | None = None
        self._wanted, self._connected, self._broken = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self._fault: str | None = None
        """Why there is no producer, unless that is only because the first is yet to start."""
        self._reported: str | None = None

    async def run(self) -> None:
        """Connects at the first write, and afresh after each that fails."""
        await self._wanted.wait()
        while True:
            try:
                # Repeats change no count, and an idempotent producer cannot be stopped while Kafka is away.
                async with self._cluster.producer(
                    enable_idempotence=False, request_timeout_ms=WRITE_S * 1000
                ) as self._producer:
                    self._fault = None
                    self._broken.clear()
                    self._connected.set()
                    await self._broken.wait()
            except (BetastreamError, KafkaError, OSError) as error:
                self._fault = "Kafka cannot be reached"
                self._report(str(error) or self._fault)
            await asyncio.sleep(_RETRY_S)

    async def write(self, values: Mapping[str, Sequence[Buffer]]) -> None:
        """Returns once every replica that is in sync has them. They are given by topic."""
        self._wanted.set()
        if self._fault:
            raise NotWritten(self._fault)
        producer = None
        try:
            async with asyncio.timeout(WRITE_S):
                await self._connected.wait()
                await _send(producer := self._producer, values)
        except MessageSizeTooLargeError, RecordListTooLargeError:
            raise TooLarge("the events are larger than their topic's max.message.bytes") from None
        except (KafkaError, TimeoutError) as error:
            self._report(fault := _cause(error))
            if producer is self._producer:
                self._fault = fault
                self._connected.clear()
                self._broken.set()
            raise NotWritten(fault) from error
        self._reported = None

    def _report(self, fault: str) -> None:
        if fault != self._reported:
            log.error("cannot write the events of HTTP clients: %s", fault)
        self._reported = fault


async def _send(producer: Any, values: Mapping[str, Sequence[Buffer]]) -> None:
    """Whole batches go to any partition, since keys never matter."""
    receipts = []
    for topic, of_topic in values.items():
        for batch in batches_of(of_topic, _BATCH_BYTES):
            partition = random.choice(list(await producer.partitions_for(topic)))
            receipts.append(await producer.send_batch(batch, topic, partition=partition))
            # So that asyncio does not log the failure of one that we have stopped waiting for.
            receipts[-1].add_done_callback(lambda receipt: receipt.cancelled() or receipt.exception())
    if receipts:
        await asyncio.wait(receipts)  # which never cancels them: that would trip aiokafka's sender
    for receipt in receipts:
        receipt.result()


def _cause(error: Exception) -> str:
    if isinstance(error, TopicAuthorizationFailedError):
        return "Kafka does not let this server write: `betastream topics --http-clients` lists the ACLs"
    return "Kafka does not answer" if isinstance(error, TimeoutError) else f"Kafka: {type(error).__name__}"
