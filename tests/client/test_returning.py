"""Arms that stay, what overrides them, and events about a person's ids."""

import pytest

from betastream import Allocator
from betastream.errors import BetastreamError
from tests.client.test_allocator import Log
from tests.client.test_offer import published


@pytest.fixture
def log():
    return Log()


def allocator_for(log, **options):
    """It gives blue to every new unit."""
    allocator = Allocator(sink=log, **options)
    allocator.update(published(blue=1))
    return allocator


def arms(allocator, units, **options):
    return [allocator.assign("checkout", unit, **options).arm for unit in units]


def undated(events):
    return [{key: value for key, value in event.items() if key != "timestamp"} for event in events]


def test_returning_units_keep_their_arms_while_the_weights_swing(log):
    with allocator_for(log) as allocator:
        rounds = []
        for version, blue in enumerate((0.05, 0.95, 0.5), 2):
            allocator.update(published(version, blue=blue))
            rounds.append([allocator.assign("checkout", unit) for unit in range(300)])
    assert rounds[0] == rounds[1] == rounds[2]
    assert {each.arm for each in rounds[0]} == {"blue", "control"}
    assert undated(log.assignments[:300]) == undated(log.assignments[600:])


def test_memory_is_bounded_and_lets_go_of_whoever_has_been_away_longest(log):
    with allocator_for(log, remember=3) as allocator:
        arms(allocator, "abcad")
        allocator.update(published(2, blue=0))
        assert arms(allocator, "acdb") == ["blue", "blue", "blue", "control"]


@pytest.mark.parametrize("for_each_call", [False, True])
def test_a_store_keeps_arms_across_processes(log, for_each_call):
    store = {}
    once, each = ({}, {"store": store}) if for_each_call else ({"store": store}, {})
    with allocator_for(log, **once) as allocator:
        arms(allocator, ["ann"], **each)
    assert store == {"betastream:checkout:ann": "blue"}
    with allocator_for(log, **once) as allocator:
        allocator.update(published(2, blue=0))
        assert arms(allocator, ["ann", "bob"], **each) == ["blue", "control"]


def test_a_store_that_fails_is_reported_and_fails_no_request(log, caplog):
    class Away(dict):
        def __getitem__(self, *_):
            raise ConnectionError

        __setitem__ = __getitem__

    with allocator_for(log, store=Away()) as allocator:
        assert arms(allocator, ["ann"]) == ["blue"]
    assert len(log.assignments) == 1
    assert "the store failed 2 times (ConnectionError)" in caplog.text


def test_serve_overrides_every_earlier_arm_logs_nobody_and_leaves_no_mark(log):
    store = {}
    with allocator_for(log, store=store) as allocator:
        assert allocator.assign("checkout", "ann").enrolled
        allocator.update(published(2, blue=0, serve="control"))
        given = [
            allocator.assign("checkout", *call) for call in (["ann"], ["bob"], ["cy", "blue"], [None, "blue"])
        ]
        assert [(*each, each.enrolled) for each in given] == [("control", None, False)] * 4
        allocator.flush()
        assert (len(log.assignments), len(store)) == (1, 1)
        allocator.update(published(3, blue=1))
        assert [allocator.assign("checkout", unit) for unit in ("ann", "bob")] == [("blue", 1)] * 2


@pytest.mark.parametrize("fallback", [{}, {"checkout": {"blue": 1}}])
def test_serve_needs_no_declared_arms(log, fallback):
    with Allocator(sink=log, fallback=fallback) as allocator:
        allocator.update(published(serve="control", declared=False))
        assert allocator.assign("checkout", "ann") == ("control", None)


@pytest.mark.parametrize("status", ["harmful", "retired"])
def test_units_leave_an_arm_that_is_barred_and_then_stay_in_their_new_one(log, status):
    with allocator_for(log, store={}) as allocator:
        arms(allocator, ["ann"])
        allocator.update(published(2, status, blue=0))
        assert arms(allocator, ["ann"]) + arms(allocator, ["bob"], earlier="blue") == ["control"] * 2
        allocator.update(published(3, blue=1))
        assert arms(allocator, ["ann", "bob"]) == ["control"] * 2
        assert arms(allocator, ["bob"], earlier="long-retired") == ["control"]


def test_those_outside_traffic_are_not_logged_and_are_drawn_once_it_is_raised(log):
    with allocator_for(log, store={}) as allocator:
        allocator.update(published(2, blue=1, traffic=0.5))
        inside = [str(unit) for unit, arm in enumerate(arms(allocator, range(100))) if arm == "blue"]
        allocator.flush()
        assert [event["unit"] for event in log.assignments] == inside
        assert 30 < len(inside) < 70
        allocator.update(published(3, blue=1))
        assert set(arms(allocator, range(100))) == {"blue"}


def test_a_second_id_gets_the_arm_of_the_first_and_only_the_link_is_logged(log):
    with allocator_for(log) as allocator:
        arms(allocator, ["cookie"])
        allocator.update(published(2, blue=0))
        assert arms(allocator, ["ann"], same_as="cookie") == ["blue"]
        assert arms(allocator, ["bob"], same_as="unknown") == ["control"]
    assert undated(log.assignments)[1] == {"unit": "ann", "same_as": "cookie"}
    assert (log.assignments[2]["arm"], log.assignments[2]["same_as"]) == ("control", "unknown")


def test_links_withdrawals_and_erasures_are_logged_as_events_have_them(log):
    with allocator_for(log) as allocator:
        arms(allocator, ["ann"])
        allocator.link(7, "ann")
        allocator.withdraw("checkout", "bob")
        allocator.withdraw(None, "bob")
        allocator.erase("ann")
        allocator.record(None, 7, True, same_as="ann")
        allocator.update(published(2, blue=0))
        assert arms(allocator, ["ann"]) == ["control"]
    assert undated(log.assignments[1:-1]) == [
        {"unit": "7", "same_as": "ann"},
        {"unit": "bob", "withdrawn": True, "experiment": "checkout"},
        {"unit": "bob", "withdrawn": True},
        {"unit": "ann", "withdrawn": True, "erase": True},
    ]
    assert undated(log.outcomes) == [{"unit": "7", "success": True, "same_as": "ann"}]
    with pytest.raises(BetastreamError, match="not queued: the allocator is closed"):
        allocator.erase("bob")
