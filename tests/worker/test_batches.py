"""Our private path into aiokafka gives what its public one does."""

import asyncio
import random

import pytest
from aiokafka import TopicPartition
from aiokafka.record.default_records import DefaultRecordBatchBuilder

from betastream.definitions.model import Definitions
from betastream.events.decode import Decoder
from betastream.events.names import Names
from betastream.kafka.batches import Chunk
from betastream.kafka.cluster import Cluster
from betastream.kafka.fetches import whole_fetches
from tests.feeding import NOW_MS
from tests.support import create_topic

GOOD = b'{"experiment": "e", "unit": "u", "arm": "a"}'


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
                        odd = [None, b"", b"{"] if rng.random() < 0.02 else []
                        value = rng.choice(odd or [b"{%b}" % rng.randbytes(rng.randrange(300))])
                        await producer.send(
                            topic,
                            value,
                            rng.choice([None if value else b"", rng.randbytes(200)]),
                            headers=[("h", b"%d" % commit)],
                        )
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

    joins = []

    def flatten(fetch):
        for chunk in fetch.chunks(7):
            if joined := chunk.joined():
                assert joined == (b"".join(record.value + b"\n" for record in chunk), len(chunk))
                joins.append(joined)
            yield from chunk

    for start in (0, 3, 500):
        public = asyncio.run(read(cluster, partition, start, lambda record: [record]))
        private = asyncio.run(read(cluster, partition, start, flatten, value_deserializer=whole_fetches))
        assert len(public) > 200
        assert private[: len(public)] == public
    assert len(joins) > 20


@pytest.mark.parametrize(
    "bad",
    [
        [b'{"unit": "x}', b'{"}'],
        [b'{"z": [{}', b"{}]}", GOOD + GOOD],
        [b'{"z": {}', b"{}}", GOOD + b"\n" + GOOD],
        [GOOD + GOOD],
        [GOOD[:-1] + b', "z": "\xff"}'],
        [GOOD[:-1] + b', "z": ' + b"[" * 300 + b"]" * 300 + b"}"],
        [GOOD[:-1] + b', "z": "' + b"x" * 1_000_000 + b'"}'],
        [b"{}"],
        [],
    ],
    ids=range(9),
)
def test_records_parsed_together_fare_as_they_would_alone(bad):
    builder = DefaultRecordBatchBuilder(2, 0, 0, -1, -1, -1, 1 << 21)
    for offset, value in enumerate([GOOD, *bad, GOOD]):
        builder.append(offset, 1_000, None, value, [])
    chunk = Chunk([(memoryview(bytes(builder.build())), 0, len(bad) + 2)], 0)
    decoder = Decoder(Definitions(), Names(Definitions()), "assignments", "outcomes")
    together = decoder.decode("assignments", chunk, NOW_MS, joined=chunk.joined())
    alone = decoder.decode("assignments", chunk, NOW_MS)
    assert [rejection.index for rejection in together.rejections] == list(range(1, len(bad) + 1))
    assert (together.rejections, together.tally) == (alone.rejections, alone.tally)
    assert together.blocks[0].facts.tobytes() == alone.blocks[0].facts.tobytes()
