"""Second ids, withdrawals from every experiment, and erasures. tests/join/ has what then counts."""

import random
from collections import Counter

import pytest

from betastream.model.facts import ABSENT, ROW
from tests.decode.decoding import (
    ASSIGNMENT,
    OUTCOME,
    RECORD_MS,
    assignment,
    decode,
    erasure,
    facts_in,
    link,
    outcome,
    reasons,
    record,
)
from tests.decode.test_changes import TABLE, change
from tests.decode.test_sources import ASSIGNMENTS, SOURCE

LINK = {"unit": "u", "same_as": "v"}
ERASURE = {"unit": "u", "withdrawn": True, "erase": True}
ENROLLED, WON = assignment("e", "u", "a"), outcome("u", True)
GOOD = {
    "assignments": [
        (ASSIGNMENT, [ENROLLED]),
        (ASSIGNMENT | LINK, [ENROLLED, *link("u", "v")]),
        *((ASSIGNMENT | {"same_as": none}, [ENROLLED]) for none in ("u", "", "NULL", "Guest", None)),
        ({"unit": "u", "withdrawn": True}, [assignment(None, "u", None, withdrawn=True)]),
        (LINK | {"withdrawn": 1}, [assignment(None, "u", None, withdrawn=True), *link("u", "v")]),
        (ERASURE, [erasure("u")]),
        (ERASURE | LINK, [erasure("u")]),
        (ASSIGNMENT | {"erase": False}, [ENROLLED]),
    ],
    "outcomes": [
        (OUTCOME, [WON]),
        (OUTCOME | LINK, [WON, outcome("v", True), *link("u", "v")]),
        (OUTCOME | {"same_as": 7, "success": 0}, [outcome("u", False), outcome("7", False), *link("u", "7")]),
        (OUTCOME | {"unit": 7, "same_as": "7"}, [outcome("7", True)]),
        (OUTCOME | {"same_as": "undefined"}, [WON]),
    ],
}
ON_EITHER = [
    (LINK, link("u", "v")),
    (record(LINK, timestamp=None), link("u", "v")),
    (LINK | {"timestamp": "never", "experiment": "", "withdrawn": False}, link("u", "v")),
    ({"unit": 1, "same_as": 2**63}, link("1", str(2**63))),
    ({"unit": "u", "same_as": "u"}, []),
]
BAD = {
    "assignments": [
        (OUTCOME | LINK, "missing_field", "`experiment` is required"),
        (LINK | {"withdrawn": "yes"}, "invalid_field", "`withdrawn` must be"),
        (ERASURE | {"erase": "true"}, "invalid_field", "`erase` must be"),
        (ERASURE | {"experiment": "e"}, "invalid_field", "`experiment` must be left out of an erasure"),
        (ASSIGNMENT | {"erase": True}, "missing_field", "`withdrawn` is required to be true in an erasure"),
        (LINK | {"erase": True}, "missing_field", "`withdrawn` is required to be true in an erasure"),
        (ERASURE | {"unit": "null"}, "placeholder_id", "`unit` is 'null'"),
        (ASSIGNMENT | LINK | {"probability": 2}, "invalid_field", "`probability` must be"),
    ],
    "outcomes": [
        (ASSIGNMENT | LINK, "missing_field", "`success` is required"),
        (OUTCOME | LINK | {"timestamp": 2 * RECORD_MS}, "future_time", "ahead of the clock"),
    ],
}
BAD_ON_EITHER = [
    ({"same_as": "v"}, "missing_field", "`unit` is required"),
    (LINK | {"unit": "guest"}, "placeholder_id", "`unit` is 'guest'"),
    (LINK | {"same_as": "None"}, "missing_field", "`same_as` is 'None', which stands in"),
    *((LINK | {"same_as": bad}, "invalid_field", "`same_as` must be") for bad in (1.5, True, [], "v" * 1025)),
]


@pytest.mark.parametrize("topic", GOOD)
def test_each_event_gives_its_facts_or_its_fault_whatever_its_neighbours(topic):
    cases, rng = GOOD[topic] + ON_EITHER + BAD[topic] + BAD_ON_EITHER, random.Random(1)
    for batch in [[case] for case in cases] + [rng.choices(cases, k=rng.choice([2, 40])) for _ in range(60)]:
        decoded = decode(topic, [case[0] for case in batch])
        origins = [origin for rows in decoded.origins for origin in rows.tolist()]
        expected = [(index, fact) for index, case in enumerate(batch) if len(case) == 2 for fact in case[1]]
        assert Counter(zip(origins, facts_in(decoded), strict=True)) == Counter(expected)
        assert reasons(decoded) == {index: case[1] for index, case in enumerate(batch) if len(case) == 3}
        assert all(batch[index][2] in detail for index, _, detail in decoded.rejections)
        assert decoded.tally.total() == len(batch)


def test_a_source_of_links_skips_a_record_that_lacks_an_id():
    config = SOURCE + 'kind = "link"\nunit = "cookie"\nsame_as = "user.id"'
    logins = [{"cookie": "u", "user": {"id": each}} for each in ("v", None, "undefined")] + [
        {"user": {"id": 1}}
    ]
    decoded = decode("t", logins, config)
    assert facts_in(decoded) == link("u", "v")
    assert decoded.tally == {("link", "accepted"): 1, ("unknown", "skipped"): 3}


def test_a_source_may_hold_only_erasures():
    config = ASSIGNMENTS + 'unit = "account"\nexperiment = []\nwithdrawn = true\nerase = true'
    assert facts_in(decode("t", [{"account": 7, "experiment": "x"}], config)) == [erasure("7")]


def test_a_placeholder_gives_way_to_the_next_path():
    events = [OUTCOME | {"a": "null", "b": "u"}, OUTCOME | {"a": "", "b": "u"}, OUTCOME | {"a": "null"}]
    decoded = decode("t", events, SOURCE + 'kind = "outcome"\nunit = ["a", "b"]')
    assert (facts_in(decoded), reasons(decoded)) == ([WON] * 2, {2: "placeholder_id"})


@pytest.mark.parametrize(
    ("before", "after", "holding", "told"),
    [
        ("v", {"same_as": "v"}, "uv", ""),
        ("v", {"same_as": "w"}, "uw", "v"),
        ("v", {}, "u", "v"),
        ("v", {"same_as": "v", "success": None}, "", "uv"),
        ("v", {"same_as": "w", "success": "junk"}, "", "uvw"),
    ],
)
def test_every_id_that_a_row_has_named_hears_of_its_next_version(before, after, holding, told):
    decoded = decode("t", [change(id=1, before=OUTCOME | {"same_as": before}, **after)], TABLE)
    facts = [fact for block in decoded.blocks for fact in block.facts]
    versions = [
        (plain[1], fact) for plain, fact in zip(facts_in(decoded), facts, strict=True) if fact["kind"] & ROW
    ]
    assert len({fact["version"].tobytes() for _, fact in versions}) == 1
    assert sorted((unit, fact["label"] != ABSENT) for unit, fact in versions) == sorted(
        (outcome(unit, True)[1], unit in holding) for unit in holding + told
    )
