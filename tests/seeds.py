"""Keeps `make test` quick. `make test-thorough` runs the cases that it leaves out too."""

import pytest


def some_of(cases, one_in):
    """For `parametrize`: of each so many cases in a row, `make test` runs the first."""
    return [
        pytest.param(case, marks=[pytest.mark.thorough] if place % one_in else [])
        for place, case in enumerate(cases)
    ]


def batches(seeds, size):
    """Of seeds, for a test that is too quick to be worth a case for each. `make test` runs half."""
    return some_of([range(start, start + size) for start in range(0, seeds, size)], one_in=2)
