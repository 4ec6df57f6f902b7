"""Each way that a deployment can be broken stops the worker with one line, and its way out works."""

import asyncio
import uuid
from unittest.mock import AsyncMock

import orjson
import pytest
from aiokafka import TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewPartitions
from aiokafka.errors import NotCoordinatorError
from click.testing import CliRunner

from betastream.cli import main
from betastream.kafka.connect.cluster import Cluster
from betastream.model import limits, stored
from betastream.model.wire import FactsRecord
from load.chaos.faults import delete_group
from tests.support import (
    administer,
    create_topic,
    end_sessions,
    get_snapshot,
    list_topics,
    read_topic,
    send,
    wait_for,
)
from tests.worker.steps import arm_of, assigned, empty_topic, expire, last_words, metric, outcome


def ask_to_rebuild(brokers, name, *options):
    return CliRunner().invoke(main, ["rebuild", "--brokers", brokers, "--name", name, *options])


def rebuild(brokers, name, *options):
    """For when every worker has ended."""
    end_sessions(brokers, name)
    return ask_to_rebuild(brokers, name, *options)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("betastream.cli.rebuild._LEAVING_S", 1)


def counted_and_stopped(brokers, name, start_worker):
    worker = start_worker("", "--shards", "2")
    send(brokers, f"{name}.assignments", map(assigned, range(100)))
    wait_for(lambda: arm_of(worker).get("units") == 100)
    assert worker.stop() == 0


def delete(brokers, topic):
    administer(brokers, lambda admin: admin.delete_topics([topic]))
    wait_for(lambda: topic not in list_topics(brokers))


def resize(brokers, topic):
    administer(brokers, lambda admin: admin.create_partitions({topic: NewPartitions(3)}))


def write_newer_format(brokers, topic):
    send(brokers, topic, [b"\x1fwhatever comes next"], key=b"0/1/x/0", partition=0)


def test_a_bad_definitions_file_is_one_line(start_worker):
    worker = start_worker("[defaults]\nwindow = 5\n", brokers="127.0.0.1:1", wait=False)
    assert "line 2: defaults.window: expected a duration" in last_words(worker)


def test_a_wrong_topic_is_one_line(brokers, name, start_worker):
    source = '[[sources]]\ntopic = "no-such-topic"\npreset = "unleash"\n'
    assert "no-such-topic does not exist" in last_words(start_worker(source, wait=False))
    create_topic(brokers, f"{name}.snapshots")
    assert "needs cleanup.policy=compact" in last_words(start_worker(wait=False))


@pytest.mark.parametrize(
    ("damage", "topic", "cause"),
    [
        (delete, "units", "created again"),
        pytest.param(delete, "facts", "created again", marks=pytest.mark.thorough),
        (delete, "control", "deleted"),
        pytest.param(resize, "facts", "resized", marks=pytest.mark.thorough),
        (write_newer_format, "units", "format 31"),
    ],
)
def test_damaged_state_stops_the_worker_until_a_rebuild(brokers, name, start_worker, damage, topic, cause):
    counted_and_stopped(brokers, name, start_worker)
    last_version = orjson.loads(read_topic(brokers, f"{name}.snapshots")[-1].value)["version"]
    damage(brokers, f"{name}.{topic}")
    message = last_words(start_worker(wait=False))
    assert f"{name}.{topic}" in message
    assert cause in message
    assert "betastream rebuild" in message

    assert rebuild(brokers, name).exit_code == 0
    send(brokers, f"{name}.outcomes", map(outcome, range(10)))
    worker = start_worker()
    wait_for(lambda: (arm_of(worker)["units"], arm_of(worker)["successes"]) == (100, 10))
    assert get_snapshot(worker, "e")["version"] > last_version


def test_a_running_worker_bars_a_rebuild_and_stops_if_its_topic_is_deleted(
    brokers, name, start_worker, impatient
):
    worker = start_worker()
    assert "still running" in ask_to_rebuild(brokers, name).stderr
    delete(brokers, f"{name}.units")
    assert "betastream rebuild" in last_words(worker)


def test_a_worker_that_has_committed_nothing_yet_bars_a_rebuild(brokers, name, impatient):
    create_topic(brokers, f"{name}.facts")

    async def rebuild_beside_a_member():
        async with Cluster(brokers).consumer(group_id=f"{name}.ingest") as member, asyncio.timeout(120):
            member.subscribe([f"{name}.facts"])
            while not member.assignment():
                await asyncio.sleep(0.05)
            return await asyncio.to_thread(ask_to_rebuild, brokers, name)

    assert "still running" in asyncio.run(rebuild_beside_a_member()).output
    assert f"{name}.facts" in list_topics(brokers)


def test_a_rebuild_of_a_mistyped_name_does_not_claim_success(brokers, name):
    result = ask_to_rebuild(brokers, name)
    assert (result.exit_code, result.output.endswith("check --name\n")) == (1, True)


def test_a_rebuild_that_kafka_fails_is_one_line(brokers, name, monkeypatch):
    create_topic(brokers, f"{name}.facts")
    monkeypatch.setattr(AIOKafkaAdminClient, "find_coordinator", AsyncMock(side_effect=NotCoordinatorError))
    result = ask_to_rebuild(brokers, name)
    (line,) = result.output.splitlines()
    assert result.exit_code == 1 and "NotCoordinator" in line


def test_expired_input_and_offsets_stop_the_worker_until_the_gap_is_accepted(brokers, name, start_worker):
    counted_and_stopped(brokers, name, start_worker)
    send(brokers, f"{name}.assignments", map(assigned, range(100, 200)))
    empty_topic(brokers, f"{name}.assignments")
    send(brokers, f"{name}.assignments", map(assigned, range(200, 205)))
    asyncio.run(delete_group(Cluster(brokers), f"{name}.ingest"))
    assert "would lose their counts" in rebuild(brokers, name).stderr
    assert "--accept-gaps" in last_words(start_worker(wait=False))

    worker = start_worker("", "--accept-gaps")
    wait_for(lambda: arm_of(worker)["units"] == 105 and get_snapshot(worker, "e")["incomplete"])
    assert worker.stop() == 0
    assert rebuild(brokers, name).exit_code == 1
    assert rebuild(brokers, name, "--accept-gaps").exit_code == 0
    worker = start_worker()
    wait_for(lambda: arm_of(worker)["units"] == 5 and get_snapshot(worker, "e")["incomplete"])


def test_expired_facts_stop_the_worker_until_a_rebuild(brokers, name, start_worker):
    counted_and_stopped(brokers, name, start_worker)
    send(brokers, f"{name}.facts", [bytes(stored.encode(FactsRecord()))], partition=0)
    expire(brokers, {TopicPartition(f"{name}.facts", 0): -1})
    message = last_words(start_worker(wait=False))
    assert f"{name}.facts, partition 0, no longer holds" in message
    assert "betastream rebuild" in message

    assert rebuild(brokers, name).exit_code == 0
    send(brokers, f"{name}.outcomes", [outcome(1)])
    worker = start_worker()
    wait_for(lambda: (arm_of(worker)["units"], arm_of(worker)["successes"]) == (100, 1))


def test_an_accepted_gap_in_the_facts_leaves_the_snapshots_incomplete(brokers, name, start_worker):
    counted_and_stopped(brokers, name, start_worker)
    send(brokers, f"{name}.facts", [bytes(stored.encode(FactsRecord()))], partition=0)
    expire(brokers, {TopicPartition(f"{name}.facts", 0): -1})
    worker = start_worker("", "--accept-gaps")
    wait_for(lambda: get_snapshot(worker, "e")["incomplete"])


def test_a_record_too_large_or_too_far_ahead_for_the_dead_letters_is_altered(brokers, name, start_worker):
    strict = {"max.message.bytes": "20000", "message.timestamp.after.max.ms": "3600000"}
    create_topic(brokers, f"{name}.dead-letters", config=strict)
    worker = start_worker()
    send(brokers, f"{name}.assignments", [b"x" * 9_000] * 20 + [b"x" * 50_000, assigned(1)], partition=0)
    wait_for(lambda: arm_of(worker).get("units") == 1)
    wait_for(lambda: len(read_topic(brokers, f"{name}.dead-letters")) == 21)
    letters = read_topic(brokers, f"{name}.dead-letters")
    assert ["betastream.cut" in dict(letter.headers) for letter in letters] == [False] * 20 + [True]

    send(brokers, f"{name}.assignments", [b"ahead"], timestamp_ms=1 << 50)
    wait_for(lambda: read_topic(brokers, f"{name}.dead-letters")[21].value == b"ahead")
    send(brokers, f"{name}.assignments", [b"next"], timestamp_ms=123)
    wait_for(lambda: read_topic(brokers, f"{name}.dead-letters")[22].value == b"next")


def test_a_uuid_in_arm_is_bounded_across_a_restart_and_spares_other_experiments(brokers, name, start_worker):
    def flood(units):
        send(
            brokers,
            f"{name}.assignments",
            [assigned(n, experiment="junk", arm=uuid.uuid4().hex) for n in units],
        )

    worker = start_worker()
    flood(range(limits.ARMS + 500))
    wait_for(lambda: metric(worker, "dead_letters_total") == 500)
    assert worker.stop() == 0

    worker = start_worker()
    flood(range(5_000, 5_100))
    send(brokers, f"{name}.assignments", [assigned(1)])
    wait_for(lambda: metric(worker, "dead_letters_total") == 100 and arm_of(worker).get("units") == 1)
    wait_for(lambda: get_snapshot(worker, "junk")["incomplete"])
    wait_for(lambda: len(get_snapshot(worker, "junk")["arms"]) == limits.ARMS)
    assert not get_snapshot(worker, "e")["incomplete"]
