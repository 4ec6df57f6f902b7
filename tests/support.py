"""Waiting, and talking to Kafka and to a worker, from tests that are not async."""

import asyncio
import time
from contextlib import suppress
from urllib.parse import quote

import orjson
from aiokafka import TopicPartition
from aiokafka.errors import CoordinatorNotAvailableError
from aiokafka.protocol.group import LeaveGroupRequest

from betastream.kafka.admin.topics import Topics
from betastream.kafka.connect.cluster import Cluster
from betastream.kafka.connect.probe import Unreachable
from load.harness import admin


def wait_for(condition, seconds=120):
    """Call `condition` until it gives a true value, and return that.

    Until the deadline, these mean "not yet": a failed assertion, a look into a snapshot that is empty or
    partial, and a broker that does not answer.
    """
    deadline = time.monotonic() + seconds
    while True:
        try:
            result = condition()
            assert result, f"still {result!r} after {seconds} s"
            return result
        except AssertionError, LookupError, Unreachable:
            if time.monotonic() > deadline:
                raise
        time.sleep(0.05)


def administer(brokers, act):
    """The result of awaiting `act` on an admin client."""

    async def run():
        async with _cluster(brokers).admin() as client:
            return await act(client)

    return asyncio.run(run())


def wait_for_brokers(address, count=1):
    """A node opens its port a moment before it knows of every broker, itself included."""
    wait_for(lambda: len(administer(address, lambda client: client.describe_cluster())["brokers"]) == count)


def end_sessions(brokers, name):
    """Take a deployment's dead workers out of their groups, as Kafka would when their sessions time out."""

    async def evict(client):
        topics = Topics(name)
        for group in (topics.ingest_group, topics.join_group, topics.posterior_group):
            node = await client.find_coordinator(group)
            (response,) = await client.describe_consumer_groups([group], node)
            for member in response.to_object()["groups"][0]["members"]:
                await client._send_request(LeaveGroupRequest(group, member["member_id"]), node)

    with suppress(CoordinatorNotAvailableError):  # no group has ever been used
        administer(brokers, evict)


def list_topics(brokers):
    return administer(brokers, lambda client: client.list_topics())


def create_topic(brokers, topic, partitions=1, config=None):
    asyncio.run(admin.create(_cluster(brokers), [topic], partitions, config or {}))


def send(brokers, topic, values, **record):
    """Write each value: bytes and None as they are, the rest as JSON.

    `record` may give them all a key, partition, headers or timestamp_ms.
    """

    async def produce():
        async with _cluster(brokers).producer(linger_ms=5, max_request_size=8 << 20) as producer:
            encoded = (v if v is None or isinstance(v, bytes) else orjson.dumps(v) for v in values)
            await asyncio.gather(*[await producer.send(topic, value, **record) for value in encoded])

    asyncio.run(produce())


def partitions_of(brokers, topic):
    (described,) = administer(brokers, lambda client: client.describe_topics([topic]))
    assert described["partitions"], f"there is no topic {topic}"
    return [TopicPartition(topic, each["partition"]) for each in described["partitions"]]


def read_topic(brokers, topic):
    """Every record that the topic holds now, in order within each partition."""
    partitions = partitions_of(brokers, topic)

    async def consume():
        records = []
        async with _cluster(brokers).consumer(fetch_max_wait_ms=50) as consumer:
            consumer.assign(partitions)
            for partition, end in (await consumer.end_offsets(partitions)).items():
                while await consumer.position(partition) < end:
                    records += (await consumer.getmany(partition, timeout_ms=100)).get(partition, [])
        return records

    return asyncio.run(consume())


def get_snapshot(worker, experiment):
    """The snapshot that a worker serves. It is empty if there is none."""
    body = worker.get(f"/api/experiments/{quote(experiment, safe='')}")
    return orjson.loads(body) if body else {}


def _cluster(brokers):
    """`brokers` is an address, or a Cluster where credentials are needed."""
    return brokers if isinstance(brokers, Cluster) else Cluster(brokers)
