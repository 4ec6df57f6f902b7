"""Links, edits of time and erasure, on running workers."""

import time

import numpy as np

from betastream.join.disk.records import put
from tests import generate, reference
from tests.support import get_snapshot, read_topic, send, wait_for
from tests.worker.steps import arm_of, assigned, metric, outcome, served_counts

BOUGHT_MS = 1_772_445_612_345


def test_two_workers_count_through_links_and_follow_edits_of_time(brokers, name, start_worker):
    plain = generate.with_links(generate.scenario(3, units=150, record_times=False), 3, hubs=True)
    plain.config = plain.config.replace("[defaults]\n", '[defaults]\ngrace = "0s"\n')
    plain.as_of_ms = time.time_ns() // 10**6
    first, second = start_worker(plain.config, wait=False), start_worker(plain.config)
    wait_for(lambda: metric(first, "shards") == metric(second, "shards") == 4 if first.is_ready() else False)
    send(brokers, f"{name}.outcomes", plain.outcomes)
    send(brokers, f"{name}.assignments", plain.assignments)
    sent_ms, expected = time.time_ns() // 10**6, plain.counts()
    for experiment in expected:
        snapshot = wait_for(lambda e=experiment: _as_of(first, e, sent_ms))
        assert reference.counts_in([snapshot])[experiment] == expected[experiment]

    second.kill()
    ignored = f"from = 0, to = {generate.START_MS + 5_000}, kind = 'outcome'"
    relaunch = f"start = {generate.START_MS + 1}\nignore = [{{ {ignored} }}]\n"
    heading = f"[experiments.{min(expected)}]\n"
    edited = (plain.config + heading * (heading not in plain.config)).replace(heading, heading + relaunch)
    for config in (edited, plain.config):
        first.config.write_text(config, encoding="utf-8")
        wanted = reference.count(config, plain.assignments, plain.outcomes, plain.as_of_ms)
        assert (wanted == expected) == (config is plain.config)
        wait_for(lambda wanted=wanted: served_counts(first, wanted) == wanted)
    assert first.log.read_text().count("start has moved") >= 1
    assert not get_snapshot(first, min(expected))["incomplete"]


def _as_of(worker, experiment, time_ms):
    snapshot = get_snapshot(worker, experiment)
    return snapshot["as_of"] and reference.time_ms(snapshot["as_of"]) > time_ms and snapshot


def test_an_erased_id_leaves_the_counts_the_files_and_the_changelog(brokers, name, start_worker, tmp_path):
    sizing, data = start_worker(), tmp_path / "data"
    budget = int(metric(sizing, "process_resident_memory_bytes")) + (110 << 20)
    assert sizing.stop() == 0
    worker = start_worker("", f"--memory-budget={budget}", f"--data={data}")
    varint = np.zeros(10, np.uint8)
    on_disk, saved = varint[: put(varint, 0, BOUGHT_MS)].tobytes(), BOUGHT_MS.to_bytes(8, "little")

    def stored():
        compacted = {(each.partition, each.key): each.value for each in read_topic(brokers, f"{name}.units")}
        try:
            files = [path.read_bytes() for path in data.glob("*/*")]
        except FileNotFoundError:
            return None
        return any(on_disk in each for each in files), any(
            saved in (each or b"") for each in compacted.values()
        )

    def send_events():
        send(brokers, f"{name}.assignments", [*map(assigned, range(50)), assigned("gone", same_as=7)])
        send(brokers, f"{name}.assignments", [assigned("gone", experiment="alone")])
        send(brokers, f"{name}.outcomes", [outcome("gone", timestamp=BOUGHT_MS), outcome(1)])

    send_events()
    wait_for(lambda: arm_of(worker)["successes"] == 3 and stored() == (True, True))
    send(brokers, f"{name}.assignments", [{"unit": "gone", "withdrawn": True, "erase": True}])
    wait_for(lambda: stored() == (False, False))
    send_events()
    sent_ms = time.time_ns() // 10**6
    wait_for(lambda: _as_of(worker, "e", sent_ms))
    assert (arm_of(worker)["units"], arm_of(worker)["successes"], stored()) == (50, 1, (False, False))
    assert not arm_of(worker, "alone").get("units")
