"""What a fallback means for an experiment that declares no arms, and for the types of arms."""

from enum import IntEnum
from uuid import UUID

import pytest

from betastream import Allocator
from tests.client.test_allocator import Log, snapshot

CAUTIOUS = {"control": 0.99, "blue": 0.01}
Size = IntEnum("Size", ["SMALL", "LARGE"])


def undeclared(basis, version=1, **arms):
    """Each arm is its weight, or a status that has none."""
    rows = [
        {"arm": arm, "weight": 0, "status": given}
        if isinstance(given, str)
        else {"arm": arm, "weight": given}
        for arm, given in arms.items()
    ]
    return snapshot(version) | {"arms": rows, "allocation": {"declared": False, "basis": basis}}


@pytest.mark.parametrize(
    ("published", "expected"),
    [
        (undeclared("equal", control=0.5, blue=0.5), CAUTIOUS),
        (undeclared("fixed", control=0.5, blue=0.5), CAUTIOUS),
        (undeclared("held", control=0.5, blue=0.5, typo="stray"), CAUTIOUS),
        (undeclared("held", control=0.7, blue=0.3), {"control": 0.7, "blue": 0.3}),
        (undeclared("settled", control=0.5, blue=0.5), {"control": 0.5, "blue": 0.5}),
        (undeclared("live", control=0.1, blue=0.3, Blue=0.6), {"control": 0.25, "blue": 0.75}),
        (undeclared("live", control=1), CAUTIOUS),
        (undeclared("live", control=1, blue="stray"), CAUTIOUS),
        (undeclared("live", other=1), CAUTIOUS),
        (undeclared("live"), CAUTIOUS),
        (undeclared("equal", control=1, blue="harmful"), {"control": 1, "blue": 0}),
        (undeclared("live", control=1, blue="harmful"), {"control": 1, "blue": 0}),
        (snapshot(1, control=0.5, green=0.5), {"control": 0.5, "green": 0.5}),
    ],
)
def test_a_cautious_fallback_yields_only_to_weights_that_adapt_or_are_declared(published, expected):
    with Allocator(sink=Log(), fallback={"checkout": CAUTIOUS}) as allocator:
        allocator.update(published)
        assert allocator.weights("checkout") == pytest.approx(expected)


def test_a_new_arm_keeps_its_share_while_the_others_adapt():
    with Allocator(sink=Log(), fallback={"checkout": {"a": 2, "b": 2, "new": 1}}) as allocator:
        allocator.update(undeclared("settled", a=0.25, b=0.75, new="stray"))
        assert allocator.weights("checkout") == pytest.approx({"a": 0.2, "b": 0.6, "new": 0.2})


@pytest.mark.parametrize(
    ("fallback", "why"),
    [({}, "neither declared arms nor a fallback"), ({"checkout": {"b": 1}}, "is harmful")],
)
def test_where_no_arm_may_be_served_the_drop_says_why(caplog, fallback, why):
    with Allocator(sink=Log(), fallback=fallback) as allocator:
        allocator.update(snapshot(1, a=1))
        allocator.update(undeclared("settled", 2, a=1, b="harmful"))
        assert allocator.assign("checkout", "ann") == (None, None)
    assert why in caplog.text


@pytest.mark.parametrize(
    ("arm", "name"),
    [(0, "0"), (False, "false"), (Size.LARGE, "2"), (b"a", "a"), (UUID(int=0), str(UUID(int=0)))],
)
def test_an_arm_keeps_the_type_that_the_fallback_gave_it(arm, name):
    log = Log()
    with Allocator(sink=log, fallback={7: {arm: 1}}) as allocator:
        given = [allocator.assign(7, "ann").arm]
        allocator.update(snapshot(1, "7", **{name: 1}))
        given += [allocator.assign(7, "bob", earlier).arm for earlier in (None, arm, name, name.encode())]
        given += allocator.weights(7)
        allocator.record(7, "ann", True, arm=arm)
    assert [(each, type(each)) for each in given] == [(arm, type(arm))] * 6
    assert [event["arm"] for event in log.assignments + log.outcomes] == [name] * 6


def test_a_declared_arm_beyond_a_fallback_of_integers_is_one_too():
    with Allocator(sink=Log(), fallback={"checkout": {0: 1, 1: 1}}) as allocator:
        allocator.update(snapshot(1, **{"0": 1, "2": 1, "02": 2}))
        assert allocator.weights("checkout") == {0: 0.25, 2: 0.25, "02": 0.5}
