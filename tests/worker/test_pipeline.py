"""Events through real Kafka and a real worker."""

import asyncio
import time

import orjson

from betastream.kafka.admin.topics import DEFAULT_SHARDS
from betastream.kafka.connect.cluster import Cluster
from betastream.letters.redating import restored
from load.chaos.sender import send_latin1_header
from tests import generate
from tests.support import create_topic, get_snapshot, read_topic, send, wait_for
from tests.worker.steps import (
    arm_of,
    assigned,
    committed,
    empty_topic,
    expire,
    metric,
    outcome,
    served_counts,
)

QUICK = '[defaults]\ngrace = "0s"\n'


def test_unkeyed_events_on_unequal_topics_count_as_the_reference_says(brokers, name, start_worker):
    scenario = generate.scenario(11, units=400, record_times=False)
    scenario.as_of_ms = int(time.time() * 1000)
    create_topic(brokers, f"{name}.assignments", 3)
    create_topic(brokers, f"{name}.outcomes", 7)
    send(brokers, f"{name}.outcomes", scenario.outcomes)
    worker = start_worker(scenario.config)
    send(brokers, f"{name}.assignments", scenario.assignments * 2)

    expected = scenario.counts()
    wait_for(lambda: served_counts(worker, expected) == expected)
    assert worker.stop() == 0
    assert "Traceback" not in worker.log.read_text()


def test_garbage_goes_to_the_dead_letters_and_its_neighbours_count(brokers, name, start_worker):
    worker = start_worker()
    garbage = [b"{not json", b"\xff\xfe", b"[" * 5_000, orjson.dumps({"experiment": "e", "unit": "u"})]
    values = [assigned(0), garbage[0], assigned(1), None, *garbage[1:], assigned(2)]
    send(
        brokers,
        f"{name}.assignments",
        values,
        key=b"k",
        partition=2,
        headers=[("own", b"1")],
        timestamp_ms=123,
    )

    wait_for(lambda: arm_of(worker).get("units") == 3)
    wait_for(lambda: len(read_topic(brokers, f"{name}.dead-letters")) == len(garbage))
    letters = read_topic(brokers, f"{name}.dead-letters")
    assert [(letter.key, letter.value, letter.timestamp) for letter in map(restored, letters)] == [
        (b"k", g, 123) for g in garbage
    ]
    headers = dict(letters[0].headers)
    assert (headers["own"], headers["betastream.partition"], headers["betastream.offset"]) == (
        b"1",
        b"2",
        b"1",
    )
    assert metric(worker, "dead_letters_total") == 4
    assert metric(worker, "events_total", fate="tombstone") == 1
    assert metric(worker, "events_total", kind="assignment", fate="accepted") == 3

    undated = orjson.dumps(assigned(3, timestamp=None))
    asyncio.run(send_latin1_header(Cluster(brokers), f"{name}.assignments", [undated, b"{"]))
    wait_for(lambda: arm_of(worker)["units"] == 4)
    wait_for(lambda: read_topic(brokers, f"{name}.dead-letters")[4].headers[0] == ("gr\ufffd\ufffde", b"1"))


def test_a_flood_of_bad_records_does_not_flood_the_log(brokers, name, start_worker):
    worker = start_worker()
    send(brokers, f"{name}.outcomes", [b"nonsense %d" % n for n in range(5_000)])
    wait_for(lambda: metric(worker, "dead_letters_total") == 5_000)
    assert len(worker.log.read_text().splitlines()) < 10


def test_a_quiet_stream_still_settles(brokers, name, start_worker):
    worker = start_worker(QUICK + 'window = "3s"\n[experiments.slow]\nwindow = "1h"\n')
    now_ms = int(time.time() * 1000)
    assignments = [assigned(unit, experiment=e, timestamp=None) for e in ("e", "slow") for unit in range(5)]
    send(brokers, f"{name}.assignments", assignments, timestamp_ms=now_ms)
    send(brokers, f"{name}.outcomes", [outcome(0, timestamp=None), outcome("stranger")])

    wait_for(lambda: (arm_of(worker)["missing"], arm_of(worker)["successes"]) == (4, 1))
    wait_for(lambda: arm_of(worker, "slow")["pending"] == 5)
    for record in read_topic(brokers, f"{name}.snapshots"):
        if any(arm["missing"] for arm in orjson.loads(record.value)["metrics"]["default"]["arms"]):
            assert record.timestamp >= now_ms + 3_000
    wait_for(lambda: (metric(worker, "missing_units"), metric(worker, "unmatched_outcomes")) == (4, 1))
    as_of = get_snapshot(worker, "e")["as_of"]
    wait_for(lambda: get_snapshot(worker, "e")["as_of"] > as_of)


def test_a_restart_recovers_from_the_changelogs_alone(brokers, name, start_worker):
    worker = start_worker()
    send(brokers, f"{name}.assignments", [assigned(unit) for unit in range(3_000)])
    send(brokers, f"{name}.outcomes", [outcome(unit, unit % 3 == 0) for unit in range(1_500)])
    wait_for(lambda: [arm_of(worker)[key] for key in ("units", "alpha", "beta")] == [3_000, 501, 1_001])
    before = get_snapshot(worker, "e")
    assert worker.stop() == 0
    for topic in ("assignments", "outcomes", "tallies"):
        empty_topic(brokers, f"{name}.{topic}")
    # That is every fact. A last tick of the clock may lie beyond, and losing it would be a gap.
    read_to = committed(brokers, f"{name}.join")
    assert len(read_to) == DEFAULT_SHARDS
    expire(brokers, read_to)

    worker = start_worker()
    send(brokers, f"{name}.outcomes", [outcome(unit, unit % 3 == 0) for unit in range(3_000)])
    wait_for(lambda: [arm_of(worker)[key] for key in ("units", "alpha", "beta")] == [3_000, 1_001, 2_001])
    assert get_snapshot(worker, "e")["version"] > before["version"]


def test_an_edit_recounts_and_a_bad_edit_changes_nothing(brokers, name, start_worker):
    worker = start_worker(QUICK)
    send(brokers, f"{name}.assignments", [assigned(unit) for unit in range(10)])
    send(brokers, f"{name}.outcomes", [outcome(0)])
    wait_for(lambda: arm_of(worker).get("missing") == 9)

    worker.config.write_text(QUICK + 'missing = "failure"\nprior = [2, 3]\n[experiments.new]\narms = ["a"]\n')
    wait_for(lambda: (arm_of(worker)["alpha"], arm_of(worker)["beta"]) == (3, 12))
    wait_for(lambda: arm_of(worker, "new").get("alpha") == 2)

    worker.config.write_text(QUICK + 'missing = "failur"\n')
    wait_for(lambda: metric(worker, "definitions_valid") == 0)
    assert "line 3" in worker.log.read_text()
    send(brokers, f"{name}.outcomes", [outcome(1)])
    wait_for(lambda: (arm_of(worker)["alpha"], arm_of(worker)["beta"]) == (4, 11))


def test_the_last_change_reaches_the_history_when_the_worker_stops(brokers, name, start_worker):
    """So many experiments are changing that a point is held for most of a minute."""
    worker = start_worker()
    send(brokers, f"{name}.assignments", [assigned(0, experiment=f"crowd-{n}") for n in range(1_000)])
    wait_for(lambda: metric(worker, "experiments") == 1_000)
    for units in (1, 2):
        send(brokers, f"{name}.assignments", [assigned(units)])
        wait_for(lambda: arm_of(worker).get("units") == units)  # noqa: B023
    assert worker.stop() == 0
    points = [orjson.loads(r.value) for r in read_topic(brokers, f"{name}.history") if r.key == b"e"]
    assert points[-1]["arms"][0]["assigned"] == 2


def test_two_workers_share_the_shards_and_one_takes_over_from_the_other(brokers, name, start_worker):
    first, second = start_worker(), start_worker()
    wait_for(lambda: (metric(first, "shards"), metric(second, "shards")) == (4, 4))
    send(brokers, f"{name}.assignments", [assigned(unit) for unit in range(2_000)])
    wait_for(lambda: arm_of(first).get("units") == 2_000)

    first.kill()
    send(brokers, f"{name}.outcomes", [outcome(unit) for unit in range(2_000)])
    wait_for(lambda: arm_of(second).get("successes") == 2_000)
    versions = [orjson.loads(record.value)["version"] for record in read_topic(brokers, f"{name}.snapshots")]
    assert versions == sorted(versions)
