import asyncio

from aiokafka import TopicPartition

from betastream.kafka.connect.cluster import Cluster
from tests.support import create_topic


def test_a_consumer_closes_whole_however_soon_after_an_assignment(brokers, name):
    create_topic(brokers, name, partitions=2)

    async def close_after(steps):
        async with Cluster(brokers).consumer(fetch_max_wait_ms=50) as consumer:
            consumer.assign([TopicPartition(name, 0)])
            await consumer.position(TopicPartition(name, 0))
            consumer.assign([TopicPartition(name, 1)])
            for _ in range(steps):
                await asyncio.sleep(0)

    async def close_at_every_step():
        for steps in range(10):
            closing = asyncio.create_task(close_after(steps))
            assert (await asyncio.wait([closing], timeout=60))[0]
            closing.result()

    asyncio.run(close_at_every_step())
