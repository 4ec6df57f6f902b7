"""The allocator with no Kafka: events go to a function."""

import asyncio
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from uuid import UUID

import pytest

from betastream import Allocator
from betastream.client.draw import split_of
from betastream.errors import BetastreamError

EVEN = {"checkout": {"blue": 1, "control": 1}}


class Log:
    def __init__(self):
        self.assignments, self.outcomes = [], []
        self.working = threading.Event()
        self.working.set()

    def __call__(self, assignments, outcomes):
        if not self.working.is_set():
            raise ConnectionError("the log is away")
        self.assignments += assignments
        self.outcomes += outcomes


@pytest.fixture
def log():
    return Log()


@pytest.fixture
def allocator(log):
    with Allocator(sink=log, fallback=EVEN) as allocator:
        yield allocator


def snapshot(version, experiment="checkout", **weights):
    arms = [{"arm": arm, "weight": weight} for arm, weight in weights.items()]
    return {"schema": 1, "experiment": experiment, "version": version, "arms": arms}


def test_an_assignment_and_its_outcome_are_logged_as_the_contract_has_them(allocator, log):
    arm, probability = allocator.assign("checkout", 42, group="uk")
    allocator.record("checkout", 42, False, metric="purchase", at=datetime(2026, 1, 1, tzinfo=UTC))
    assert allocator.flush()

    (assigned,) = log.assignments
    assert assigned.pop("timestamp") > 1e12
    assert assigned.pop("split") == split_of({"blue": 0.5, "control": 0.5})
    assert assigned == {"experiment": "checkout", "unit": "42", "arm": arm, "probability": 0.5, "group": "uk"}
    assert probability == 0.5
    assert log.outcomes == [
        {
            "experiment": "checkout",
            "unit": "42",
            "success": False,
            "metric": "purchase",
            "timestamp": 1767225600000,
        }
    ]


def test_a_unit_is_the_same_however_it_is_typed(allocator):
    for number in range(30):
        assert allocator.assign("checkout", number) == allocator.assign("checkout", str(number))
        assert allocator.assign("checkout", UUID(int=number)) == allocator.assign(
            "checkout", str(UUID(int=number))
        )


@pytest.mark.parametrize("stored", ["blue", b"blue"])
def test_a_returning_user_keeps_an_arm_that_has_lost_all_its_weight(allocator, log, stored):
    allocator.update(snapshot(1, blue=0, control=1))
    assert allocator.assign("checkout", "ann", stored) == ("blue", None)
    assert allocator.assign("checkout", "bob", None) == ("control", 1)
    allocator.flush()
    assert not {"probability", "split"} & set(log.assignments[0])


def test_the_highest_version_wins(allocator):
    allocator.update(snapshot(7, blue=0.75, control=0.25))
    allocator.update(snapshot(6, blue=0.25, control=0.75))
    assert allocator.weights("checkout") == {"blue": 0.75, "control": 0.25}


def test_a_new_founding_wins_whatever_its_version(allocator):
    allocator.update(snapshot(900, blue=0.75, control=0.25) | {"founded": 800})
    allocator.update(snapshot(102, blue=0.25, control=0.75) | {"founded": 100})
    allocator.update(snapshot(101, blue=0.5, control=0.5) | {"founded": 100})
    assert allocator.weights("checkout") == {"blue": 0.25, "control": 0.75}


def test_with_no_snapshot_and_no_fallback_there_is_no_arm_and_it_is_reported(allocator, caplog):
    assert allocator.assign("unknown", "ann") == (None, None)
    assert allocator.assign("unknown", "bob", "blue") == ("blue", None)
    allocator.close()
    assert allocator.status() == (1, 0, 1)
    assert "'unknown' has neither a snapshot nor a fallback" in caplog.text


@pytest.mark.parametrize("bad", [None, "", 1.5, True, ["a"], "\ud800", b"\xff", "x" * 2_000], ids=range(8))
def test_a_bad_argument_is_counted_and_harms_no_other_event(allocator, log, bad):
    assert allocator.assign("checkout", bad).arm is None
    assert allocator.assign(bad, "ann").arm is None
    allocator.record("checkout", bad, True)
    allocator.record("checkout", "ann", "false")
    allocator.assign("checkout", "bob")
    allocator.flush()
    assert allocator.status() == (1, 0, 4)
    assert [event["unit"] for event in log.assignments] == ["bob"]


def test_a_full_buffer_drops_and_reports_the_newest_and_later_delivers_the_rest(log, caplog):
    log.working.clear()
    with Allocator(sink=log, fallback=EVEN, buffer=10) as allocator:
        assert all(allocator.assign("checkout", unit).arm for unit in range(25))
        assert not allocator.flush(timeout_s=0.2)
        allocator.assign("checkout", 25)
        assert allocator.status() == (0, 10, 16)
        log.working.set()
    assert [event["unit"] for event in log.assignments] == [str(unit) for unit in range(10)]
    assert sum(map(int, re.findall(r"dropped (\d+) events \(the buffer is full\)", caplog.text))) == 16


def test_what_cannot_be_delivered_by_close_is_counted(log):
    log.working.clear()
    allocator = Allocator(sink=log, fallback=EVEN)
    allocator.assign("checkout", "ann")
    allocator.close(timeout_s=0.1)
    assert allocator.assign("checkout", "bob").arm
    assert allocator.status() == (0, 0, 2)


def test_threads_lose_nothing(allocator, log):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda t: [allocator.assign("checkout", f"{t}-{u}") for u in range(10_000)], range(8)))
    assert allocator.flush(60)
    assert len({event["unit"] for event in log.assignments}) == len(log.assignments) == 80_000


def test_it_works_from_asyncio(log):
    async def serve():
        async with Allocator(sink=log, fallback=EVEN) as allocator:
            return allocator.assign("checkout", "ann").arm

    assert [asyncio.run(serve())] == [event["arm"] for event in log.assignments]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "give brokers, a url or a sink"),
        ({"sink": print, "remember": -1}, "cannot be negative"),
        ({"sink": print, "store": "redis://"}, "must be a mapping"),
        ({"sink": print, "url": "127.0.0.1:1"}, "url must start with"),
        ({"sink": print, "fallback": {"checkout": "control"}}, "fallback of 'checkout'"),
        ({"sink": print, "fallback": {"checkout": {0: 1, "0": 1}}}, "have one name"),
        ({"sink": print, "fallback": {"checkout": {9.99: 1}}}, "not float"),
        ({"sink": print, "buffer": 0}, "at least 1"),
    ],
)
def test_bad_settings_are_refused_at_the_start(options, message):
    with pytest.raises(BetastreamError, match=message):
        Allocator(**options)


def test_importing_it_loads_nothing_heavy():
    script = "from betastream import Allocator; import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "betastream.client.allocator" in loaded
    assert not {"faust", "scipy", "numba", "numpy", "pyarrow"} & set(loaded)
