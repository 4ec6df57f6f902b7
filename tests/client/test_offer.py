"""Who gets what under `serve`, `traffic` and the arms' statuses."""

from collections import Counter

import msgspec
import pytest
from pytest import approx
from xxhash import xxh64_intdigest

from betastream.client.fallback import Snapshot
from betastream.client.offer import Offer

UNITS = [b"user-%d" % number for number in range(10_000)]


def published(version=1, status="competing", blue=0.3, **allocation):
    arms = [{"arm": "blue", "weight": blue, "status": status}, {"arm": "control", "weight": 1 - blue}]
    allocation = {"control": "control"} | allocation
    return {"experiment": "checkout", "version": version, "arms": arms, "allocation": allocation}


def offer(**settings):
    return Offer(msgspec.convert(published(**settings), Snapshot))


def inside(traffic):
    choose = offer(traffic=traffic).choose
    return {unit: choice.arm for unit in UNITS if (choice := choose(unit)).enrolled}


@pytest.mark.parametrize("earlier", [None, "blue", "control"])
def test_everyone_gets_the_served_arm_and_nobody_enrols(earlier):
    choose = offer(serve="blue", traffic=0.5).choose
    assert {choose(unit, earlier)[:4] for unit in UNITS[:50]} == {("blue", None, None, False)}


def test_raising_traffic_keeps_those_who_were_in_and_each_share_is_split_by_the_weights():
    shares = [inside(traffic) for traffic in (0, 0.2, 0.6, 1)]
    assert [len(each) / len(UNITS) for each in shares] == [
        0,
        approx(0.2, abs=0.015),
        approx(0.6, abs=0.015),
        1,
    ]
    assert shares[1].items() <= shares[2].items() <= shares[3].items()
    assert Counter(shares[1].values())["blue"] / len(shares[1]) == approx(0.3, abs=0.035)


def test_who_takes_part_follows_the_documented_hash():
    seed = xxh64_intdigest(b"checkout\0")
    assert inside(0.2).keys() == {unit for unit in UNITS if xxh64_intdigest(unit, seed) / 2**64 < 0.2}


def test_outside_traffic_a_new_unit_gets_the_control_and_an_enrolled_one_keeps_a_sound_arm():
    assert offer(traffic=0).choose(b"ann")[:4] == ("control", None, None, False)
    assert offer(traffic=0).choose(b"ann", "blue")[:4] == ("blue", None, None, False)
    assert offer(traffic=0, status="harmful", blue=0).choose(b"ann", "blue").arm == "control"


@pytest.mark.parametrize(
    ("status", "earlier", "expected"),
    [
        ("competing", "blue", ("blue", None)),
        ("beaten", "blue", ("blue", None)),
        ("harmful", "blue", ("control", 1)),
        ("retired", "blue", ("control", 1)),
        ("competing", "never-declared", ("control", 1)),
    ],
)
def test_a_returning_unit_leaves_only_an_arm_that_is_harmful_or_retired(status, earlier, expected):
    choice = offer(status=status, blue=0).choose(b"ann", earlier)
    assert (choice[:2], choice.enrolled) == (expected, True)
