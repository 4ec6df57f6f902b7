"""`explain` says why a unit counts where it does."""

import pytest

from tests import generate, support

CASES = {case.name: case for case in generate.worked_cases()}


@pytest.fixture
def explain(betastream, write):
    def run(scenario, experiment, unit):
        result = betastream(
            *("explain", experiment, unit, "--as-of", scenario.as_of_ms),
            *("--assignments", write("a.jsonl", scenario.assignments)),
            *(
                "--outcomes",
                write("o.jsonl", scenario.outcomes),
                "--config",
                write("c.toml", scenario.config),
            ),
        )
        assert result.status == 0
        return result.out

    return run


@pytest.mark.parametrize(
    ("case", "unit", "phrases"),
    [
        (
            "an assignment alone moves nothing",
            "u0",
            ["pending in arm 'a'", "open until 2026-03-02T11:00:00.000Z"],
        ),
        ("silence is not failure", "u9", ["missing in arm 'a'", "neither alpha nor beta"]),
        (
            "an outcome with no assignment counts nowhere",
            "v",
            ["counts nowhere", "once an assignment arrives"],
        ),
        ("a purchase before exposure does not count", "u", ["a failure in arm 'a'", "adds one to `early`"]),
        ("the first exposure starts the window", "u", ["11:30:00.000Z, after the window", "`late`"]),
        ("a user seen in two arms stays in the first", "u", ["a success in arm 'a'", "`conflicts`"]),
        ("a fast arm does not lead while windows are open", "a0", ["pending in", "`pending_successes`"]),
        ("the first of two reports decides", "u", ["a failure at 2026-03-02T10:10:00.000Z, decides"]),
        ("waiting holds back reported outcomes", "u0", ["wait = true"]),
        ("a response counts for the arm received", "u", ["a success in arm 'b'", "counts there"]),
        ("or for the arm assigned, on request", "u", ["a success in arm 'a'", "keeps it in its own arm"]),
        ("one purchase reaches each experiment", "u", ["names no experiment", "enrolled in 'f', 'g'"]),
        ("the latest correction stands", "u", ["latest correction, a failure at 2026-03-02T15:00:00.000Z"]),
        ("a withdrawal removes the unit", "u", ["withdrawn, so it is in no metric"]),
    ],
)
def test_it_names_the_rule(explain, case, unit, phrases):
    said = explain(CASES[case], "e", unit)
    assert [phrase for phrase in phrases if phrase not in said] == [], said


def test_a_table_with_no_times_is_explained_with_none(betastream, write):
    said = betastream(
        "explain", "trial", "7", "--table", write("t.csv", "unit,arm,success\n7,drug,yes\n")
    ).out
    assert "a success in arm 'drug'" in said
    assert "Z" not in said


def test_live_it_reads_what_the_workers_have_stored(betastream, brokers, name, start_worker):
    case = CASES["a response counts for the arm received"]
    worker = start_worker(case.config)
    support.send(brokers, f"{name}.assignments", case.assignments)
    support.send(brokers, f"{name}.outcomes", case.outcomes)
    command = "explain", "e", "u", "--brokers", brokers, "--name", name, "--config", worker.config
    support.wait_for(lambda: "a success in arm 'b'" in betastream(*command).out)
