"""The likely cause of ids that do not join."""

import json
import random
import uuid

import pytest

from tests.replay.test_replay import assigned, won

RNG = random.Random(3)
UUIDS = [str(uuid.UUID(int=RNG.getrandbits(128))) for _ in range(50)]
NUMBERS = [str(number) for number in range(100, 150)]


@pytest.mark.parametrize(
    ("ids", "respell", "cause"),
    [
        (UUIDS, str.upper, "only in letter case"),
        (UUIDS, lambda each: each.replace("-", ""), "only in dashes"),
        (UUIDS, "{} ".format, "only in spaces"),
        (UUIDS, "user:{}".format, "only in a prefix"),
        (NUMBERS, "00{}".format, "how a number is written"),
        (NUMBERS, "{}.0".format, "how a number is written"),
        ([f"user-{each}" for each in NUMBERS], lambda each: int(each[5:]), "only in a prefix"),
    ],
)
def test_ids_that_nearly_match_are_shown_though_others_join(replay_events, ids, respell, cause):
    run = replay_events(list(map(assigned, ids)), [*map(won, ids[:25]), *map(won, map(respell, ids[25:]))])
    (warning,) = [line for line in run.err.splitlines() if line.startswith("Warning")]
    assert cause in warning
    assert f"an assignment {ids[25]!r}" in warning


def test_another_kind_of_id_and_a_misspelt_experiment_are_named(replay_events):
    enrolments = list(map(assigned, UUIDS))
    assert "UUIDs such as" in replay_events(enrolments, list(map(won, NUMBERS))).err
    assert (
        "such as 'E'. Assignments name 'e'" in replay_events(enrolments, [won(UUIDS[0], experiment="E")]).err
    )


def test_outcomes_of_people_who_are_in_no_experiment_are_no_cause_for_a_warning(replay_events):
    run = replay_events(list(map(assigned, UUIDS[:25])), list(map(won, UUIDS[20:])))
    assert "match no enrolment, and count nowhere: 25" in run.err
    assert "Warning" not in run.err


@pytest.mark.parametrize(("spelt", "cause"), [("u{}", None), ("U{}", "named"), ("null", "rejected")])
@pytest.mark.parametrize("suffix", ["jsonl", "csv"])
def test_the_snapshot_warns_of_outcomes_that_count_nowhere(replay, write, spelt, cause, suffix):
    units = [f"u{n}" if n % 2 else spelt.format(n) for n in range(100)]
    outcomes = {
        "jsonl": [{"experiment": "e", "unit": unit, "success": True} for unit in units],
        "csv": "experiment,unit,success\n" + "".join(f"e,{unit},1\n" for unit in units),
    }[suffix]
    assignments = write("a.jsonl", [{"experiment": "e", "unit": f"u{n}", "arm": "a"} for n in range(100)])
    run = replay("--assignments", assignments, "--outcomes", write(f"o.{suffix}", outcomes))
    check = json.loads(run.out)["checks"]["unmatched"]
    assert (check["state"], check["evidence"]["cause"]) == ("warning" if cause else "ok", cause)
