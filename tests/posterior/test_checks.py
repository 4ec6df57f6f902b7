import pytest
from pytest import approx

from tests.posterior.stories import HOUR_MS, START_MS, Story, from_counts, weights

EVEN = {"a": 0.2, "b": 0.2}
MUTE = {"a": 1, "b": 1}


def warnings(story):
    return {name for name, check in story.snapshot()["checks"].items() if check["state"] == "warning"}


def test_a_sound_experiment_passes_every_check():
    story = Story().enrol(1500, EVEN, group="north").enrol(1500, EVEN, group="south")
    assert {check["state"] for check in story.snapshot()["checks"].values()} == {"ok"}


@pytest.mark.parametrize("later", [{"a": 0.3, "b": 0.3}, {"a": 0.1, "b": 0.3}])
def test_drift_is_noticed_whether_shared_or_opposed(later):
    assert warnings(Story().enrol(2000, EVEN).enrol(2000, later)) == {"drift"}


def test_a_daily_cycle_is_drift():
    story = Story()
    for rate in [0.1, 0.3] * 12:
        story.enrol(200, {"a": rate, "b": rate}, hours=12)
    assert warnings(story) == {"drift"}


def test_moving_traffic_to_a_better_arm_is_not_drift():
    rates = {"a": 0.1, "b": 0.4}
    assert not warnings(Story().enrol(2000, rates).enrol(2000, rates, {"a": 0.05, "b": 0.95}))


def test_the_site_that_differs_is_named():
    story = Story()
    for site in range(20):
        story.enrol(200, {"a": 0.45, "b": 0.45} if site == 7 else EVEN, group=f"site {site}")
    check = story.check("groups")
    assert (check["state"], check["evidence"]["most_unusual"]) == ("warning", "site 7")


def test_missing_outcomes_are_bounded_both_ways():
    evidence = from_counts("", a=(59, 39, 10), b=(29, 69, 10))["checks"]["missing"]["evidence"]
    assert evidence["bounds"][0] == {"arm": "a", "if_all_failed": 60 / 110, "if_all_succeeded": 70 / 110}
    assert (evidence["leader"], evidence["leader_survives"]) == ("a", True)


@pytest.mark.parametrize(("better", "leader"), [("higher", "a"), ("lower", "b")])
def test_a_lead_that_heavy_losses_could_overturn_is_a_warning(better, leader):
    check = from_counts(f'better = "{better}"', a=(60, 40, 50), b=(50, 50, 50))["checks"]["missing"]
    assert (check["state"], check["evidence"]["leader"], check["evidence"]["leader_survives"]) == (
        "warning",
        leader,
        False,
    )


def test_arms_that_go_missing_at_different_rates_are_a_warning():
    check = Story().enrol(3000, EVEN, silent={"a": 0.02, "b": 0.1}).wait(2).check("missing")
    assert check["state"] == "warning"
    assert "different rates" in check["message"]


@pytest.mark.parametrize(("settings", "state"), [("", "warning"), ("wait = true", "ok")])
def test_successes_that_come_sooner_are_a_warning_unless_units_wait(settings, state):
    story = Story(settings).enrol(
        1000, EVEN, hours=3, delay_ms=lambda _, success: 5000 if success else 900_000
    )
    check = story.check("arrival")
    assert (check["state"], check["evidence"]["success_sooner"]) == (state, approx(1))


def test_many_conflicts_crossovers_or_early_outcomes_are_warnings():
    story = Story().enrol(400, EVEN)
    for unit in range(1000, 1080):
        story.send("assignment", unit, story.now_ms, arm="a")
        story.send("assignment", unit, story.now_ms + 1, arm="b")
        story.send("outcome", unit, story.now_ms, success=unit % 5 == 0, arm="b")
        story.send("assignment", -unit, story.now_ms, arm="a")
        story.send("outcome", -unit, START_MS, success=False)
    assert warnings(story.wait(0.01)) >= {"conflicts", "crossovers", "early"}


@pytest.mark.parametrize("forgetting", ["", 'forget_after = "1m"'])
def test_weights_are_held_while_outcomes_have_stopped(forgetting):
    rates, skewed = {"a": 0.2, "b": 0.26}, {"a": 0.05, "b": 0.95}
    story = Story(f'missing = "failure"\n{forgetting}').enrol(4000, rates, hours=2)
    before = weights(story.snapshot())
    for _ in range(4):
        snapshot = story.enrol(2000, rates, skewed, silent=MUTE).snapshot()
        assert (snapshot["allocation"]["basis"], weights(snapshot)) == ("held", before)
    a, b = snapshot["metrics"]["default"]["arms"]
    assert (b["mean"] < a["mean"], b["p_best"] > 0.99) == (True, True)
    assert story.enrol(100, rates, hours=0.05).check("outcomes_stopped")["state"] == "ok"


def test_neither_a_lull_nor_a_burst_of_enrolment_is_a_stop():
    story = Story().enrol(1000, EVEN).wait(1)
    assert story.check("outcomes_stopped")["state"] == "ok"
    story.enrol(1000, EVEN, hours=0.0001, delay_ms=lambda *_: HOUR_MS // 2).wait(0.2)
    assert story.check("outcomes_stopped")["state"] == "ok"
