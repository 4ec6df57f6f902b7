"""The judge of the other tests is itself held to the worked cases."""

from collections import Counter

import pytest

from betastream.definitions.reader import parse_definitions
from tests import generate, reference


@pytest.mark.parametrize("case", generate.worked_cases(), ids=lambda case: case.name)
def test_the_reference_gives_the_worked_answer(case):
    assert generate.pick(case.until_as_of().counts(), case.expect) == case.expect


def test_generated_scenarios_are_valid_and_reach_every_count():
    reached = Counter()
    for seed in range(50):
        scenario = generate.scenario(seed)
        parse_definitions(scenario.config)
        for experiment in scenario.counts().values():
            for arms in (experiment["arms"], *experiment["metrics"].values()):
                for fields in arms.values():
                    reached.update(fields)
    assert all(reached[field] >= 10 for field in reference.ARM_FIELDS + reference.METRIC_FIELDS), reached
