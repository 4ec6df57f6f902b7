import random
import re
from pathlib import Path

import orjson
import pytest

from betastream.definitions.reader import parse_definitions
from betastream.errors import BetastreamError
from tests.decode.decoding import (
    ASSIGNMENT,
    NOW_MS,
    assignment,
    decode,
    decoder_for,
    erasure,
    facts_in,
    link,
    outcome,
    reasons,
    record,
)

TEN = 1_767_607_200_000  # 2026-01-05T10:00:00Z
HOUR = 3_600_000
SOURCE = '[[sources]]\ntopic = "t"\n'
ASSIGNMENTS = SOURCE + 'kind = "assignment"\n'

# What the records of each example in the manual must give.
EXAMPLES = {
    "Your own JSON": [
        assignment("checkout", "17", "blue", TEN, group="web"),
        outcome("17", True, metric="purchase", time_ms=TEN + HOUR),
    ],
    "Logins and deleted accounts": [*link("c1", "17"), erasure("18")],
    "Patterns": [assignment("checkout", "u1", "blue", TEN)],
    "Segment": [
        assignment("checkout", "v1", "blue", TEN),
        assignment("checkout", "v2", "control", TEN),
        outcome("u1", True, metric="purchase", time_ms=TEN + HOUR),
        *link("v1", "u1"),
    ],
    "GrowthBook": [
        assignment("checkout", "d1", "1"),
        *(outcome(unit, True, metric="Signed Up") for unit in ("d1", "u1")),
        *link("d1", "u1") * 2,
    ],
    "PostHog": [
        assignment("checkout", "u1", "blue", TEN),
        assignment("checkout", "u2", "control", TEN),
        assignment("pricing", "u3", "control", TEN),
        outcome("account-1", True, metric="purchase", time_ms=TEN + HOUR),
        *link("account-1", "u1"),
    ],
    "Unleash": [assignment("checkout", "u1", "blue")],
    "CloudEvents": [assignment("checkout", "u1", "blue", TEN), assignment("checkout", "u2", "control", TEN)],
    "Kafka Connect": [assignment("checkout", "17", "blue", TEN)],
    "Debezium": [
        outcome("17", False, "trial", time_ms=TEN - 10 * HOUR),
        outcome("17", True, "trial", time_ms=TEN - 10 * HOUR),
    ],
}


def example(heading):
    """The definitions and the records under a heading of docs/sources.md."""
    manual = (Path(__file__).parents[2] / "docs/sources.md").read_text("utf-8")
    section = manual.split(f"## {heading}\n")[1].split("\n#")[0]
    config, lines = re.findall(r"```(?:toml|json)\n(.*?)```", section, re.DOTALL)[:2]
    records = []
    for line in lines.splitlines():
        headers, brace, value = line.partition("{") if line.startswith("ce_") else ("", "", line)
        pairs = [(name, text.encode()) for name, text in re.findall(r"(\S+?)=(\S+)", headers)]
        records.append(record((brace + value).encode(), headers=pairs))
    return config, records


@pytest.mark.parametrize("heading", EXAMPLES)
def test_each_example_in_the_manual_gives_its_events(heading):
    config, records = example(heading)
    decoded = decode(parse_definitions(config).sources[0].topic, records, config)
    assert not decoded.rejections
    assert facts_in(decoded) == EXAMPLES[heading]


def test_a_record_that_no_source_matches_is_skipped_whatever_it_holds():
    values = [{"type": "other", "unit": []}, {"type": {"a": 1}}, {}, [], ASSIGNMENT | {"type": "view"}]
    decoded = decode("t", values, ASSIGNMENTS + 'where = { type = "view" }')
    assert decoded.tally == {("unknown", "skipped"): 4, ("assignment", "accepted"): 1}
    assert not decoded.rejections


@pytest.mark.parametrize(
    ("condition", "kept"),
    [
        ("where = { a.b = 2 }", [0, 1]),
        ('where = { "a.b" = ["2", true] }', [0, 1, 2]),
        ("where = { a.b = 1 }", []),
        ("unless = { a.b = [2, false] }", [2, 4, 5, 6]),
        ('has = "a.b"', [0, 1, 2, 3]),
        ('has = ["a"]\nunless = { a.b = 2 }', [2, 3, 4, 5]),
    ],
)
def test_filters_compare_text(condition, kept):
    inner = [{"b": 2}, '{"b": "2"}', {"b": True}, {"b": False}, {"b": None}, 7, None]
    decoded = decode("t", [ASSIGNMENT | {"a": a} for a in inner], ASSIGNMENTS + condition)
    assert [origin for origins in decoded.origins for origin in origins] == kept


def test_a_whole_number_in_a_filter_matches_it_with_a_point():
    decoded = decode("t", [ASSIGNMENT | {"a": a} for a in (2.0, 2.5)], ASSIGNMENTS + "where = { a = 2 }")
    assert list(decoded.origins[0]) == [0]


def test_the_first_path_that_holds_a_value_wins_and_zero_is_a_value():
    config = ASSIGNMENTS + """arm = { from = ['x["a.b/c"]', "header:arm"], value = "none" }"""
    values = [{"x": {"a.b/c": 0}}, {"x": {"a.b/c": None}}]
    records = [record(ASSIGNMENT | value, headers=[("arm", b"sent")]) for value in values] + [ASSIGNMENT]
    assert facts_in(decode("t", records, config)) == [
        assignment("e", "u", arm) for arm in ("0", "sent", "none")
    ]


def test_a_header_that_is_not_text_is_no_name():
    records = [record(ASSIGNMENT, headers=[("id", b"\xff")]), record(ASSIGNMENT, headers=[("id", None)])]
    decoded = decode("t", records, ASSIGNMENTS + 'unit = "header:id"')
    assert reasons(decoded) == {0: "invalid_field", 1: "missing_field"}


def test_broken_json_in_a_string_is_not_taken_for_an_absent_field():
    deep = '{"group":' + "[" * 300 + "]" * 300 + "}"
    values = [ASSIGNMENT | {"p": text} for text in ('{"group": "g', deep, "plain text")]
    decoded = decode("t", values, ASSIGNMENTS + 'group = "p.group"')
    assert reasons(decoded) == {0: "invalid_field", 1: "invalid_field"}
    assert facts_in(decoded) == [assignment("e", "u", "a")]


def test_an_array_with_bad_events_is_one_dead_letter_and_its_good_events_count():
    decoded = decode("t", [[ASSIGNMENT, 5, {}], b"[{", ASSIGNMENT | {"unit": "v"}], ASSIGNMENTS)
    assert reasons(decoded) == {0: "malformed", 1: "malformed"}
    assert facts_in(decoded) == [assignment("e", "u", "a"), assignment("e", "v", "a")]
    assert list(decoded.origins[0]) == [0, 2]


def test_one_record_feeds_every_source_that_it_matches():
    config = ASSIGNMENTS + SOURCE + 'kind = "outcome"\nsuccess = "clicked"\narm = []'
    decoded = decode("t", [ASSIGNMENT | {"clicked": 1}], config)
    assert facts_in(decoded) == [assignment("e", "u", "a"), outcome("u", True, "e")]


def test_a_source_on_one_of_our_topics_replaces_our_format_there_only():
    decoder = decoder_for(ASSIGNMENTS.replace('"t"', '"assignments"') + 'unit = "id"')
    assert decoder.topics == {"assignments", "outcomes"}
    assert facts_in(decode("assignments", [ASSIGNMENT | {"id": 1}], decoder=decoder)) == [
        assignment("e", "1", "a")
    ]
    assert reasons(decode("elsewhere", [ASSIGNMENT], decoder=decoder)) == {0: "unknown_source"}


def test_a_tracker_never_enrols_under_the_other_id():
    shown = {"experiment_id": "e", "variation_id": "a"}
    event = {"event": "Experiment Viewed", "userId": None, "anonymousId": "a1", "properties": shown}
    assert reasons(decode("t", [event], SOURCE + 'preset = "segment"\nunit = "userId"')) == {
        0: "missing_field"
    }


@pytest.mark.parametrize("time", [TEN, TEN * 1000, TEN * 10**6, "2026-01-05T10:00:00Z"])
@pytest.mark.parametrize("wrap", [lambda change: change, lambda change: {"schema": {}, "payload": change}])
def test_debezium_rows_take_their_own_time_and_deletes_are_skipped(time, wrap):
    row = ASSIGNMENT | {"timestamp": time}
    changes = [{"op": "r", "after": row, "ts_ms": NOW_MS}, {"op": "d", "before": row, "after": None}]
    decoded = decode("t", [*map(wrap, changes), None], ASSIGNMENTS + 'preset = "debezium"')
    assert facts_in(decoded) == [assignment("e", "u", "a", TEN)]
    assert decoded.tally["unknown", "skipped"] == decoded.tally["assignment", "tombstone"] == 1


def test_the_reason_for_a_skip_comes_from_the_source_that_came_nearest():
    flag = {
        "event": "$feature_flag_called",
        "properties": orjson.dumps({"$feature_flag_response": False}).decode(),
    }
    records = [record(value) for value in (flag, {"event": "$identify"}, {})]
    decoded = decoder_for(SOURCE + 'preset = "posthog"').decode("t", records, NOW_MS, explain=True)
    assert set(decoded.skips) == {
        "properties.$feature_flag_response is false",
        "event is '$identify'",
        "event is absent",
    }


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (SOURCE, "line 1: sources: `kind` is required"),
        ('[[sources]]\ntopic = "a b"', "line 2: sources.topic: expected a topic's name"),
        (SOURCE + 'preset = "segmnet"', "line 3: sources.preset: expected 'segment' or"),
        (SOURCE + 'preset = "segment"', "split by: 'userId' or 'anonymousId'"),
        (
            SOURCE + 'preset = "segment"\nunit = ["userId", "anonymousId"]',
            "line 4: sources.unit: must name the one",
        ),
        (ASSIGNMENTS + 'success = "ok"', "line 4: sources.success: unknown setting"),
        (ASSIGNMENTS + 'arm = "a..b"', "'a..b' is not a path"),
        (ASSIGNMENTS + 'arm = "a[0]"', "is not a path"),
        (ASSIGNMENTS + "arm = {}", "needs `from` for a path"),
        (ASSIGNMENTS + "unit = []", "line 4: sources.unit: needs a path"),
        (ASSIGNMENTS + "probability = 2", "expected a path, or a number from 0 to 1"),
        (ASSIGNMENTS + "where = { a = [[1]] }", "expected a value or a list of values"),
        (ASSIGNMENTS + 'registry = "localhost:8081"', "expected a URL"),
    ],
)
def test_a_bad_source_is_refused_with_its_line_and_cause(config, message):
    with pytest.raises(BetastreamError, match=re.escape(message)):
        parse_definitions(config)


def test_a_password_in_the_registrys_url_is_refused_and_not_repeated():
    with pytest.raises(BetastreamError, match="must hold no credentials") as refusal:
        parse_definitions(ASSIGNMENTS + 'registry = "https://me:hunter2@localhost"')
    assert "hunter2" not in str(refusal.value)


def fits(pattern, text):
    if not pattern or not text:
        return not text and not pattern.strip("*")
    if pattern[0] == "*":
        return fits(pattern[1:], text) or fits(pattern, text[1:])
    return pattern[0].lower() == text[0].lower() and fits(pattern[1:], text[1:])


@pytest.mark.parametrize("seed", range(5))
def test_a_pattern_matches_a_whole_value_in_any_case_and_only_the_star_is_special(seed):
    rng = random.Random(seed)
    texts = ["".join(rng.choices("aaAb[]?.*\n", k=rng.randrange(5))) for _ in range(300)] + [None]
    for _ in range(10):
        patterns = ["".join(rng.choices("***aB[]?.", k=rng.randrange(5))) for _ in range(rng.randrange(3))]
        matched = [text is not None and any(fits(each, text) for each in patterns) for text in texts]
        for setting, wanted in (("where_like", True), ("unless_like", False)):
            config = ASSIGNMENTS + f"{setting} = {{ a.b = {patterns} }}"
            decoded = decode("t", [ASSIGNMENT | {"a": {"b": text}} for text in texts], config)
            kept = [row for rows in decoded.origins for row in rows]
            assert kept == [row for row, match in enumerate(matched) if match == wanted]


def test_a_pattern_of_many_stars_ends_on_a_long_value_and_an_exact_filter_has_no_stars():
    long = ASSIGNMENT | {"agent": "a" * 500_000}
    assert facts_in(decode("t", [long], ASSIGNMENTS + f'unless_like = {{ agent = "{"*a" * 100}*b" }}'))
    assert facts_in(decode("t", [long], ASSIGNMENTS + 'unless = { agent = "*" }'))
