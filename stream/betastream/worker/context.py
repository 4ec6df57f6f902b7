"""What the stages of one worker share. No stage changes it, or signals to another through it."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer

from betastream.decode.names import Names
from betastream.definitions.model import Definitions
from betastream.kafka.admin.topics import Topics
from betastream.kafka.connect.cluster import Cluster
from betastream.worker.cluster.control import Control, Manifest
from betastream.worker.health import Health
from betastream.worker.pacing import Pacing, Workload


@dataclass(frozen=True, kw_only=True)
class Context:
    cluster: Cluster
    topics: Topics
    names: Names
    manifest: Manifest
    control: Control
    health: Health
    producer: AIOKafkaProducer
    reader: AIOKafkaConsumer
    """In no group, and only for asking about offsets. Ends count open transactions."""
    record_bytes: dict[str, int]
    """The largest batch that each of our topics takes."""
    accept_gaps: bool
    pacing: Pacing
    workload: Callable[[], Workload]

    @property
    def definitions(self) -> Definitions:
        """Another object after an edit. Each stage notices at its next turn."""
        return self.names.definitions


async def acknowledged(sends: Iterable[Awaitable[Any]]) -> list[Any]:
    # Shielded, because cancelling one of aiokafka's futures at shutdown would trip its sender.
    return await asyncio.shield(asyncio.gather(*sends))
