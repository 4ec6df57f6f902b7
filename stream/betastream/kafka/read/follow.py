"""Reads a whole topic and then keeps up with it, with no consumer group."""

import asyncio
import logging
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.errors import KafkaError

from betastream.kafka.connect.cluster import Cluster
from betastream.kafka.connect.probe import Unreachable
from betastream.kafka.read.scan import visible_partitions

log = logging.getLogger(__name__)

_RETRY_S = 1
_BATCH = 1_000
_WAIT_MS = 5_000


async def follow(cluster: Cluster, topic: str) -> AsyncGenerator[list[ConsumerRecord]]:
    """Batches of records from the beginning of every partition, for ever.

    Exactly one batch is empty: it comes once all that the topic held at the start has been given.
    An absent topic or broker is waited for; refused credentials raise. If partitions are added, the
    topic is read again from its beginning.
    """
    async with AsyncExitStack() as stack:
        consumer, ends = await _connect(stack, cluster, topic)
        while any([await consumer.position(partition) < end for partition, end in ends.items()]):
            if records := await _fetch(consumer, 100):
                yield records
        yield []
        while True:
            if records := await _fetch(consumer, _WAIT_MS):
                yield records


async def _connect(
    stack: AsyncExitStack, cluster: Cluster, topic: str
) -> tuple[AIOKafkaConsumer, dict[TopicPartition, int]]:
    reported = None
    while True:
        try:
            if partitions := (await visible_partitions(cluster)).get(topic):
                # With several, a busy partition may have to wait for the end of a fetch of the quiet ones.
                wait_ms = _WAIT_MS if len(partitions) == 1 else 500
                options = {"fetch_max_wait_ms": wait_ms, "consumer_timeout_ms": _WAIT_MS}
                consumer = await stack.enter_async_context(
                    cluster.consumer(max_poll_records=_BATCH, **options)
                )
                # Once it is fetching, this would wait behind a fetch.
                ends = await consumer.end_offsets(partitions)
                consumer.subscribe([topic])
                async with asyncio.timeout(30):
                    while not consumer.assignment() >= ends.keys():
                        await asyncio.sleep(0.02)
                return consumer, ends
            obstacle = "it does not exist yet, or we may not read it"
        except (Unreachable, KafkaError, TimeoutError) as error:
            obstacle = str(error) or "Kafka does not answer"
        await stack.aclose()
        if obstacle != reported:
            log.warning("waiting for the topic %s: %s", topic, obstacle)
            reported = obstacle
        await asyncio.sleep(_RETRY_S)


async def _fetch(consumer: AIOKafkaConsumer, wait_ms: int) -> list[ConsumerRecord]:
    batches = await consumer.getmany(timeout_ms=wait_ms)
    return [record for batch in batches.values() for record in batch]
