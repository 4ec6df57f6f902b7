"""P(best), lift and the weights compare units that enrolled together, by the arm assigned."""

import numpy as np
import pytest
from pytest import approx

from betastream.posterior.comparing.fit import levelled, paired
from betastream.posterior.evidence.strata import Table
from tests.posterior.stories import HOUR_MS, Story, from_counts, weights

CONTROL = 'control = "a"\n'


def rows(snapshot, metric="default"):
    return snapshot["metrics"][metric]["arms"]


@pytest.mark.parametrize("seed", range(20))
def test_paired_counts_give_mantel_and_haenszels_ratio_and_about_its_variance(seed):
    random = np.random.default_rng(seed)
    n = random.integers(200, 3_000, (12, 2)).astype(float)
    s = random.binomial(n.astype(int), random.uniform(0.02, 0.15, (12, 1)) * [1, 1.2]).astype(float)
    total = n.sum(axis=1)
    up, down = (s[:, 1] * n[:, 0] / total).sum(), (s[:, 0] * n[:, 1] / total).sum()
    variance = ((n.prod(axis=1) * s.sum(axis=1) - s.prod(axis=1) * total) / total**2).sum() / (up * down)
    own, base = paired(Table(n, s), 0)[1]
    assert own[0] / own.sum() / (base[0] / base.sum()) == approx(up / down)
    assert sum(f / (s * (s + f)) for s, f in (own, base)) == approx(variance, rel=0.05)


@pytest.mark.parametrize("high", [False, True])
def test_the_fit_recovers_the_arms_ratio_under_moving_shares(high):
    n = np.array([[9e4, 1e4], [5e4, 5e4], [1e4, 9e4]])
    s = n * [[0.03], [0.12], [0.2]] * [1, 0.85]
    counts = levelled(Table(n, n - s if high else s))
    rates = counts[:, int(high)] / counts.sum(axis=1)
    assert rates[1] / rates[0] == approx(0.85, abs=1e-3)
    assert (counts.sum(axis=1) < n.sum(axis=0)).all()


@pytest.mark.parametrize("logged", [True, False])
@pytest.mark.parametrize("shares", [{"a": 0.5, "b": 0.5}, {"a": 0.97, "b": 0.03}])
def test_on_a_steady_split_arms_are_compared_by_their_plain_posteriors(logged, shares):
    story = Story().enrol(3000, {"a": 0.1, "b": 0.1}, shares, logged=logged)
    for arm in rows(story.enrol(3000, {"a": 0.3, "b": 0.3}, shares, logged=logged).snapshot()):
        assert arm["compared"] == {"alpha": arm["alpha"], "beta": arm["beta"]}


@pytest.mark.parametrize("logged", [True, False])
@pytest.mark.parametrize("missing", ["exclude", "failure"])
def test_a_worse_arm_ramped_up_in_a_sale_loses_on_every_count(logged, missing):
    story = Story(f'{CONTROL}missing = "{missing}"')
    story.enrol(12_000, {"a": 0.05, "b": 0.035}, {"a": 0.9, "b": 0.1}, hours=5, logged=logged, group="x")
    snapshot = story.enrol(12_000, {"a": 0.3, "b": 0.21}, hours=5, logged=logged, group="x").snapshot()
    a, b = rows(snapshot)
    assert b["mean"] > a["mean"]
    assert (snapshot["winner"], weights(snapshot), b["p_best"] < 0.001) == ("a", approx([0.95, 0.05]), True)
    for lift in (b["lift"], snapshot["groups"]["arms"][1]["lift"][0]):
        assert lift["interval"][0] < -0.3 < lift["interval"][1] < 0
    low, high = b["lift"]["anytime_interval"]
    assert low < b["lift"]["interval"][0] < b["lift"]["interval"][1] < high < 0


@pytest.mark.parametrize(("fallback", "split"), [(0.5, None), (0.99, None), (0.99, "fallback"), (1, None)])
def test_servers_on_a_fallback_do_not_make_an_arm_look_better(fallback, split):
    story = Story(CONTROL).enrol(16_000, {"a": 0.3, "b": 0.3}, {"a": 0.1, "b": 0.9}).wait(-1)
    shares = {"a": fallback, "b": 1 - fallback}
    snapshot = story.enrol(4_000, {"a": 0.05, "b": 0.05}, shares, split=split).snapshot()
    a, b = rows(snapshot)
    assert a["interval"][1] < b["interval"][0]
    assert (snapshot["winner"], 0.005 < b["p_best"] < 0.995) == (None, True)
    assert b["lift"]["anytime_interval"][0] < 0 < b["lift"]["anytime_interval"][1]


def test_two_arms_are_still_compared_where_their_probabilities_leave_out_a_holdout():
    story = Story()
    for unit in range(4_000):
        story.send(
            "assignment", unit, story.now_ms + unit, arm="ab"[unit % 2], probability=0.1 + unit // 2_000 / 50
        )
        story.send("outcome", unit, story.now_ms + unit, success=unit // 2 % 10 <= unit % 2)
    assert rows(story.wait(1).snapshot())[1]["p_best"] > 0.999


def test_crossovers_are_counted_where_they_went_and_compared_where_they_were_assigned():
    story = Story(CONTROL)
    for unit in range(8_000):
        arm, is_sick = "ab"[unit % 2], unit // 2 % 10 == 0
        story.send("assignment", unit, story.now_ms + unit, arm=arm)
        story.send("outcome", unit, story.now_ms + unit, success=not is_sick, arm="a" if is_sick else arm)
    snapshot = story.wait(1).snapshot()
    assert [arm["failures"] for arm in rows(snapshot)] == [800, 0]
    assert [sum(arm["failures"]) for arm in snapshot["periods"]["arms"]] == [800, 0]
    assert (snapshot["winner"], rows(snapshot)[1]["p_best"]) == (None, approx(0.5))
    assert rows(snapshot)[1]["lift"]["relative"] == approx(0)


def test_once_arrival_warns_only_closed_windows_are_compared():
    def delay_ms(_, success):
        return 5_000 if success else HOUR_MS * 95 // 100

    story = Story(CONTROL).enrol(12_000, {"a": 0.2, "b": 0.24}, hours=1.5, delay_ms=delay_ms)
    snapshot = story.snapshot()
    assert snapshot["checks"]["arrival"]["state"] == "warning"
    for arm, rate in zip(rows(snapshot), (0.2, 0.24), strict=True):
        assert arm["mean"] > 0.35
        assert arm["compared"]["alpha"] / sum(arm["compared"].values()) == approx(rate, abs=0.03)


def test_a_metric_with_only_successes_is_not_compared():
    story = Story(CONTROL).enrol(400, {"a": 0.2, "b": 0.2})
    for unit in range(100):
        story.send("outcome", unit, story.now_ms, metric="signup", success=True)
    snapshot = story.snapshot()
    assert [(arm["p_best"], arm["lift"]) for arm in rows(snapshot, "signup")] == [(0.5, None)] * 2
    assert 'missing = "failure"' in snapshot["metrics"]["signup"]["message"]
    assert snapshot["metrics"]["default"]["message"] is None


def test_there_is_no_lift_against_a_control_with_no_outcome_or_no_arm():
    assert rows(from_counts(CONTROL + 'arms = ["a", "b"]', b=(30, 70)))[1]["lift"] is None
    check = from_counts('control = "A"', a=(30, 70), b=(30, 70))["checks"]["control"]
    assert (check["state"], "a, b" in check["message"]) == ("warning", True)


@pytest.mark.parametrize(("prior", "favoured"), [("", False), ("prior = [1, 1]", True)])
def test_among_many_arms_those_with_no_click_are_not_favoured(prior, favoured):
    arms = {f"small {n}": (0, 60) for n in range(20)} | {"large": (40, 1_960), "other": (20, 3_000)}
    assert (sum(arm["p_best"] for arm in rows(from_counts(prior, **arms))[2:]) > 0.9) == favoured


def test_a_small_slow_trial_finds_a_large_difference():
    snapshot = Story(CONTROL).enrol(80, {"a": 0.1, "b": 0.9}, hours=90 * 24).snapshot()
    assert snapshot["winner"] == "b"
