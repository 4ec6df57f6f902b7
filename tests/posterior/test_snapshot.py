import json

import orjson
from pytest import approx

from betastream.posterior.sizing import BUDGET_BYTES
from tests.posterior.stories import Story, from_counts, weights


def test_an_arm_has_its_posterior_its_proportion_and_its_lift():
    snapshot = from_counts('control = "a"\npriors = {b = [2, 40]}', a=(10, 90), b=(11, 89))
    control, arm = snapshot["metrics"]["default"]["arms"]
    assert (arm["alpha"], arm["beta"], arm["units"], arm["proportion"]) == (13, 129, 100, 0.11)
    assert arm["interval"] == approx([0.05, 0.144], abs=1e-3)
    assert arm["lift"]["relative"] == approx((13 / 142) / (11 / 102) - 1)
    assert control["lift"] is None


def test_with_no_primary_metric_the_weights_stay_equal_and_it_says_why():
    snapshot = from_counts("", metrics=("buy", "click"), a=(10, 990), b=(500, 500))
    assert weights(snapshot) == [0.5, 0.5]
    assert "`primary`" in snapshot["allocation"]["message"]


def test_with_no_failure_ever_seen_there_are_equal_weights_and_no_verdict():
    snapshot = from_counts("", a=(5, 0), b=(500, 0))
    assert (weights(snapshot), snapshot["winner"]) == ([0.5, 0.5], None)
    assert 'missing = "failure"' in snapshot["allocation"]["message"]
    assert snapshot["checks"]["failures_seen"]["state"] == "warning"


def test_an_experiment_with_no_units_has_a_snapshot():
    for settings in ("", 'policy = "fixed"', 'missing = "failure"', 'arms = ["a"]\npolicy = "fixed"'):
        snapshot = Story(settings).snapshot()
        assert {check["state"] for check in snapshot["checks"].values()} == {"too_little_data"}
        assert weights(snapshot) == [1] * len(snapshot["arms"])


def test_extreme_priors_give_plain_finite_numbers():
    for prior in ("[1e-6, 1e-6]", "[1e-6, 1e12]", "[1e12, 1e-6]", "[1e12, 1e12]"):
        for missing in ("exclude", "failure"):
            story = Story(f'prior = {prior}\nmissing = "{missing}"\narms = ["a", "b", "c"]\ncontrol = "a"')
            for hours in (0.5, 2):
                snapshot = story.enrol(60, {"a": 0, "b": 1}, hours=hours).snapshot()
                assert json.loads(json.dumps(snapshot, allow_nan=False)) == orjson.loads(
                    orjson.dumps(snapshot)
                )
                assert sum(weights(snapshot)) == approx(1)


def test_periods_and_groups_hold_the_counts_to_plot():
    story = Story()
    for group in ("north", "south"):
        story.enrol(500, {"a": 0.2, "b": 0.4}, group=group, hours=50)
    snapshot = story.snapshot()
    assert snapshot["groups"]["names"] == ["north", "south"]
    assert 32 <= len(snapshot["periods"]["starts"]) <= 64
    for breakdown in (snapshot["periods"], snapshot["groups"]):
        for series, arm in zip(breakdown["arms"], snapshot["metrics"]["default"]["arms"], strict=True):
            assert (sum(series["successes"]), sum(series["assigned"])) == (arm["successes"], arm["units"])


def test_a_thousand_arms_and_groups_stay_within_the_budget():
    story = Story('control = "0"')
    for unit in range(3000):
        story.send("assignment", unit, story.now_ms + unit * 5000, arm=str(unit % 1000), group=str(unit // 3))
    snapshot = story.wait(6).snapshot()
    assert (snapshot["groups"]["omitted_groups"], snapshot["periods"]["omitted_arms"]) == (850, 980)
    assert len(orjson.dumps(snapshot)) <= BUDGET_BYTES


def test_detail_gives_way_before_counts_do():
    arms = {f"arm {arm}": (arm, 1000) for arm in range(1000)}
    snapshot = from_counts('control = "arm 7"', metrics=("default", "other"), **arms)
    assert snapshot["trimmed"] == ["periods", "estimates"]
    assert len(orjson.dumps(snapshot)) <= BUDGET_BYTES
    assert sum(arm["failures"] for arm in snapshot["metrics"]["other"]["arms"]) == 1_000_000
