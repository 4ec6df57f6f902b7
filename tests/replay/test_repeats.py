"""Tables in which a unit has several rows."""

import random
from collections import defaultdict

import pytest

VISITS = (
    "timestamp,unit,arm,success\n2026-01-05,1,a,1\n2026-01-06,1,a,0\n2026-01-06,2,b,1\n2026-01-05,2,b,0\n"
)


def test_rows_that_disagree_are_refused_with_an_example_unless_silence_is_failure(table):
    run = table(VISITS)
    assert (run.status, run.out) == (1, "")
    assert "unit '1' is a success on line 2 and a failure on line 3" in run.err
    assert "--repeats" in run.err
    assert table(VISITS, "--missing=failure").by_arm("successes") == {"a": (1,), "b": (1,)}


@pytest.mark.parametrize("missing", ["exclude", "failure"])
@pytest.mark.parametrize("dated", [True, False])
@pytest.mark.parametrize("choice", ["first", "last", "any"])
def test_the_chosen_row_decides_by_time_and_then_by_place(table, choice, dated, missing):
    rng = random.Random(7)
    rows = [
        (rng.randrange(3) * dated, rng.choice("xy"), rng.randrange(40), rng.choice("01 ")) for _ in range(200)
    ]
    answers = defaultdict(list)
    for _, experiment, unit, answer in sorted(rows, key=lambda row: row[0]):
        answers[experiment, unit] += [answer == "1"] * (answer != " ")
    decide = {"first": lambda each: each[0], "last": lambda each: each[-1], "any": any}[choice]
    content = "timestamp,experiment,unit,arm,success\n" + "".join(
        f"{f'2026-01-1{day}' * dated},{experiment},{unit},arm{unit},{answer}\n"
        for day, experiment, unit, answer in rows
    )
    counts = table(content, f"--repeats={choice}", f"--missing={missing}").counts
    for (experiment, unit), each in answers.items():
        assert counts[experiment]["metrics"]["default"][f"arm{unit}"]["successes"] == bool(
            each and decide(each)
        )


@pytest.mark.parametrize(
    ("outcomes", "successes"),
    [
        (["1,2026-01-06", "1,"], 1),
        (["0,2026-01-07", "1,2026-01-06"], 1),
        (["0,2026-01-06", "1,2026-01-07", "0,2026-01-07"], 0),
        (["0,2026-01-06", "1,2026-01-06"], None),
        (["0,", "1,2026-01-06"], None),
        (["0,2026-01-01", "1,2026-01-07", "0,2026-01-07"], None),
    ],
)
def test_outcome_times_settle_it_only_where_they_order_the_rows_that_matter(table, outcomes, successes):
    run = table(
        "unit,arm,timestamp,success,outcome_timestamp\n" + "".join(f"1,a,2026-01-05,{o}\n" for o in outcomes)
    )
    assert "--repeats" in run.err if successes is None else run.by_arm("successes") == {"a": (successes,)}


def test_rows_far_apart_are_compared_and_rows_after_the_as_of_time_are_not(table):
    content = "unit,arm,success,notes\nu,b,0,\n" + "".join(f"{n},a,0,{'x' * 999}\n" for n in range(3_000))
    assert "success on line 3003 and a failure on line 2" in table(content + "u,b,1,\n").err
    assert table(VISITS, "--as-of=2026-01-05T12:00").by_arm("successes") == {"a": (1,), "b": (0,)}
