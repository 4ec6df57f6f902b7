"""Our own ways of writing give the bytes that aiokafka's would."""

import asyncio
import random

import pytest
import uvloop
from aiokafka.conn import AIOKafkaConnection
from aiokafka.errors import KafkaConnectionError
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.record import MemoryRecords

from betastream.kafka.connect.cluster import Cluster
from betastream.kafka.patches import patch_aiokafka
from betastream.kafka.write.batches import LargeValues, batches_of, expect_large_values
from tests.support import create_topic, read_topic


@pytest.fixture(autouse=True)
def patched():
    patch_aiokafka()


def field(rng):
    return rng.choice([None, b"", rng.randbytes(rng.choice([1, 63, 64, 8_191, 8_192, 70_000]))])


@pytest.mark.parametrize("seed", range(30))
def test_a_batch_of_large_values_is_the_one_that_aiokafka_builds(seed):
    rng = random.Random(seed)
    most_bytes = rng.choice([1, 20_000, 900_000])
    ours, theirs = LargeValues(most_bytes), BatchBuilder(1 << 30, 0)
    for _ in range(rng.randrange(1, 200)):
        record = {"timestamp": 1_000 + rng.randrange(10**6), "key": field(rng), "value": field(rng)}
        if (added := ours.append(**record)) is None:
            break
        expected = theirs.append(**record)
        assert added == (expected.offset, expected.timestamp)
    assert ours.size() == theirs.size()
    assert ours.size() <= most_bytes or ours.record_count() == 1
    for batch in (ours, theirs) if seed % 2 else ():
        batch._set_producer_state(seed << 40, 3, seed)
    assert ours._build() == theirs._build() == ours._build()
    assert ours.append(timestamp=None, key=None, value=b"late") is None


@pytest.mark.parametrize("most_bytes", [1, 500, 1 << 20])
def test_small_values_are_cut_into_batches_with_none_lost(most_bytes):
    rng = random.Random(most_bytes)
    values, read = [rng.randbytes(rng.randrange(300)) for _ in range(200)], []
    for batch in batches_of(list(map(memoryview, values)), most_bytes):
        records = list(MemoryRecords(bytes(batch._build())).next_batch())
        assert [record.offset for record in records] == list(range(batch.record_count()))
        assert batch.size() <= most_bytes or len(records) == 1
        read += [record.value for record in records]
    assert read == values


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run])
def test_large_values_reach_kafka_in_order(brokers, name, run):
    create_topic(brokers, name)
    values = [random.Random(size).randbytes(size) for size in (5, 950_000, 0, 9_000, 600_000, 600_000, 7)]

    async def write():
        async with Cluster(brokers).producer(max_batch_size=900_000) as producer:
            expect_large_values(producer)
            receipts = [await producer.send(name, bytearray(value), b"key") for value in values]
            return [(await receipt).offset for receipt in receipts]

    assert run(write()) == list(range(len(values)))
    assert [record.value for record in read_topic(brokers, name)] == values


def test_on_uvloop_a_socket_that_has_just_been_lost_is_a_connection_error(brokers):
    host, port = brokers.split(",")[0].split(":")

    async def ask():
        connection = AIOKafkaConnection(host, int(port))
        _, writer = await connection.connect()
        writer.transport.abort()
        await asyncio.sleep(0)
        await connection.send(MetadataRequest([]))

    with pytest.raises(KafkaConnectionError):
        uvloop.run(ask())
