"""What the stages of one worker share."""

import asyncio
from collections.abc import Awaitable, Iterable
from dataclasses import dataclass, field
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer

from betastream.decode.names import Names
from betastream.definitions.model import Definitions
from betastream.kafka.admin.topics import Topics
from betastream.kafka.connect.cluster import Cluster
from betastream.worker.cluster.control import Control, Manifest
from betastream.worker.health import Health

_BEHIND_RECORDS = 50_000


@dataclass
class Context:
    cluster: Cluster
    topics: Topics
    definitions: Definitions
    """Replaced on an edit. Each stage notices at its next turn."""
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
    backlog: dict[str, int] = field(default_factory=dict)
    """Records that each stage has yet to read."""
    is_alone: bool = True
    """This worker owns every shard."""

    @property
    def is_behind(self) -> bool:
        """Whether counting now matters more than chores."""
        return sum(self.backlog.values()) > _BEHIND_RECORDS


async def acknowledged(sends: Iterable[Awaitable[Any]]) -> list[Any]:
    # Shielded, because cancelling one of aiokafka's futures at shutdown would trip its sender.
    return await asyncio.shield(asyncio.gather(*sends))
