"""`hold`, `forget_after` and `archived` free memory and changelog space in a real worker."""

import time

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
