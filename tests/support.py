"""Waiting, and talking to Kafka and to a worker, from tests that are not async."""

import asyncio
import time
from urllib.parse import quote

import orjson
from aiokafka import TopicPartition
from aiokafka.admin import NewTopic

from betastream.kafka.cluster import Cluster


def wait_for(condition, seconds=60):
    """Call `condition` until it gives a true value, and return that. A failed assertion is "not yet"."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            result = condition()
            assert result, f"still {result!r} after {seconds} s"
            return result
        except AssertionError:
            if time.monotonic() > deadline:
                raise
        time.sleep(0.05)


def create_topic(brokers, topic, partitions=1, config=None):
    async def create():
        async with _cluster(brokers).admin() as admin:
            await admin.create_topics([NewTopic(topic, partitions, 1, topic_configs=config)])

    asyncio.run(create())


def send(brokers, topic, values, **record):
    """Write each value: bytes and None as they are, the rest as JSON.

    `record` may give them all a key, partition, headers or timestamp_ms.
    """

    async def produce():
        async with _cluster(brokers).producer(linger_ms=5, max_request_size=8 << 20) as producer:
            encoded = (v if v is None or isinstance(v, bytes) else orjson.dumps(v) for v in values)
            await asyncio.gather(*[await producer.send(topic, value, **record) for value in encoded])

    asyncio.run(produce())


def read_topic(brokers, topic):
    """Every record that the topic holds now, in order within each partition."""

    async def consume():
        async with _cluster(brokers).admin() as admin:
            (described,) = await admin.describe_topics([topic])
        partitions = [TopicPartition(topic, each["partition"]) for each in described["partitions"]]
        assert partitions, f"there is no topic {topic}"
        records = []
        async with _cluster(brokers).consumer(fetch_max_wait_ms=50) as consumer:
            consumer.assign(partitions)
            for partition, end in (await consumer.end_offsets(partitions)).items():
                while await consumer.position(partition) < end:
                    records += (await consumer.getmany(partition, timeout_ms=100)).get(partition, [])
        return records

    return asyncio.run(consume())


def get_snapshot(worker, experiment):
    """The snapshot that a worker serves, or None."""
    body = worker.get(f"/api/experiments/{quote(experiment, safe='')}")
    return body and orjson.loads(body)


def _cluster(brokers):
    """`brokers` is an address, or a Cluster where credentials are needed."""
    return brokers if isinstance(brokers, Cluster) else Cluster(brokers)
