import subprocess
import sys
from pathlib import Path

import pytest

from load.chaos.judge import Judge
from tests import reference
from tests.seeds import some_of

ASSIGNMENTS = [
    {"experiment": "e", "unit": unit, "arm": "a", "record_time": 1_000 * unit} for unit in (1, 2, 3)
]


def snapshot(version, units, as_of="1970-01-01T00:00:05Z"):
    row = dict.fromkeys(reference.METRIC_FIELDS, 0) | {"units": units, "pending": units}
    return {
        "experiment": "e",
        "version": version,
        "as_of": as_of,
        "incomplete": False,
        "arms": [{"arm": "a", "assigned": units, "conflicts": 0, "withdrawn": 0}],
        "metrics": {"default": {"arms": [{"arm": "a", "alpha": 1, "beta": 1, **row}]}},
    }


def judged(*seen):
    judge = Judge()
    for written_ms, published in seen:
        judge.see(published, written_ms)
    judge.recount("", ASSIGNMENTS, [], as_of_ms=5_000)
    return "\n".join(judge.differences() + judge.offences())


def test_the_judge_passes_exact_counts():
    assert judged((2_500, snapshot(1, 2)), (5_000, snapshot(2, 3))) == ""


def test_the_judge_catches_a_lost_event():
    assert "assigned is 2, not 3" in judged((5_000, snapshot(1, 2)))


def test_the_judge_catches_a_doubled_event_even_if_it_heals():
    assert "counts 3 units when 2 had been sent" in judged((2_500, snapshot(1, 3)), (5_000, snapshot(2, 3)))


def test_the_judge_catches_a_stale_snapshot_left_last_on_the_topic():
    assert "the last record" in judged((5_000, snapshot(2, 3)), (6_000, snapshot(1, 2)))


def test_the_judge_catches_a_clock_that_goes_back():
    assert "went back" in judged((5_000, snapshot(1, 3)), (6_000, snapshot(2, 3, "1970-01-01T00:00:04Z")))


FAULTS = [
    ("kill", "pause", "cut-link", "abort", "edit", "poison"),
    ("terminate", "rewind", "add-partition", "split-sources", "expire-offsets", "reread"),
]


@pytest.mark.parametrize("faults", some_of(FAULTS, one_in=2), ids=" ".join)
def test_counts_stay_exact_through_a_short_chaos_run(needs_kafka, tmp_path, faults):
    command = [sys.executable, "-m", "load.chaos", "--seed=1", "--nodes=1", f"--logs={tmp_path}"]
    command += [f"--faults={len(faults)}", *(f"--only={fault}" for fault in faults)]

    run = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=900)

    assert run.returncode == 0, run.stdout + run.stderr
    assert "a planted lost event was caught" in run.stdout
    assert "a planted doubled event was caught" in run.stdout
