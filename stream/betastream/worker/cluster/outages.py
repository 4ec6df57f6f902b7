"""Tells trouble that passes by itself, which a worker waits out, from trouble that takes a person."""

import asyncio
from collections.abc import Collection
from typing import Any

from aiokafka import AIOKafkaClient, errors
from aiokafka.consumer.fetcher import Fetcher
from faust.exceptions import FaustError

from betastream.kafka.connect.cluster import Cluster, stop_fetching
from betastream.kafka.connect.probe import Unreachable
from betastream.kafka.read.scan import visible_partitions

_ANSWER_S = 10
_BACKOFF_S = 0.1
# Kafka says that these are final. They are only for that client, and come of a request that timed out.
_LOST_TRACK = (
    errors.OutOfOrderSequenceNumber,
    errors.UnknownProducerId,
    errors.UnknownMemberIdError,
    errors.IllegalGenerationError,
    errors.RebalanceInProgressError,
)


class Interrupted(Exception):
    """The stages cannot go on as they are, and nothing is known to be wrong that would stop new ones."""


def passes(error: BaseException) -> bool:
    if isinstance(error, errors.BrokerResponseError):
        return bool(error.retriable) or isinstance(error, _LOST_TRACK)
    return isinstance(
        error, Unreachable | Interrupted | errors.KafkaError | FaustError | TimeoutError | ConnectionError
    )


def harden_clients() -> None:
    """Mends two habits that aiokafka has in an outage, in every client of this process, Faust's included."""
    AIOKafkaClient._metadata_update, Fetcher.close = _update_metadata, _close_fetcher


async def _update_metadata(self: Any, *arguments: Any, update: Any = AIOKafkaClient._metadata_update) -> Any:
    """While a partition has no leader, it would try again at once, and take a whole core."""
    if not (updated := await update(self, *arguments)):
        await asyncio.sleep(_BACKOFF_S)
    return updated


async def _close_fetcher(self: Any, close: Any = Fetcher.close) -> None:
    """Closing could raise CancelledError, which kills Faust's thread with its connections open."""
    await stop_fetching(self)
    await close(self)


async def find_outage(cluster: Cluster, topics: Collection[str]) -> str | None:
    """What is wrong, unless every partition's leader answers. Refused credentials raise."""
    try:
        async with asyncio.timeout(2 * _ANSWER_S):
            visible = await visible_partitions(cluster)
            async with cluster.consumer(request_timeout_ms=_ANSWER_S * 1000) as consumer:
                await consumer.end_offsets([each for topic in topics for each in visible.get(topic, ())])
    except Unreachable as error:
        return str(error)
    except errors.KafkaError, TimeoutError:
        return "some partitions have no leader that answers"
    return None
