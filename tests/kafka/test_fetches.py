"""Large replies, which `kafka/fetch/fetches.py` receives in its own way."""

import asyncio
import gc
import random
import subprocess
import sys
import tracemalloc

import pytest
import uvloop
from aiokafka import TopicPartition
from aiokafka.conn import AIOKafkaConnection
from aiokafka.errors import KafkaConnectionError

from betastream.kafka.connect.cluster import Cluster
from betastream.kafka.connect.security import Security
from betastream.kafka.fetch.fetches import whole_fetches
from betastream.kafka.patches import patch_aiokafka
from tests.support import create_topic, read_topic, send

SCRIPT = """
from aiokafka import AIOKafkaClient, conn
from aiokafka.consumer import fetcher

def parts():
    owners = AIOKafkaClient, conn, conn.AIOKafkaConnection, fetcher, fetcher.Fetcher
    return [dict(vars(each)) for each in owners]

before = parts()
from betastream.kafka.patches import patch_aiokafka
assert parts() == before
patch_aiokafka()
once = parts()
patch_aiokafka()
assert parts() == once != before
"""


@pytest.fixture(autouse=True)
def patched():
    patch_aiokafka()


def test_aiokafka_is_patched_by_the_call_and_not_by_an_import():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run])
@pytest.mark.parametrize("encrypted", [False, True])
def test_replies_of_every_size_hold_what_was_sent(secured, name, encrypted, run):
    cluster = Cluster(secured.sasl, Security(secured.scram())) if encrypted else Cluster(secured.admin)
    rng = random.Random(1)
    values = [rng.randbytes(size) for size in (1, *range(65_380, 65_560, 3), 900_000, 2, 300_000)]
    create_topic(cluster, name)
    send(cluster, name, values)

    async def read_whole(fetch_bytes):
        read = []
        options = {"max_partition_fetch_bytes": fetch_bytes, "value_deserializer": whole_fetches}
        async with cluster.consumer(fetch_max_wait_ms=10, **options) as consumer:
            consumer.assign([TopicPartition(name, 0)])
            while len(read) < len(values):
                read += [record.value for record in (await consumer.getone()).records()]
        return read

    assert [record.value for record in read_topic(cluster, name)] == values
    for fetch_bytes in (1, 100_000, 8 << 20):
        assert run(asyncio.wait_for(read_whole(fetch_bytes), 120)) == values


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run])
def test_a_connection_lost_in_the_middle_of_a_large_reply_is_an_error_at_once(run):
    async def cut_short(reader, writer):
        await reader.read(1)
        writer.write((1_000_000).to_bytes(4) + bytes(300_000))
        await writer.drain()
        writer.close()

    async def connect():
        async with await asyncio.start_server(cut_short, "127.0.0.1") as server:
            await AIOKafkaConnection(*server.sockets[0].getsockname(), request_timeout_ms=120_000).connect()

    with pytest.raises(KafkaConnectionError):
        run(connect())


def test_closed_connections_hold_no_buffers_while_they_await_the_garbage_collector(brokers):
    host, port = brokers.split(",")[0].split(":")

    async def bytes_kept_by_each(count):
        for number in range(count + 1):
            if number == 1:
                tracemalloc.start()
            await (connection := AIOKafkaConnection(host, int(port))).connect()
            await connection.close()
        return tracemalloc.get_traced_memory()[0] / count

    gc.disable()
    try:
        assert uvloop.run(bytes_kept_by_each(50)) < 20_000
    finally:
        tracemalloc.stop()
        gc.enable()


def test_a_quiet_partition_does_not_hold_up_a_busy_one_that_is_read_slowly(brokers, name):
    create_topic(brokers, name, partitions=2)
    for value in (b"first", b"second"):
        send(brokers, name, [value], partition=0)

    async def read_slowly():
        options = {
            "max_partition_fetch_bytes": 1,
            "fetch_max_wait_ms": 100_000,
            "request_timeout_ms": 200_000,
        }
        async with Cluster(brokers).consumer(**options) as consumer:
            consumer.assign([TopicPartition(name, 0), TopicPartition(name, 1)])
            fetcher = consumer._fetcher
            async with asyncio.timeout(60):  # until aiokafka fetches again, without the busy partition
                while not (fetcher._records and fetcher._in_flight):
                    await asyncio.sleep(0)
            return [(await asyncio.wait_for(consumer.getone(), 60)).value for _ in range(2)]

    assert asyncio.run(read_slowly()) == [b"first", b"second"]
