"""Writes spooled events to the deployment's input topics."""

import asyncio
from collections.abc import Callable
from itertools import cycle

from aiokafka.errors import KafkaError

from betastream.errors import BetastreamError
from betastream.kafka.connect.cluster import Cluster
from betastream.kafka.read.browse import browser
from betastream.send.backfill import Spool

_BATCH_BYTES = 200_000
_MOST_UNCONFIRMED = 8


async def require_topics(cluster: Cluster, topics: list[str]) -> None:
    """Else a broker that creates topics on demand would take a mistyped name."""
    async with browser(cluster) as reader:
        if absent := [topic for topic in topics if not reader.sees(topic)]:
            raise BetastreamError(
                f"there is no topic {absent[0]} that we may see: check --name, or start a worker"
            )


async def deliver(cluster: Cluster, spools: dict[str, Spool], confirmed: Callable[[int], None]) -> None:
    """By topic, in order. `confirmed` is told of the events that Kafka has."""
    unconfirmed: list[tuple[asyncio.Future[object], int]] = []

    async def confirm(most_left: int) -> None:
        while len(unconfirmed) > most_left:
            delivery, events = unconfirmed.pop(0)
            await delivery
            confirmed(events)

    try:
        async with cluster.producer(max_batch_size=_BATCH_BYTES, compression_type="lz4") as producer:
            for topic, spool in spools.items():
                partitions = cycle(await producer.partitions_for(topic))
                spool.file.seek(0)
                line = spool.file.readline()
                while line:
                    batch = producer.create_batch()
                    while line and batch.append(key=None, value=line[:-1], timestamp=None):
                        line = spool.file.readline()
                    delivery = await producer.send_batch(batch, topic, partition=next(partitions))
                    unconfirmed.append((delivery, batch.record_count()))
                    await confirm(_MOST_UNCONFIRMED)
                await confirm(0)
    except KafkaError as error:
        raise BetastreamError(
            f"Kafka did not take every event ({error}). "
            "Run the command again: an event that is sent twice counts once"
        ) from error
