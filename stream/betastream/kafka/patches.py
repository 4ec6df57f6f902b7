"""Every change that we make to aiokafka. They hold for all clients of the process, Faust's included."""

import asyncio
from typing import Any

from aiokafka import AIOKafkaClient
from aiokafka.consumer.fetcher import Fetcher

from betastream.kafka.connect.cluster import stop_fetching
from betastream.kafka.fetch import fetches
from betastream.kafka.write.requests import patch_sending

_BACKOFF_S = 0.1


def patch_aiokafka() -> None:
    """Allows `whole_fetches`, and mends two habits that aiokafka has in an outage. It may be called again."""
    for owner, name, replacement in fetches.REPLACEMENTS:
        setattr(owner, name, replacement)
    patch_sending()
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
