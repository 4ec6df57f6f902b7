"""`betastream doctor` and `betastream dead-letters`, on real Kafka."""

import asyncio
import json
import subprocess
import sys
import time

import pytest
from click.testing import CliRunner

from betastream.cli import main
from betastream.kafka.admin.provision import provision
from betastream.kafka.admin.topics import Topics
from betastream.kafka.connect.cluster import Cluster
from betastream.letters.redating import restored
from load.chaos.sender import send_latin1_header
from tests.decode.test_registry import CONFIG, TOPIC, as_avro, exposure
from tests.decode.test_sources import example
from tests.support import create_topic, get_snapshot, list_topics, read_topic, send, wait_for

MINUTE = 60_000
CODECS = ["gzip", "snappy", "lz4", "zstd"]


@pytest.fixture
def run(brokers, name, tmp_path):
    def invoke(command, *arguments, config="", status=0):
        path = tmp_path / "command.toml"
        path.write_text(config)
        located = ["--brokers", brokers, "--name", name, "--config", str(path)]
        result = CliRunner().invoke(main, [command, *located, *arguments], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return invoke


def topics_of(brokers, name):
    return {topic for topic in list_topics(brokers) if topic.startswith(name)}


def assigned(worker, experiment):
    snapshot = get_snapshot(worker, experiment)
    return snapshot and sum(arm["assigned"] for arm in snapshot["arms"])


def test_doctor_reports_on_a_users_topic_and_writes_nothing(brokers, name, run):
    topic, now = f"{name}-tracks", int(time.time() * 1000)
    start = now - 600 * MINUTE
    seen = {"event": "Experiment Viewed", "properties": {"experiment_id": "e", "variation_id": "a"}}
    bought = {"event": "Order Completed"}
    create_topic(brokers, topic, 2)
    send(
        brokers,
        topic,
        [seen | {"userId": n, "timestamp": start} for n in range(100)],
        timestamp_ms=start + 2_000,
    )
    send(brokers, topic, [bought | {"userId": n, "timestamp": start + n * MINUTE} for n in range(1, 41)])
    send(brokers, topic, [bought | {"userId": f"stranger {n}"} for n in range(10)])
    send(brokers, topic, [{"event": "Page\x1b[2J"}] * 7 + [seen, b"{", None], key=b"k")
    config = f"""
        defaults.window = "30m"
        [[sources]]
        topic = "{topic}"
        preset = "segment"
        unit = "userId"
        conversions = {{ "Order Completed" = "purchase" }}
    """

    report = json.loads(run("doctor", "--json", config=config))
    (found,), joined, (metric,) = report["topics"], report["join"], report["metrics"]
    fates = ("records", "assignments", "outcomes", "skipped", "rejected", "tombstones")
    assert [found[fate] for fate in fates] == [160, 100, 50, 7, 2, 1]
    assert set(found["rejected_because"]) == {"missing_field", "malformed"}
    assert found["record_time_less_event_time_ms"]["p50"] == 2_000
    assert (joined["enrolments_with_outcome"], joined["outcomes_with_assignment"]) == (40, 40)
    assert (metric["delay_ms"]["p50"], metric["after_window"]) == (20 * MINUTE, 10)
    assert metric["suggested_window"] == "1h"

    text = run("doctor", config=config)
    assert "7 event is 'Page\\x1b[2J'" in text
    assert "40 of 50 (80.0%) outcomes match an assignment" in text
    assert 'set missing = "failure"' not in text  # `conversions` implies it
    assert 'set missing = "failure"' in run("doctor", config='defaults.missing = "exclude"' + config)
    assert "the latest" in run("doctor", "--records", "20", config=config)
    assert topics_of(brokers, name) == {topic}


def test_doctor_notices_two_kinds_of_id_and_a_clock_that_is_ahead(brokers, name, run):
    ahead = time.time() + 7_200
    for topic in ("assignments", "outcomes"):
        create_topic(brokers, f"{name}.{topic}")
    send(
        brokers,
        f"{name}.assignments",
        [{"experiment": "e", "unit": "cookie", "arm": "a", "timestamp": ahead}],
    )
    send(brokers, f"{name}.outcomes", [{"unit": "account", "success": True}])
    text = run("doctor")
    assert "No outcome matches an assignment" in text
    assert "A clock is ahead" in text


def test_doctor_says_why_outcomes_are_lost_and_which_filters_find_nothing(brokers, name, run):
    topic, ids = f"{name}-tracks", [f"3f2a9c1e-77b0-4d7e-8a11-{number:012}" for number in range(20)]
    seen = {"event": "Experiment Viewed", "properties": {"experiment_id": "e", "variation_id": "a"}}
    orders = [{"userId": each} for each in (*ids[:5], *map(str.upper, ids[5:10]))] + [{"orderId": 1}] * 10
    create_topic(brokers, topic)
    send(brokers, topic, [seen | {"userId": each, "agent": "Googlebot" * (each == ids[-1])} for each in ids])
    send(brokers, topic, [{"event": "Order Completed"} | order for order in orders])
    config = f"""
        [[sources]]
        topic = "{topic}"
        preset = "segment"
        unit = "userId"
        conversions = ["Order Completed", "Signed Upp"]
        unless_like = {{ agent = "*bot*", context.email = "*@example.com" }}
    """
    text = run("doctor", config=config)
    assert "5 of 20 (25.0%) outcomes match an assignment" in text
    assert "10 of 20 (50.0%) outcomes would be dead letters" in text
    assert "`unit` is required (looked for at userId and anonymousId)" in text
    assert "differ only in letter case" in text
    assert json.loads(run("doctor", "--json", config=config))["topics"][0][
        "filters_that_matched_nothing"
    ] == [
        "unless_like: context.email = '*@example.com'",
        "conversions: event = 'Signed Upp'",
    ]


def test_doctors_join_rate_follows_links(brokers, name, run):
    topic = f"{name}-tracks"
    seen = {"event": "Experiment Viewed", "properties": {"experiment_id": "e", "variation_id": "a"}}
    orders = [
        {"anonymousId": "v0"},
        {"anonymousId": "v1", "userId": 1},
        *({"userId": n} for n in range(2, 8)),
    ]
    events = [seen | {"anonymousId": f"v{n}"} for n in range(10)]
    events += [{"type": "identify", "anonymousId": f"v{n}", "userId": n} for n in range(2, 8)]
    events += [{"type": "page", "anonymousId": "v9"}]
    events += [{"event": "Order Completed"} | order for order in (*orders, {"userId": 7.5}, {"userId": 99})]
    create_topic(brokers, topic)
    send(brokers, topic, events)
    text = run("doctor", config=example("Segment")[0].replace('topic = "segment"', f'topic = "{topic}"'))
    assert "8 of 10 (80.0%) outcomes match an assignment\n  6 of those through one of 7 links" in text
    assert "1 of 10 (10.0%) outcomes would be dead letters" in text
    assert "event is absent" in text
    assert "differ only" not in text


@pytest.mark.parametrize("command", ["doctor", "dead-letters"])
def test_a_wrong_name_is_one_clear_line_and_creates_nothing(brokers, name, run, command):
    (line,) = run(command, status=1).splitlines()
    assert f"there is no topic {name}." in line
    assert topics_of(brokers, name) == set()


def test_commands_end_on_a_deployment_that_holds_nothing(brokers, name):
    asyncio.run(provision(Cluster(brokers), Topics(name), 1))
    for command, said in (("dead-letters", "Open dead letters: 0"), ("doctor", f"{name}.outcomes")):
        words = [sys.executable, "-m", "betastream", command, "--brokers", brokers, "--name", name]
        assert said in subprocess.check_output(words, text=True, timeout=100)


def test_dead_letters_count_once_the_mapping_is_fixed(brokers, name, run, start_worker):
    topic, then = f"{name}-views", 1_700_000_000_000
    wrong = f'[[sources]]\ntopic = "{topic}"\nkind = "assignment"\n'
    fixed = wrong + 'unit = "header:user"\n'
    create_topic(brokers, topic, config={"retention.ms": "-1"})  # or Kafka may expire such old records
    for user in (b"1", b"2", b"3"):
        send(brokers, topic, [{"experiment": "e", "arm": "a"}], headers=[("user", user)], timestamp_ms=then)
    send(brokers, topic, [b"\x1b[2J"])
    worker = start_worker(wrong)
    wait_for(lambda: "Open dead letters: 4" in run("dead-letters"))
    listing = run("dead-letters")
    assert f"missing_field: 3 from {topic}\n  `unit` is required" in listing
    assert "\x1b" not in listing
    assert "Pass the workers' definitions" in run("dead-letters", "--resend")
    assert "Sent again: 0" in run("dead-letters", "--resend", config=wrong)

    # Sent before the worker has the fix, they come back once, and are still listed once.
    assert "Sent again: 3" in run("dead-letters", "--resend", config=fixed)
    wait_for(lambda: len(read_topic(brokers, f"{name}.dead-letters")) == 7)
    again = map(json.loads, run("dead-letters", "--json", "--reason", "missing_field").splitlines())
    assert [(each["topic"], each["offset"], each["resent"]) for each in again] == [
        (topic, n, 1) for n in range(3)
    ]

    worker.stop()
    worker = start_worker(fixed)
    assert "Sent again: 3" in run("dead-letters", "--resend", config=fixed)
    assert "Sent again: 0" in run("dead-letters", "--resend", config=fixed)
    wait_for(lambda: assigned(worker, "e") == 3)
    assert "2023-11-14" in wait_for(lambda: run("explain", "e", "1", config=fixed))
    assert "Open dead letters: 1" in run("dead-letters")
    assert [restored(record).timestamp for record in read_topic(brokers, f"{name}.resent")] == [then] * 6
    assert len(read_topic(brokers, topic)) == 4


def test_the_commands_read_past_a_header_name_that_is_not_utf8(brokers, name, run, start_worker):
    worker = start_worker()
    event = json.dumps({"experiment": "e", "unit": "u", "arm": "blue"}).encode()
    asyncio.run(send_latin1_header(Cluster(brokers), f"{name}.assignments", [event, b"{"]))
    asyncio.run(send_latin1_header(Cluster(brokers), f"{name}.dead-letters", [b"not ours"]))
    wait_for(lambda: assigned(worker, "e") and "Open dead letters: 1" in run("dead-letters"))
    found = json.loads(run("doctor", "--json"))["topics"][0]
    assert (found["records"], found["assignments"], found["rejected"]) == (2, 1, 1)
    assert "blue" in run("explain", "e", "u")


def test_doctor_counts_a_record_that_is_too_large_to_unpack(brokers, name, run):
    async def send_huge():
        async with Cluster(brokers).producer(compression_type="gzip", max_request_size=8 << 20) as producer:
            await producer.send_and_wait(f"{name}.assignments", b" " * (5 << 20))

    create_topic(brokers, f"{name}.assignments")
    asyncio.run(send_huge())
    (found,) = json.loads(run("doctor", "--json"))["topics"]
    assert (found["records"], list(found["rejected_because"])) == (1, ["too_large"])


def test_a_worker_reads_every_codec_and_waits_for_the_registry(brokers, name, start_worker, registry):
    async def send_compressed(codec):
        events = [{"experiment": "e", "unit": f"{codec} {n}", "arm": "a" * 100} for n in range(50)]
        async with Cluster(brokers).producer(compression_type=codec, linger_ms=20) as producer:
            sent = [
                await producer.send(f"{name}.assignments", json.dumps(event).encode()) for event in events
            ]
            await asyncio.gather(*sent)

    registry.schemas["/schemas/ids/1"] = {"schema": json.dumps(exposure())}
    registry.outages = [(503, {})] * 3
    create_topic(brokers, f"{name}-avro")
    config = CONFIG.replace("https://registry.example.com", registry.url).replace(TOPIC, f"{name}-avro")
    worker = start_worker(config)
    send(brokers, f"{name}-avro", [as_avro(1)])
    for codec in CODECS:
        asyncio.run(send_compressed(codec))
    wait_for(lambda: assigned(worker, "e") == 50 * len(CODECS) and assigned(worker, "checkout") == 1)
    assert read_topic(brokers, f"{name}.dead-letters") == []


def test_a_dead_letter_keeps_even_a_time_that_is_absent_or_far_ahead(brokers, name, start_worker):
    topic, far = f"{name}-odd", int(time.time() * 1000) + 365 * 1_440 * MINUTE
    create_topic(brokers, topic, config={"message.timestamp.after.max.ms": str(2**63 - 1)})
    for time_ms in (-1, far):
        send(brokers, topic, [{"unit": "u", "success": True}], timestamp_ms=time_ms)
    start_worker(f'[[sources]]\ntopic = "{topic}"\nkind = "outcome"')
    wait_for(lambda: len(read_topic(brokers, f"{name}.dead-letters")) == 2)
    letters = read_topic(brokers, f"{name}.dead-letters")
    assert [restored(letter).timestamp for letter in letters] == [-1, far]
    assert all(abs(letter.timestamp / 1000 - time.time()) < 3_600 for letter in letters)
    assert [dict(letter.headers)["betastream.reason"] for letter in letters] == [
        b"missing_field",
        b"future_time",
    ]
