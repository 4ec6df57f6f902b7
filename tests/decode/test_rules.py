"""The rules for events in our own format."""

import json
import random
from datetime import UTC, datetime, timedelta

import pytest

from betastream.model import limits
from betastream.model.facts import TIMELESS
from tests.decode.decoding import (
    ASSIGNMENT,
    NOW_MS,
    OUTCOME,
    RECORD_MS,
    assignment,
    decode,
    decoder_for,
    facts_in,
    outcome,
    reasons,
    record,
)


def with_extra(text):
    return b'{"experiment":"e","unit":"u","arm":"a","extra":' + text + b"}"


def nested(depth):
    return with_extra(b"[" * (depth - 1) + b"]" * (depth - 1))


def test_every_field_is_read_and_others_are_ignored():
    full = ASSIGNMENT | {"timestamp": 5, "probability": 0.25, "group": "York", "colour": [{}]}
    assert facts_in(decode("assignments", [full])) == [assignment("e", "u", "a", 5000, 0.25, "York")]
    full = {"unit": "u", "success": 0, "experiment": "e", "metric": "m", "timestamp": 5, "arm": "b"}
    assert facts_in(decode("outcomes", [full | {"correction": True}])) == [
        outcome("u", False, "e", "m", 5000, "b", correction=True)
    ]


def test_an_integer_is_its_decimal_text():
    decoded = decode("assignments", [b'{"experiment":7,"unit":%d,"arm":-1}' % 10**40])
    assert facts_in(decoded) == [assignment("7", str(10**40), "-1")]


def test_true_and_one_point_zero_are_not_the_name_one_even_once_that_is_known():
    decoded = decode("assignments", [ASSIGNMENT | {"group": group} for group in (1, True, 1.0, "1")])
    assert reasons(decoded) == {1: "invalid_field", 2: "invalid_field"}
    assert facts_in(decoded) == [assignment("e", "u", "a", group="1")] * 2


def test_an_arm_that_is_true_or_false_is_that_word():
    decoded = decode("assignments", [ASSIGNMENT | {"arm": arm} for arm in (1, True, 0, False, "true")])
    assert facts_in(decoded) == [assignment("e", "u", arm) for arm in ("1", "true", "0", "false", "true")]
    received = OUTCOME | {"experiment": "e", "arm": False}
    assert facts_in(decode("outcomes", [received])) == [outcome("u", True, "e", arm="false")]


def test_a_withdrawal_needs_no_arm_and_brings_none():
    events = [{"experiment": "e", "unit": "u", "withdrawn": True}, ASSIGNMENT | {"withdrawn": True}]
    assert facts_in(decode("assignments", events)) == [assignment("e", "u", None, withdrawn=True)] * 2


def test_an_outcomes_arm_is_read_only_if_it_names_its_experiment():
    assert (
        facts_in(decode("outcomes", [OUTCOME | {"arm": "a"}, OUTCOME | {"arm": []}]))
        == [outcome("u", True)] * 2
    )


BAD_ASSIGNMENTS = {
    "malformed": [
        *(b"", b"{", b"null", b"42", b'"text"', b"\xff\xfe{\0}\0", b"{}{}", b"\0\0\0\0\1{}", [ASSIGNMENT]),
        *(with_extra(b'"\xff"'), with_extra(b"NaN"), b'{"experiment":"e","unit":"\\ud800","arm":"a"}'),
    ],
    "missing_field": [{}, *(ASSIGNMENT | {field: None} for field in ASSIGNMENT)],
    "invalid_field": [
        *(ASSIGNMENT | {field: bad} for field in (*ASSIGNMENT, "group") for bad in ("", 1.5, [], {})),
        *(ASSIGNMENT | {field: True} for field in ("experiment", "unit", "group")),
        *(ASSIGNMENT | {"probability": bad} for bad in (-0.1, 1.1, "0.5", True, 10**19)),
        *(with_extra(b'0,"%s":%d' % (field, 10**4000)) for field in (b"probability", b"unit", b"withdrawn")),
        ASSIGNMENT | {"withdrawn": "true"},
        ASSIGNMENT | {"timestamp": "yesterday"},
        ASSIGNMENT | {"arm": "a" * (limits.NAME_CHARACTERS + 1)},
        ASSIGNMENT | {"unit": "u" * (limits.UNIT_CHARACTERS + 1)},
    ],
    "future_time": [
        ASSIGNMENT | {"timestamp": NOW_MS + limits.FUTURE_MS + 1},
        record(ASSIGNMENT, timestamp=NOW_MS + limits.FUTURE_MS + 1),
    ],
    "too_deep": [nested(limits.NESTING + 1), nested(100_000)],
    "too_large": [with_extra(b'"' + b"x" * limits.RECORD_BYTES + b'"'), b"x" * (limits.RECORD_BYTES + 1)],
}
BAD_OUTCOMES = {
    "missing_field": [
        {"unit": "u"},
        OUTCOME | {"correction": True, "experiment": "e"},
        OUTCOME | {"correction": True, "timestamp": 5},
        record(OUTCOME, timestamp=-1),
        record(OUTCOME, timestamp=None),
    ],
    "invalid_field": [
        *(OUTCOME | {"success": bad} for bad in ("true", "1", 2, -1, 0.5, [], {})),
        OUTCOME | {"metric": ""},
        OUTCOME | {"experiment": ""},
        OUTCOME | {"correction": "yes"},
    ],
}


@pytest.mark.parametrize(
    ("topic", "good", "reason", "bad"),
    [
        pytest.param(topic, good, reason, bad, id=f"{topic}-{reason}-{number}")
        for topic, good, cases in [
            ("assignments", ASSIGNMENT, BAD_ASSIGNMENTS),
            ("outcomes", OUTCOME, BAD_OUTCOMES),
        ]
        for reason, values in cases.items()
        for number, bad in enumerate(values)
    ],
)
def test_a_bad_record_is_rejected_and_its_neighbours_are_not(topic, good, reason, bad):
    decoded = decode(topic, [good, bad, good])
    assert reasons(decoded) == {1: reason}
    assert facts_in(decoded) == facts_in(decode(topic, [good, good]))
    assert list(decoded.origins[0]) == [0, 2]
    assert reasons(decode(topic, [bad])) == {0: reason}


def test_a_record_at_each_limit_is_accepted():
    at_limits = [
        nested(limits.NESTING),
        with_extra(rb'"half an emoji \ud83d"'),
        with_extra(b'"\\"' + b"[{" * 1_000 + b'"'),
        with_extra(b"[" + b"{}," * 1_000 + b"{}]"),
        with_extra(b"1").ljust(limits.RECORD_BYTES),
        ASSIGNMENT | {"arm": "é" * limits.NAME_CHARACTERS, "unit": "é" * limits.UNIT_CHARACTERS},
        ASSIGNMENT | {"timestamp": NOW_MS + limits.FUTURE_MS, "probability": 1},
        record(ASSIGNMENT | {"timestamp": 5}, timestamp=-1),
        b"\xef\xbb\xbf" + with_extra(b"1") + b"\r\n",
    ]
    assert decode("assignments", at_limits).tally == {("assignment", "accepted"): len(at_limits)}


def test_half_an_emoji_in_another_field_leaves_names_as_they_are():
    value = rb'{"title":"\ud83d","experiment":"\ud83d\ude00","unit":"u","arm":"\\ud83d"}'
    assert facts_in(decode("assignments", [value])) == [assignment("😀", "u", "\\ud83d")]


def test_two_broken_records_never_join_into_a_good_one():
    halves = [b'{"experiment":"e","unit":"u"', b'"arm":"a"}']
    assert reasons(decode("assignments", halves)) == {0: "malformed", 1: "malformed"}


def test_a_tombstone_is_skipped_and_counted():
    decoded = decode("outcomes", [None, OUTCOME, None])
    assert decoded.tally == {("outcome", "tombstone"): 2, ("outcome", "accepted"): 1}
    assert not decoded.rejections


def test_a_detail_names_the_field_and_keeps_the_value_short_and_on_one_line():
    (rejection,) = decode("outcomes", [OUTCOME | {"success": "\x1b[2J\n" + "y" * 9_999}]).rejections
    assert rejection.detail.startswith("`success` must be true, false, 1 or 0, not '\\x1b[2J\\n")
    assert len(rejection.detail) < 120


def test_lines_with_no_record_behind_them_may_be_undated():
    decoded = decoder_for().decode_lines("outcomes", [json.dumps(OUTCOME).encode()], NOW_MS)
    assert decoded.blocks[0].facts["time_ms"].tolist() == [TIMELESS]


def reference(topic, value):
    """The fact that one record gives, by the documented rules alone. Raises ValueError."""
    event = json.loads(value)
    if not isinstance(event, dict):
        raise ValueError

    def read(field, valid, required=False):
        found = event.get(field)
        if required if found is None else not valid(found):
            raise ValueError
        return found

    def name(field, required=False):
        if field == "arm" and isinstance(event.get(field), bool):
            return json.dumps(event[field])
        found = read(field, lambda v: type(v) in (str, int) and v != "", required)
        return None if found is None else str(found)

    def flag(field, required=False):
        return bool(read(field, lambda v: v in (0, 1), required))

    time_ms = read("timestamp", lambda v: type(v) in (str, int))
    if isinstance(time_ms, str):
        time_ms = (datetime.fromisoformat(time_ms) - datetime.fromtimestamp(0, UTC)) // timedelta(
            milliseconds=1
        )
    if time_ms is not None and time_ms > NOW_MS + 86_400_000:
        raise ValueError
    if topic == "outcomes":
        correction = flag("correction")
        experiment = name("experiment", correction)
        if correction and time_ms is None:
            raise ValueError
        unit, success, metric = name("unit", True), flag("success", True), name("metric") or "default"
        return outcome(unit, success, experiment, metric, time_ms, experiment and name("arm"), correction)
    withdrawn = flag("withdrawn")
    arm, group = name("arm", not withdrawn), name("group")
    if withdrawn:
        arm = group = None
    probability = read("probability", lambda v: type(v) in (int, float) and 0 <= v <= 1)
    time_ms = RECORD_MS if time_ms is None else time_ms
    return assignment(
        name("experiment", not withdrawn), name("unit", True), arm, time_ms, probability, group, withdrawn
    )


def random_value(rng, untidiness):
    names, flags = ["a", "b", "é", "1", 1, 2**70], [True, False, 0, 1, None]
    choices = dict.fromkeys(("experiment", "unit", "arm"), names) | {
        "group": [*names, None],
        "metric": [*names, None],
        "success": flags[:4],
        "withdrawn": [*flags, *[None] * 9],
        "correction": [*flags, *[None] * 9],
        "probability": [0, 0.5, 1, None],
        "timestamp": [None, NOW_MS - 5, "2027-01-15T08:00:00.1239+01:00"],
    }
    junk = [None, None, "", True, 1.0, "true", [], {"a": 1}, 2 * NOW_MS]
    event = {
        field: rng.choice(junk if rng.random() < untidiness else good) for field, good in choices.items()
    }
    if event["timestamp"] == 1.0 and event["timestamp"] is not True:
        del event["timestamp"]  # the reference reads milliseconds only
    value = json.dumps(event, ensure_ascii=rng.random() < 0.5).encode()
    return value[: rng.randrange(len(value))] if rng.random() < untidiness else value


@pytest.mark.parametrize("seed", range(10))
def test_random_records_in_random_batches_agree_with_a_plain_reference(seed):
    rng = random.Random(seed)
    decoder = decoder_for()
    for _ in range(60):
        topic, untidiness = rng.choice(["assignments", "outcomes"]), rng.choice([0, 0.01, 0.2])
        values = [random_value(rng, untidiness) for _ in range(rng.choice([0, 1, 2, 10, 80]))]
        expected, rejected = [], []
        for index, value in enumerate(values):
            try:
                expected.append(reference(topic, value))
            except ValueError:
                rejected.append(index)
        decoded = decode(topic, values, decoder=decoder)
        assert list(reasons(decoded)) == rejected
        assert facts_in(decoded) == expected
        assert decoded.tally.total() == len(values)


@pytest.mark.parametrize(("topic", "event"), [("assignments", ASSIGNMENT), ("outcomes", OUTCOME)])
def test_a_placeholder_is_no_id_in_any_letter_case(topic, event):
    placeholders = ["undefined", "NULL", "None", "NaN", "AnonYMous", "Guest", "[object Object]"]
    placeholders.append("00000000-0000-0000-0000-000000000000")
    ids = ["guest-7", "nul", 0, *(f"u{number}" for number in range(5_000))]
    decoded = decode(topic, [event | {"unit": unit} for unit in placeholders + ids])
    assert reasons(decoded) == dict.fromkeys(range(len(placeholders)), "placeholder_id")
    assert len(facts_in(decoded)) == len(ids)
