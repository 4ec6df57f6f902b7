"""Creates a deployment's topics, and checks those that exist."""

import asyncio
import logging
from collections.abc import Collection
from typing import Any, NamedTuple

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from betastream.errors import BetastreamError
from betastream.kafka.admin.creation import create
from betastream.kafka.admin.faults import REBUILD
from betastream.kafka.admin.topics import DEFAULT_SHARDS, LETTER_RETENTION, RECORD_BYTES, Topics, TopicSpec
from betastream.kafka.connect.cluster import Cluster

log = logging.getLogger(__name__)

_CREATION_S = 30
_LEAST_BYTES = 1_000_000
_SET_ON_THE_TOPIC = 1  # as DescribeConfigs numbers a setting's source
_FIRST_LETTER_RETENTION = {
    "retention.ms": "-1",
    "retention.bytes": str(10 << 30),
    "segment.bytes": str(256 << 20),
}


class Provisioned(NamedTuple):
    partitions: dict[str, int]
    record_bytes: dict[str, int]
    """The largest batch that each topic takes, the inputs aside."""


async def provision(cluster: Cluster, topics: Topics, shards: int | None = None) -> Provisioned:
    """`shards` None takes what there is, or else the default."""
    async with cluster.admin() as admin:
        found = await partition_counts(admin, [spec.name for spec in (*topics.public(), *topics.internal())])
        existing = found.get(topics.facts) or found.get(topics.units)
        specs = [*topics.public(), *topics.internal(existing or shards or DEFAULT_SHARDS)]
        written = [spec for spec in specs if RECORD_BYTES in spec.advised]
        record_bytes = await _check_settings(admin, [spec for spec in written if spec.name in found])
        if absent := [spec for spec in specs if spec.name not in found]:
            await create(admin, absent)
            found = await _await_leaders(admin, [spec.name for spec in specs])
            record_bytes |= await _check_settings(admin, [spec for spec in written if spec in absent])
        for name in (topics.dead_letters, topics.resent):
            await _bound_retention(admin, name)
    for name, size in record_bytes.items():
        if size < _LEAST_BYTES and name not in (topics.dead_letters, topics.resent):
            raise BetastreamError(f"topic {name} has {RECORD_BYTES}={size} and needs at least {_LEAST_BYTES}")
    for source, changelog in ((topics.facts, topics.units), (topics.tallies, topics.arms)):
        if found[source] != found[changelog]:
            raise BetastreamError(
                f"topic {source} has {found[source]} partitions and {changelog} has {found[changelog]}, "
                f"so one of them was resized: {REBUILD}"
            )
    if shards is not None and shards != found[topics.facts]:
        raise BetastreamError(
            f"--shards is {shards}, but topic {topics.facts} has {found[topics.facts]} partitions: "
            f"leave the option out, or {REBUILD}"
        )
    return Provisioned(found, record_bytes)


async def partition_counts(admin: AIOKafkaAdminClient, names: Collection[str]) -> dict[str, int]:
    """Of those that exist. It asks for all topics, as asking by name makes some clusters create one."""
    return {topic["topic"]: len(topic["partitions"]) for topic in await _describe(admin, names)}


async def _describe(admin: AIOKafkaAdminClient, names: Collection[str]) -> list[dict[str, Any]]:
    return [
        topic for topic in await admin.describe_topics() if topic["topic"] in names and topic["partitions"]
    ]


async def _await_leaders(admin: AIOKafkaAdminClient, names: list[str]) -> dict[str, int]:
    for _ in range(_CREATION_S * 20):
        led = {
            topic["topic"]: len(topic["partitions"])
            for topic in await _describe(admin, names)
            if all(partition["leader"] >= 0 for partition in topic["partitions"])
        }
        if len(led) == len(names):
            return led
        await asyncio.sleep(0.05)
    raise BetastreamError(f"Kafka gave topic {min(set(names) - set(led))} no leader within {_CREATION_S} s")


async def _check_settings(admin: AIOKafkaAdminClient, specs: list[TopicSpec]) -> dict[str, int]:
    """Returns the largest batch that each takes."""
    record_bytes = {}
    for spec in specs:
        settings = await _settings(admin, spec.name)
        for key, needed in spec.required.items():
            if settings.get(key, needed) != needed:
                raise BetastreamError(
                    f"topic {spec.name} has {key}={settings[key]} and needs {key}={needed}: "
                    "alter it, or choose another --name"
                )
        record_bytes[spec.name] = int(settings.get(RECORD_BYTES, _LEAST_BYTES))
    return record_bytes


async def _bound_retention(admin: AIOKafkaAdminClient, topic: str) -> None:
    """The first release kept letters for ever. A retention that an owner has changed stays."""
    own = await _settings(admin, topic, inherited=False)
    if not _FIRST_LETTER_RETENTION.items() <= own.items():
        return
    # The request replaces all of a topic's settings. Without `segment.bytes`, a later -1 is the owner's.
    del own["retention.ms"], own["segment.bytes"]
    resource = ConfigResource(ConfigResourceType.TOPIC, topic, LETTER_RETENTION | own)
    (response,) = await admin.alter_configs([resource])
    if code := response.resources[0][0]:
        cause = errors.for_code(code).__name__
        log.warning(
            "%s keeps rejected records for ever, and we may not set its retention.ms (%s)", topic, cause
        )
    else:
        log.info("%s now keeps its records for 30 days", topic)


async def _settings(admin: AIOKafkaAdminClient, topic: str, inherited: bool = True) -> dict[str, str]:
    for _ in range(_CREATION_S * 20):
        (response,) = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, topic)])
        ((code, _, _, _, settings),) = response.resources
        if not code:
            return {
                key: value
                for key, value, _, source, *_ in settings
                if inherited or source == _SET_ON_THE_TOPIC
            }
        # The broker that we asked may not have heard of a new topic yet.
        if errors.for_code(code) is not errors.UnknownTopicOrPartitionError:
            break
        await asyncio.sleep(0.05)
    raise errors.for_code(code)(topic)
