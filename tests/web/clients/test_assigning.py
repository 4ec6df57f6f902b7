"""What needs no worker. test_staying.py has the rest."""

from collections import Counter
from urllib.parse import quote

import pytest

from betastream.client.draw import Lottery
from tests.support import wait_for
from tests.web.clients.server import FLAGS
from tests.web.specs import check_reply


def context(unit, **more):
    return {"context": {"targetingKey": unit, **more}}


def test_with_no_owner_to_ask_the_hash_draws_and_that_is_said_counted_and_logged(shop, api):
    before = api.metric("http_fallbacks_total")
    lottery = Lottery("checkout", {"blue": 0.25, "control": 0.75})
    expected = []
    for unit in (f"hash-{n}" for n in range(30)):
        arm, probability, split = lottery.draw(unit.encode())[:3]
        reply = check_reply(api.post("/api/assign", {"experiment": "checkout", "unit": unit, "group": 7}))
        drawn = {"arm": arm, "probability": probability}
        assert reply == drawn | {"enrolled": True, "source": "drawn", "fallback": True}
        expected.append(drawn | {"experiment": "checkout", "unit": unit, "split": split, "group": "7"})
    assert api.metric("http_fallbacks_total") - before == 30
    logged = wait_for(lambda: len(found := shop.logged("hash-")) == 30 and found)
    assert all(event.pop("timestamp") for event in logged)
    assert logged == expected


def test_only_units_that_take_part_are_logged_and_all_by_the_time_a_server_stops(shop):
    with shop.serve() as api:
        served = api.assign("part-served", "shipped", same_as="part-other")
        ramp = {f"part-{n}": api.assign(f"part-{n}", "ramp") for n in range(40)}
        assert api.post(FLAGS, context("part-bulk")).ok
    assert served == {
        "arm": "blue",
        "probability": None,
        "enrolled": False,
        "source": "served",
        "fallback": False,
    }
    kinds = Counter((each["source"], each["enrolled"], each["arm"]) for each in ramp.values())
    assert set(kinds) == {("outside", False, "control"), ("drawn", True, "control"), ("drawn", True, "blue")}
    assert [each["unit"] for each in shop.logged("part-")] == [
        unit for unit in ramp if ramp[unit]["enrolled"]
    ]


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        (b"{", 400, "body must be"),
        (b'{"experiment": "checkout", "unit": "\xff"}', 400, "body must be"),
        ([], 400, "body must be"),
        ({"unit": "u"}, 400, "`experiment` is required"),
        ({"experiment": "checkout"}, 400, "`unit` is required"),
        ({"experiment": "checkout", "unit": True}, 400, "`unit` must be"),
        ({"experiment": "checkout", "unit": "u" * 1_025}, 400, "`unit` must be"),
        ({"experiment": "checkout", "unit": "Undefined"}, 400, "stands in"),
        ({"experiment": "checkout", "unit": "u", "group": "g" * 257}, 400, "`group` must be"),
        ({"experiment": "checkout", "unit": "u", "same_as": ["v"]}, 400, "`same_as` must be"),
        ({"experiment": "nothing", "unit": "u"}, 404, "no experiment"),
        ({"experiment": "undeclared", "unit": "u"}, 404, "`arms`"),
        ({"experiment": "closed", "unit": "u"}, 409, "harmful"),
    ],
)
def test_a_bad_request_is_told_why(api, body, status, words):
    assert words in check_reply(api.post("/api/assign", body), status=status)["error"]


def test_the_allocation_has_weights_and_no_counts(api):
    reply = api.allocation("ramp")
    assert check_reply(reply) == {
        "experiment": "ramp",
        "version": 3,
        "founded": 1,
        "arms": [{"arm": arm, "weight": 0.5, "status": "competing"} for arm in ("blue", "control")],
        "serve": None,
        "traffic": 0.5,
        "control": "control",
        "declared": True,
        "basis": "equal",
    }
    assert api.allocation("ramp", {"If-None-Match": reply.headers["ETag"]}).status_code == 304
    assert check_reply(api.allocation("undeclared"))["declared"] is False
    check_reply(api.allocation("nothing"), status=404)
    check_reply(api.allocation(""), status=400)


def test_a_flag_is_the_same_assignment(shop, api):
    name = "a/b ü?"
    flag = check_reply(
        api.post(f"{FLAGS}/{quote(name, safe='')}", context("flag", group="g")), FLAGS + "/{key}"
    )
    arm = api.assign("flag", name)["arm"]
    assert (flag["key"], flag["value"], flag["variant"], flag["reason"]) == (name, arm, arm, "SPLIT")
    logged = wait_for(lambda: shop.logged("flag"))[0]
    assert (logged["arm"], logged["group"], logged["split"]) == (arm, "g", flag["metadata"]["split"])


def test_all_flags_come_at_once_with_an_etag(api):
    reply = api.post(FLAGS, context(42))
    flags = {flag["key"]: flag for flag in check_reply(reply)["flags"]}
    assert list(flags) == ["a/b ü?", "checkout", "closed", "ramp", "shipped"]
    assert flags.pop("closed")["errorCode"] == "GENERAL"
    for name, flag in flags.items():
        given, metadata = api.assign("42", name), flag["metadata"]
        assert given["arm"] == flag["value"]
        assert (given["enrolled"], given["probability"]) == (
            metadata["enrolled"],
            metadata.get("probability"),
        )
    cached = {"If-None-Match": f'"other", W/{reply.headers["ETag"]}'}
    assert api.post(FLAGS, context(42), cached).status_code == 304
    assert 200 in {api.post(FLAGS, context(unit), cached).status_code for unit in range(5)}


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (b"{no", "PARSE_ERROR"),
        (b"", "TARGETING_KEY_MISSING"),
        ({"context": {"plan": "free"}}, "TARGETING_KEY_MISSING"),
        (context(""), "TARGETING_KEY_MISSING"),
        ({"context": 5}, "INVALID_CONTEXT"),
        (context("anonymous"), "INVALID_CONTEXT"),
        (context("u", group={}), "INVALID_CONTEXT"),
    ],
)
def test_errors_are_the_protocols(api, body, code):
    one = check_reply(api.post(f"{FLAGS}/checkout", body), FLAGS + "/{key}", 400)
    assert (one["key"], one["errorCode"]) == ("checkout", code)
    assert check_reply(api.post(FLAGS, body), status=400)["errorCode"] == code


@pytest.mark.parametrize("name", ["nothing", "undeclared"])
def test_a_flag_needs_declared_arms(api, name):
    refused = check_reply(api.post(f"{FLAGS}/{name}", context("u")), FLAGS + "/{key}", 404)
    assert (refused["key"], refused["errorCode"]) == (name, "FLAG_NOT_FOUND")
