from pytest import approx

from tests.posterior.stories import HOUR_MS, Story, weights

FAILURE = 'missing = "failure"\n'


def test_once_every_unit_has_settled_the_live_posterior_is_the_settled_one():
    story = Story(FAILURE + "prior = [2, 7]")
    story.enrol(
        900, {"a": 0.1, "b": 0.5, "c": 1}, delay_ms=lambda *_: int(story.random.integers(HOUR_MS // 2))
    )
    snapshot = story.wait(2).snapshot()
    assert snapshot["live"]["whole_window"]
    for live, settled in zip(snapshot["live"]["arms"], snapshot["metrics"]["default"]["arms"], strict=True):
        assert (live["alpha"], live["beta"]) == approx((settled["alpha"], settled["beta"]))


def test_traffic_moves_before_the_first_window_closes_and_the_age_is_stated():
    snapshot = Story(FAILURE).enrol(3000, {"a": 0.1, "b": 0.2}, hours=0.51).snapshot()
    assert [arm["alpha"] for arm in snapshot["metrics"]["default"]["arms"]] == [1, 1]
    assert HOUR_MS * 24 // 50 <= snapshot["live"]["age_ms"] <= HOUR_MS // 2
    assert not snapshot["live"]["whole_window"]
    assert (snapshot["allocation"]["basis"], weights(snapshot)) == ("live", approx([0.05, 0.95]))


def test_a_slow_arm_is_not_marked_down_for_its_pending_units():
    def delay_ms(arm, _):
        return HOUR_MS * 9 // 10 if arm == "slow" else 0

    story = Story(FAILURE).enrol(12_000, {"quick": 0.2, "slow": 0.3}, hours=1.3, delay_ms=delay_ms)
    assert [arm["mean"] for arm in story.snapshot()["live"]["arms"]] == approx([0.2, 0.3], abs=0.03)


def test_an_arm_added_late_neither_takes_the_traffic_nor_blinds_the_others():
    def late(*_):
        return HOUR_MS // 2

    story = Story(FAILURE + 'arms = ["a", "b", "new"]').enrol(
        4000, {"a": 0.1, "b": 0.2}, hours=2, delay_ms=late
    )
    assert weights(story.snapshot()) == approx([0.05, 2 / 3 - 0.05, 1 / 3], abs=0.02)
    snapshot = story.enrol(400, {"a": 0.1, "b": 0.2, "new": 0.2}, hours=0.45, delay_ms=late).snapshot()
    assert [arm["age_ms"] < HOUR_MS for arm in snapshot["live"]["arms"]] == [False, False, True]
    assert weights(snapshot) == approx([0.05, 2 / 3 - 0.05, 1 / 3])
