"""`hold`, `forget_after` and `archived` free memory and changelog space in a real worker."""

import time

import pytest

from betastream.definitions.reader import parse_definitions
from betastream.worker.join.forgetting import WAIT_MS, Retention, Spans, restrained
from tests.support import create_topic, get_snapshot, read_topic, send, wait_for
from tests.worker.steps import arm_of, assigned, committed, metric, outcome

CONFIG = """
[defaults]
grace = "0s"
hold = "1s"
[experiments.e]
window = "3s"
forget_after = "1s"
"""


def changelog_bytes(brokers, name):
    """What compaction will leave."""
    latest = {(r.partition, r.key): r.value for r in read_topic(brokers, f"{name}.units")}
    return sum(len(value or b"") for value in latest.values())


def test_state_is_let_go_and_its_counts_survive_a_crash_and_a_replay(brokers, name, start_worker):
    now_ms = int(time.time() * 1000)
    assignments = [assigned(n, timestamp=now_ms) for n in range(2_000)]
    assignments += [assigned(n, experiment="old") for n in range(2_000)]
    outcomes = [outcome(n, timestamp=now_ms) for n in range(0, 4_000, 2)]
    # Sent ahead of the worker, whose clock then cannot pass `hold` or the window with some still to come.
    for topic, events in (("assignments", assignments), ("outcomes", outcomes)):
        create_topic(brokers, f"{name}.{topic}", 2)
        send(brokers, f"{name}.{topic}", events)
    worker = start_worker(CONFIG, "--shards", "2")
    wait_for(lambda: arm_of(worker).get("missing") == 1_000 and metric(worker, "state_facts") == 2_000)
    assert changelog_bytes(brokers, name) > 80_000

    archived = CONFIG + "[experiments.old]\narchived = true\n"
    worker.config.write_text(archived)
    wait_for(lambda: get_snapshot(worker, "old")["archived"] and metric(worker, "state_facts") == 0)
    wait_for(lambda: changelog_bytes(brokers, name) < 10_000)

    wait_for(lambda: sum(committed(brokers, f"{name}.ingest").values()) == len(assignments + outcomes))
    worker.kill()
    worker = start_worker(archived)
    send(brokers, f"{name}.assignments", assignments)
    wait_for(lambda: metric(worker, "facts_total", fate="forgotten") == 4_000)
    version = get_snapshot(worker, "e")["version"]
    wait_for(lambda: get_snapshot(worker, "e")["version"] > version)
    assert (arm_of(worker)["units"], arm_of(worker)["successes"]) == (2_000, 1_000)
    assert arm_of(worker, "old")["units"] == 2_000
    assert not get_snapshot(worker, "old")["incomplete"]


RIGHT = '[defaults]\ngrace = "0s"\n[experiments.e]\nwindow = "30000d"\nforget_after = "1s"\n'
MISTYPED = RIGHT.replace("30000d", "30m")


def spans(text):
    return Spans.of(parse_definitions(text))


def test_a_worker_started_with_a_mistyped_window_freezes_nothing(brokers, name, start_worker):
    worker = start_worker(RIGHT, "--shards", "1")
    send(brokers, f"{name}.assignments", map(assigned, range(100)))
    wait_for(lambda: arm_of(worker).get("pending") == 100 and metric(worker, "state_facts") == 100)
    assert worker.stop() == 0

    # The archiving shows that a sweep has come and gone.
    worker = start_worker(MISTYPED + "[experiments.other]\narchived = true\n")
    wait_for(lambda: get_snapshot(worker, "other")["archived"] and arm_of(worker)["missing"] == 100)
    assert "waits an hour for: units of 'e'" in worker.log.read_text()
    worker.config.write_text(RIGHT)
    wait_for(lambda: arm_of(worker)["pending"] == 100)


@pytest.mark.parametrize(
    "edited",
    [MISTYPED, RIGHT.replace("[defaults]", '[defaults]\nhold = "1m"'), '[defaults]\nforget_after = "1d"'],
)
def test_an_edit_that_would_forget_sooner_takes_force_once_it_has_stood_for_an_hour(edited):
    waiting = Retention(spans(RIGHT)).reviewed(spans(edited), 1_000)
    assert spans(edited).sooner_than(waiting.spans)
    assert not Spans.of(restrained(parse_definitions(edited), waiting.spans)).sooner_than(spans(RIGHT))
    assert waiting.reviewed(spans(edited), 999 + WAIT_MS) == waiting
    assert waiting.reviewed(spans(edited), 1_000 + WAIT_MS) == Retention(spans(edited))


def test_putting_it_right_ends_the_wait_and_another_mistake_begins_it_again():
    waiting = Retention(spans(RIGHT)).reviewed(spans(MISTYPED), 0)
    assert waiting.reviewed(spans(RIGHT), 12_000) == Retention(spans(RIGHT))
    other = spans(MISTYPED.replace("30m", "30s"))
    assert waiting.reviewed(other, WAIT_MS - 1).reviewed(other, WAIT_MS + 1).spans == spans(RIGHT)


def test_remembering_for_longer_waits_for_nothing_and_other_experiments_go_on_forgetting():
    assert Retention(spans(MISTYPED)).reviewed(spans(RIGHT), 0) == Retention(spans(RIGHT))
    bandit = '[experiments.bandit]\nforget_after = "1s"\n'
    allowed = restrained(parse_definitions(MISTYPED + bandit), spans(RIGHT + bandit))
    assert [allowed.experiment(name).forget_after_ms for name in ("e", "bandit")] == [None, 1_000]
