import math

import numpy as np
import pytest
from pytest import approx

from betastream.posterior.checks.sample_ratio import log_bayes_factor
from tests.posterior.stories import Story

TWO, THREE = dict.fromkeys("ab", 0.1), dict.fromkeys("abc", 0.1)
FIXED = 'arms = ["a", "b"]\npolicy = "fixed"\n'


def state(story):
    return story.check("sample_ratio")["state"]


def test_published_bayes_factors():
    assert log_bayes_factor(np.array([2, 2, 1]), np.array([0.4, 0.4, 0.2]), np.ones(3)) == approx(
        -1.171118979
    )
    shares = np.array([0.1, 0.4, 0.5])
    assert math.exp(-log_bayes_factor(np.array([40, 129, 233]), shares, 100 * shares)) == approx(0.04845591)


def test_new_weights_and_arms_that_come_and_go_are_no_alarm():
    story = Story()
    for shares in ({"a": 0.5, "b": 0.5}, {"a": 0.95, "b": 0.05}, {"a": 0.1, "b": 0.2, "c": 0.7}, {"c": 1.0}):
        assert state(story.enrol(3000, THREE, shares)) == "ok"


def test_a_small_arm_added_late_is_no_alarm():
    story = Story().enrol(15_000, THREE, {"a": 0.49, "b": 0.51})
    assert state(story.enrol(15_000, THREE, {"a": 0.485, "b": 0.505, "c": 0.01})) == "ok"


@pytest.mark.parametrize("later_shares", [None, {"a": 0.2, "b": 0.4, "c": 0.4}])
def test_an_arm_that_loses_units_is_named(later_shares):
    story = Story().enrol(4000, THREE, lost={"b": 0.2}).enrol(4000, THREE, later_shares, lost={"b": 0.2})
    check = story.check("sample_ratio")
    assert (check["state"], check["evidence"]["arm"]) == ("warning", "b")


def test_an_arm_that_loses_every_unit_is_noticed():
    assert state(Story().enrol(200, TWO, lost={"b": 1})) == "warning"


def test_fixed_weights_stand_in_where_nothing_is_logged():
    assert state(Story().enrol(4000, TWO, logged=False, lost={"b": 0.2})) == "too_little_data"
    assert state(Story(FIXED).enrol(4000, TWO, logged=False, lost={"b": 0.2})) == "warning"
    assert state(Story(FIXED).enrol(4000, TWO, logged=False)) == "ok"


def test_an_edit_of_fixed_weights_is_no_alarm_once_traffic_follows_it():
    story = Story(FIXED + "weights = {a = 0.2, b = 0.8}").enrol(4000, TWO, logged=False)
    assert state(story) == "warning"
    assert state(story.enrol(400, TWO, {"a": 0.2, "b": 0.8}, hours=0.1, logged=False)) == "ok"


def test_arms_enrolled_one_after_another_do_not_pass_for_an_edit():
    story = (
        Story(FIXED).enrol(1500, {"a": 0.1}, hours=1.5, logged=False).enrol(1000, {"b": 0.1}, logged=False)
    )
    assert state(story) == "warning"
