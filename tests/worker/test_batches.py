"""Our private path into aiokafka gives what its public one does."""

import asyncio
import random

from aiokafka import TopicPartition

from betastream.kafka.batches import whole_fetches
from betastream.kafka.cluster import Cluster
from tests.support import create_topic


async def write_mixed(cluster, topic):
    rng = random.Random(1)
    for codec in (None, "gzip", "snappy", "lz4", "zstd"):
        async with (
            cluster.producer(compression_type=codec, linger_ms=5) as plain,
            cluster.producer(compression_type=codec, transactional_id=f"{topic}-{codec}") as transactional,
        ):
            for commit in (True, False, True, False):
                await transactional.begin_transaction()
                for producer in (transactional, plain, transactional):
                    for _ in range(rng.randint(1, 40)):
                        value = rng.choice([None, b"", rng.randbytes(rng.randrange(300))])
                        await producer.send(topic, value, rng.randbytes(2), headers=[("h", b"%d" % commit)])
                    await producer.flush()
                await (transactional.commit_transaction() if commit else transactional.abort_transaction())


async def read(cluster, partition, start, unpack, **options):
    records = []
    async with cluster.consumer(max_partition_fetch_bytes=5_000, fetch_max_wait_ms=10, **options) as consumer:
        consumer.assign([partition])
        consumer.seek(partition, start)
        end = (await consumer.end_offsets([partition]))[partition]
        while await consumer.position(partition) < end:
            for item in (await consumer.getmany(timeout_ms=100)).get(partition, []):
                records += unpack(item)
    return [(r.offset, r.key, r.value, list(r.headers), r.timestamp) for r in records]


def test_whole_fetches_hold_the_records_that_getmany_gives(brokers, name):
    create_topic(brokers, name)
    cluster, partition = Cluster(brokers), TopicPartition(name, 0)
    asyncio.run(write_mixed(cluster, name))

    def flatten(fetch):
        return [record for chunk in fetch.chunks(7) for record in chunk]

    for start in (0, 3, 500):
        public = asyncio.run(read(cluster, partition, start, lambda record: [record]))
        private = asyncio.run(read(cluster, partition, start, flatten, value_deserializer=whole_fetches))
        assert len(public) > 200
        assert private[: len(public)] == public
