"""Outcomes that are dated by a day alone."""

import random

import pytest

from betastream.definitions.reader import parse_definitions
from betastream.engine import Engine
from tests import generate, reference
from tests.feeding import NOW_MS, blocks_of

DAYS = ["2026-01-04", "2026-01-05", "2026-01-06"]
CLOCKS = ["T00:00:00", "T00:00:30", "T10:30:00", "T23:59:59.999"]


def counts(config, assignments, outcomes, rng=None):
    engine = Engine(parse_definitions(config), shards=2)
    engine.advance(NOW_MS)
    for block in blocks_of(config, assignments, outcomes, rng):
        engine.add(block)
    return reference.counts_in(engine.snapshots())


@pytest.mark.parametrize("missing", ["exclude", "failure"])
@pytest.mark.parametrize("seed", range(5))
def test_days_and_times_together_count_as_the_reference_does(seed, missing):
    rng = random.Random(seed)
    config = f'defaults = {{ missing = "{missing}", window = "{rng.choice(["1h", "1d"])}" }}'
    assignments = [
        {
            "experiment": "e",
            "unit": unit,
            "arm": rng.choice("ab"),
            "timestamp": rng.choice(DAYS) + rng.choice(CLOCKS),
        }
        for unit in range(100)
    ]
    outcomes = [
        {
            "unit": rng.randrange(100),
            "success": rng.random() < 0.5,
            "experiment": rng.choice(["e", None]),
            "timestamp": rng.choice(DAYS) + rng.choice(["", rng.choice(CLOCKS)]),
        }
        for _ in range(250)
    ]
    expected = generate.Scenario("", config, assignments, outcomes, NOW_MS).counts()
    assert counts(config, assignments, outcomes, rng) == expected


def test_a_day_in_a_database_is_a_day_alone_and_a_stated_midnight_is_not():
    config = '[[sources]]\ntopic = "outcomes"\npreset = "connect"\nkind = "outcome"\n'
    times = {"day": 20458, "midnight": "2026-01-05T00:00:00Z"}
    seen = [
        {"experiment": "e", "unit": arm, "arm": arm, "timestamp": "2026-01-05T10:30:00Z"} for arm in times
    ]
    bought = [{"unit": arm, "success": True, "timestamp": time} for arm, time in times.items()]
    arms = counts(config, seen, bought)["e"]["metrics"]["default"]
    assert {arm: (each["successes"], each["early"]) for arm, each in arms.items()} == {
        "day": (1, 0),
        "midnight": (0, 1),
    }
