import subprocess
import sys

import orjson
import pytest

from betastream import Allocator
from betastream.runtime.processes import free_port
from tests.client.test_allocator import EVEN, snapshot
from tests.support import create_topic, get_snapshot, read_topic, send, wait_for

FORKING_SERVER = """
import multiprocessing, os, sys
from betastream import Allocator

allocator = Allocator(sys.argv[1], name=sys.argv[2], fallback={"checkout": {"blue": 1, "control": 1}})
allocator.assign("checkout", "connected")
assert allocator.flush(60)
allocator.assign("checkout", "waiting-at-the-fork")
if not os.fork():
    assert allocator.wait_for("checkout", 60)
    allocator.assign("checkout", "child")
    sys.exit()
os.wait()
worker = multiprocessing.get_context("fork").Process(target=allocator.assign, args=("checkout", "pool"))
worker.start()
worker.join()
allocator.assign("checkout", "parent")
"""
SHORT_SCRIPT = """
import sys
from betastream import Allocator

Allocator(sys.argv[1], name=sys.argv[2]).assign("checkout", "ann", "blue")
"""
POOL = """
import multiprocessing, sys
from betastream import Allocator

allocator = Allocator(sys.argv[1], name=sys.argv[2], fallback={"checkout": {"blue": 1, "control": 1}})

def visit(unit):
    return allocator.assign("checkout", unit).arm

if __name__ == "__main__":
    for method in ("fork", "spawn", "forkserver"):
        with multiprocessing.get_context(method).Pool(2) as pool:
            pool.map(visit, [f"{method}-{n}" for n in range(1000)])
"""


def units_logged(brokers, name):
    return sorted(orjson.loads(record.value)["unit"] for record in read_topic(brokers, f"{name}.assignments"))


def test_it_follows_the_highest_version_on_a_topic_made_later_and_passes_over_garbage(brokers, name):
    topic = f"{name}.snapshots"
    with Allocator(brokers, name=name, fallback=EVEN) as allocator:
        create_topic(brokers, topic)
        newest, paused_worker = snapshot(5, blue=0.75, control=0.25), snapshot(4, blue=0.25, control=0.75)
        send(brokers, topic, [b"{", None, newest, paused_worker, snapshot(1, "other", a=-1, b=2)], key=b"k")
        assert allocator.wait_for("checkout", 60)
        assert allocator.weights("checkout") == {"blue": 0.75, "control": 0.25}

        send(brokers, topic, [snapshot(6, blue=0, control=1)])
        wait_for(lambda: allocator.weights("checkout") == {"blue": 0, "control": 1})
        assert allocator.weights("other") == {}


def test_forked_children_log_their_own_events_once(brokers, name):
    create_topic(brokers, f"{name}.assignments", partitions=3)
    create_topic(brokers, f"{name}.snapshots")
    send(brokers, f"{name}.snapshots", [snapshot(1, blue=0.5, control=0.5)])
    subprocess.run([sys.executable, "-c", FORKING_SERVER, brokers, name], check=True, timeout=90)
    assert units_logged(brokers, name) == ["child", "connected", "parent", "pool", "waiting-at-the-fork"]


def test_a_pool_that_terminates_its_children_loses_nothing(brokers, name, tmp_path):
    create_topic(brokers, f"{name}.assignments")
    (tmp_path / "pool.py").write_text(POOL)
    subprocess.run([sys.executable, tmp_path / "pool.py", brokers, name], check=True, timeout=120)
    assert len(set(units_logged(brokers, name))) == 3_000


def test_a_burst_fits_a_topic_that_takes_only_small_batches(brokers, name, caplog):
    create_topic(brokers, f"{name}.assignments", config={"max.message.bytes": "3000"})
    with Allocator(brokers, name=name, fallback=EVEN) as allocator:
        for unit in range(5_000):
            allocator.assign("checkout", "\N{GRINNING FACE}" * 1_000 if unit == 17 else unit)
        assert not allocator.flush(60)
        assert allocator.status() == (4_999, 0, 1)
    assert len(units_logged(brokers, name)) == 4_999
    assert "larger than the max.message.bytes" in caplog.text


def test_a_topic_that_refuses_every_event_holds_up_no_other(brokers, name, caplog):
    create_topic(brokers, f"{name}.assignments")
    create_topic(brokers, f"{name}.outcomes", config={"cleanup.policy": "compact"})
    with Allocator(brokers, name=name, fallback=EVEN) as allocator:
        for unit in ("ann", "bob"):
            allocator.assign("checkout", unit)
            allocator.record("checkout", unit, True)
            allocator.flush(60)
        assert allocator.status() == (2, 0, 2)
    assert units_logged(brokers, name) == ["ann", "bob"]
    assert f"{name}.outcomes refuses them" in caplog.text


def test_a_script_that_ends_before_it_has_connected_still_logs(brokers, name):
    create_topic(brokers, f"{name}.assignments")
    by_name = brokers.replace("127.0.0.1", "localhost")
    subprocess.run([sys.executable, "-c", SHORT_SCRIPT, by_name, name], check=True, timeout=90)
    assert units_logged(brokers, name) == ["ann"]


def test_with_no_broker_it_still_assigns_and_says_why_nothing_is_sent(caplog):
    allocator = Allocator(f"127.0.0.1:{free_port()}", fallback=EVEN)
    assert allocator.assign("checkout", "ann").probability == 0.5
    wait_for(lambda: "cannot deliver events" in caplog.text)
    allocator.close(timeout_s=0)
    assert allocator.status().dropped == 1


def test_a_worker_counts_what_it_logs_and_steers_it_over_http(brokers, name, start_worker, caplog):
    experiment = "a/b test?"
    config = f'[experiments."{experiment}"]\narms = ["bad", "good"]\nfloor = 0.1'
    worker = start_worker(config, "--shards", "1")
    with Allocator(brokers, name=name, url=worker.url) as allocator:
        assert allocator.wait_for(experiment, 60)
        for unit in range(400):
            allocator.record(experiment, unit, allocator.assign(experiment, unit).arm == "good")
        wait_for(lambda: allocator.weights(experiment)["good"] == pytest.approx(0.9))
        wait_for(lambda: sum(arm["assigned"] for arm in get_snapshot(worker, experiment)["arms"]) == 400)

        worker.kill()
        wait_for(lambda: "cannot follow the snapshots" in caplog.text)
        assert allocator.weights(experiment)["good"] == pytest.approx(0.9)
