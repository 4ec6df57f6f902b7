"""A worker waits for Kafka for as long as it takes, and stops only for what a person must fix."""

import asyncio

import pytest
from aiokafka import errors

from betastream.errors import BetastreamError
from betastream.kafka.connect.cluster import Cluster
from betastream.kafka.connect.probe import TurnedAway, Unreachable
from betastream.kafka.local import local_kafka
from betastream.kafka.read.scan import visible_partitions
from betastream.runtime.processes import free_port
from betastream.worker.cluster.outages import passes
from tests.support import send, wait_for
from tests.worker.steps import arm_of, assigned, last_words, probe


def test_which_faults_pass():
    passing = [Unreachable(), errors.KafkaTimeoutError(), errors.NotLeaderForPartitionError(), TimeoutError()]
    lasting = [BetastreamError(), errors.TopicAuthorizationFailedError(), errors.MessageSizeTooLargeError()]
    assert all(map(passes, passing)) and not any(map(passes, [*lasting, ValueError()]))


def test_a_proxy_with_no_broker_behind_it_is_not_taken_for_a_wrong_setting():
    async def connect():
        async with await asyncio.start_server(lambda _, writer: writer.close(), "127.0.0.1") as proxy:
            await visible_partitions(Cluster(f"127.0.0.1:{proxy.sockets[0].getsockname()[1]}"))

    with pytest.raises(Unreachable) as raised:
        asyncio.run(connect())
    assert not isinstance(raised.value, TurnedAway)


def test_the_wrong_protocol_is_one_line(start_worker):
    worker = start_worker("", "--security-protocol", "SSL", wait=False)
    assert "check that its listener there is SSL" in last_words(worker)


def test_a_worker_waits_for_kafka_at_its_start_and_later(needs_kafka, name, start_worker):
    port = free_port()
    worker = start_worker("", "--shards", "1", brokers=f"127.0.0.1:{port}", wait=False)
    wait_for(lambda: "cannot reach Kafka" in probe(worker, "/readyz"))
    assert probe(worker, "/livez") == "ok"

    with local_kafka(port) as kafka:
        worker.wait_until(worker.is_ready)
        send(kafka.brokers, f"{name}.assignments", map(assigned, range(10)))
        wait_for(lambda: arm_of(worker).get("units") == 10)
        kafka.kill()
        wait_for(lambda: "waiting for Kafka" in probe(worker, "/readyz"))
        assert (probe(worker, "/livez"), arm_of(worker)["units"]) == ("ok", 10)

        kafka.start()
        worker.wait_until(worker.is_ready)
        send(kafka.brokers, f"{name}.assignments", map(assigned, range(20)))
        wait_for(lambda: arm_of(worker)["units"] == 20)
        assert worker.stop() == 0
