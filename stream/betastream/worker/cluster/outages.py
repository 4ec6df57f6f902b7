"""Tells trouble that passes by itself, which a worker waits out, from trouble that takes a person."""

import asyncio
from collections.abc import Collection

from aiokafka import errors

from betastream.kafka.connect.cluster import Cluster
from betastream.kafka.connect.probe import Unreachable
from betastream.kafka.read.scan import visible_partitions

_ANSWER_S = 10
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
    return isinstance(error, Unreachable | Interrupted | errors.KafkaError | TimeoutError | ConnectionError)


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
