"""Each arm's status, and the ways that an experiment can end or be held up."""

import pytest
from pytest import approx

from betastream.errors import BetastreamError
from tests.posterior.stories import HOUR_MS, Story, definitions, from_counts, weights

CONTROL = 'control = "a"\n'
CLEAR, EVEN = {"a": 0.1, "b": 0.2}, {"a": 0.15, "b": 0.15}
FAILURE = 'missing = "failure"\n'
GUARDED = "[experiments.e.metrics.crash]\nguardrail = true\nbetter = 'lower'\nmissing = 'failure'\n"


def statuses(snapshot):
    return [arm["status"] for arm in snapshot["arms"]]


def state(snapshot, check=None):
    return (snapshot["checks"][check] if check else snapshot["verdict"])["state"]


@pytest.mark.parametrize("junk", ["undefined", "Blue"])
def test_a_stray_arm_changes_nothing_and_is_a_warning(junk):
    story = Story(CONTROL).enrol(10_000, CLEAR)
    before = story.snapshot()
    for unit in ("x", "y"):
        story.send("assignment", unit, story.now_ms, arm=junk)
    after = story.snapshot()
    stray = [arm["arm"] for arm in after["arms"]].index(junk)
    assert (after["arms"].pop(stray)["status"], after["metrics"]["default"]["arms"].pop(stray)["p_best"]) == (
        "stray",
        0,
    )
    for snapshot in (before, after):
        for arm in snapshot["metrics"]["default"]["arms"]:
            arm["expected_loss"] = round(arm["expected_loss"], 9)
    assert all(after[key] == before[key] for key in ("arms", "metrics", "winner"))
    assert (state(before, "strays"), state(after, "strays"), state(after, "sample_ratio")) == (
        "ok",
        "warning",
        "ok",
    )


@pytest.mark.parametrize(("logged", "status"), [(False, "stray"), (True, "competing")])
def test_a_trickle_is_a_stray_unless_its_probabilities_account_for_it(logged, status):
    snapshot = Story().enrol(12_000, EVEN, {"a": 0.995, "b": 0.005}, logged=logged).snapshot()
    assert statuses(snapshot)[1] == status


def test_a_real_arm_added_late_is_no_stray_once_it_has_thirty_units():
    story = Story().enrol(12_000, EVEN, logged=False).enrol(150, EVEN | {"c": 0.15}, logged=False)
    assert statuses(story.snapshot()) == ["competing"] * 3


def test_a_retired_arm_does_not_lead():
    snapshot = from_counts('arms = ["a", "b"]', a=(100, 900), b=(110, 890), old=(500, 500))
    assert (statuses(snapshot)[2], snapshot["verdict"]["leader"]) == ("retired", "b")
    assert (snapshot["metrics"]["default"]["arms"][2]["p_best"], weights(snapshot)[2]) == (0, 0)


def test_an_exact_tie_has_no_leader():
    assert from_counts("", a=(100, 900), b=(100, 900))["verdict"]["leader"] is None


@pytest.mark.parametrize("watched", [True, False])
def test_a_winner_stays_until_its_evidence_falls_below_one_to_one(watched):
    story = Story().enrol(1_200, CLEAR)
    assert not watched or story.snapshot()["winner"] == "b"
    snapshot = story.enrol(2_000, EVEN).snapshot()
    assert (snapshot["winner"], statuses(snapshot)) == ("b", ["beaten", "competing"])
    assert 0 < snapshot["verdict"]["log10_e"] < snapshot["verdict"]["log10_e_needed"]
    snapshot = story.enrol(1_500, {"a": 0.2, "b": 0.1}).snapshot()
    assert (snapshot["winner"], statuses(snapshot)) == (None, ["beaten", "competing"])


def test_half_a_backfill_leaves_no_mark():
    story = Story(FAILURE).enrol(4_000, CLEAR).wait(2)
    slow = {event["unit"] for kind, event in story.unsent if event.get("arm") == "b"}
    held = [each for each in story.unsent if each[0] == "outcome" and each[1]["unit"] in slow]
    story.unsent = [each for each in story.unsent if each[0] == "assignment" or each[1]["unit"] not in slow]
    assert story.snapshot()["winner"] == "a"
    story.unsent = held
    assert (story.snapshot()["winner"], statuses(story.snapshot())) == ("b", ["beaten", "competing"])


def test_a_winner_must_also_beat_an_arm_that_comes_later():
    story = Story().enrol(3_000, CLEAR)
    assert story.snapshot()["winner"] == "b"
    assert story.enrol(300, CLEAR | {"c": 0.15}).snapshot()["winner"] is None


def test_two_good_arms_beat_the_control_though_neither_wins():
    snapshot = from_counts(CONTROL + "drop_beaten = true", a=(181, 991), b=(279, 907), c=(264, 917))
    assert (snapshot["winner"], snapshot["verdict"]["beats_control"]) == (None, ["b", "c"])
    assert (statuses(snapshot), weights(snapshot)[0]) == (["beaten", "competing", "competing"], 0)


def test_the_units_to_go_are_about_what_it_then_takes():
    to_go = from_counts('policy = "fixed"', a=(100, 900), b=(120, 880))["verdict"]["units_to_go"]
    winners = [
        from_counts("", a=(n // 10, n - n // 10), b=(n * 12 // 100, n - n * 12 // 100))["winner"]
        for n in (1_000 + to_go * 7 // 20, 1_000 + to_go * 7 // 10)
    ]
    assert winners == [None, "b"]


def test_the_error_rate_sets_the_bar():
    assert from_counts("error_rate = 0.002", a=(9, 90), b=(10, 90))["verdict"]["log10_e_needed"] == 3


@pytest.mark.parametrize(("units", "expected"), [(2_000, "undecided"), (200_000, "equivalent")])
def test_arms_within_the_margin_are_equivalent(units, expected):
    assert (
        state(from_counts("margin = 0.03", a=(units // 2, units // 2), b=(units // 2 + 9, units // 2)))
        == expected
    )


def test_a_planned_size_decides_sooner_and_reads_no_further():
    counts = {"a": (380, 3_460), "b": (450, 3_390)}
    assert [from_counts(plan, **counts)["winner"] for plan in ("", "planned_units = 7680")] == [None, "b"]
    story = Story("planned_units = 2000").enrol(1_500, EVEN)
    assert 0 < story.snapshot()["verdict"]["units_to_go"] <= 500
    assert state(story.enrol(600, EVEN).enrol(40_000, CLEAR).snapshot()) == "inconclusive"


def crash(story, arm, rates, units):
    """Enrol units, of which every tenth of `arm` crashes."""
    story.enrol(units, rates, logged=False)
    for kind, event in list(story.unsent):
        if kind == "assignment" and event["arm"] == arm and event["unit"] % 10 == 0:
            story.send("outcome", event["unit"], event["timestamp"], metric="crash", success=True)
    return story.wait(2)


@pytest.mark.parametrize("policy", ["fixed", "thompson"])
def test_an_arm_that_fails_a_guardrail_gets_no_traffic_and_leaves_no_winner(policy):
    story = crash(Story(f'{CONTROL}policy = "{policy}"\ndrop_beaten = true\n{GUARDED}'), "b", CLEAR, 4_000)
    for _ in range(2):
        snapshot = story.snapshot()
        assert (statuses(snapshot), weights(snapshot)) == (["competing", "harmful"], [1, 0])
        assert (state(snapshot), state(snapshot, "guardrails")) == ("undecided", "warning")
        story.enrol(2_000, {"a": 0.1}, logged=False)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (GUARDED, "needs `control`"),
        ("error_rate = 5", "such as 0.05"),
        ("margin = 2", "such as 0.02"),
        ("planned_units = 0", "a count"),
    ],
)
def test_impossible_settings_are_refused(settings, cause):
    with pytest.raises(BetastreamError, match=cause):
        definitions(settings)


@pytest.mark.parametrize(("window", "expected"), [(None, "withheld"), ("24h", "winner")])
def test_a_leader_that_is_only_quicker_is_withheld_unless_the_window_was_chosen(window, expected):
    def delay_ms(arm, _):
        return int(story.random.integers(HOUR_MS if arm == "a" else 72 * HOUR_MS))

    story = Story(FAILURE, window=window)
    snapshot = story.enrol(8_000, {"a": 0.1, "b": 0.14}, hours=120, delay_ms=delay_ms).snapshot()
    assert (state(snapshot), state(snapshot, "late")) == (expected, "warning")
    assert (weights(snapshot) == [0.5, 0.5]) == (expected == "withheld")


def test_a_lead_that_rests_on_declines_is_withheld_at_every_look():
    story = Story()
    for _ in range(20):
        for unit in story.random.integers(2**60, size=1_000).tolist():
            arm, draw = "ab"[unit % 2], story.random.random()
            bought, declined = {"a": (0.1, 0.005), "b": (0.11, 0.015)}[arm]
            story.send("assignment", unit, story.now_ms, arm=arm)
            if draw < bought + declined:
                story.send("outcome", unit, story.now_ms, success=draw < bought)
        snapshot = story.wait(2).snapshot()
        assert snapshot["winner"] is None
    assert (state(snapshot), weights(snapshot)) == ("withheld", [0.5, 0.5])


def test_heavy_loss_at_random_only_warns():
    snapshot = Story().enrol(12_000, CLEAR, silent={"a": 0.6, "b": 0.6}).wait(2).snapshot()
    assert (snapshot["winner"], state(snapshot, "missing")) == ("b", "warning")


@pytest.mark.parametrize(
    ("experiment", "arms", "expected"),
    [
        ("e", "ab", ("warning", "withheld")),
        ("e", "a", ("warning", "withheld")),
        (None, "ab", ("warning", "undecided")),
        (None, "a", ("ok", "winner")),
    ],
)
def test_a_wrong_time_zone_is_noticed_at_a_low_rate(experiment, arms, expected):
    story = Story(FAILURE)
    for unit in range(4_000):
        story.send("assignment", unit, story.now_ms, arm="ab"[unit % 2])
        if unit % 25 == 0:
            time_ms = story.now_ms - 5 * HOUR_MS * ("ab"[unit % 2] in arms)
            story.send("outcome", unit, time_ms, success=True, experiment=experiment)
    snapshot = story.wait(2).snapshot()
    assert (state(snapshot, "early"), state(snapshot)) == expected


@pytest.mark.parametrize(("lag_s", "every_s"), [(90, 30), (300, 30), (0, 3_600)])
def test_outcomes_that_are_always_delivered_late_have_not_stopped_until_they_do(lag_s, every_s):
    story, waiting, bases = Story(FAILURE), [], []
    for now_s in range(0, 30_000, step_s := 30 if lag_s else 300):
        story.enrol(step_s // 3, {"a": 0.3, "b": 0.5}, hours=step_s / 3_600)
        waiting += [each for each in story.unsent if each[0] == "outcome"]
        story.unsent = [each for each in story.unsent if each[0] == "assignment"]
        if now_s % every_s == 0 and len(bases) < 50:
            story.unsent += [each for each in waiting if each[1]["timestamp"] <= story.now_ms - 1_000 * lag_s]
            waiting = [each for each in waiting if each[1]["timestamp"] > story.now_ms - 1_000 * lag_s]
        bases.append(story.snapshot()["allocation"]["basis"])
        if len(bases) == 100:
            break
    assert ("held" in bases[25:50], bases[49], bases[-1]) == (False, "live", "held")


def test_an_undeclared_experiment_does_not_adapt_on_its_priors():
    story = Story().enrol(600, EVEN, {"a": 0.98, "b": 0.02})
    assert story.snapshot()["allocation"]["basis"] == "equal"
    snapshot = story.enrol(6_000, EVEN, {"a": 0.98, "b": 0.02}).snapshot()
    assert (snapshot["allocation"]["basis"], sum(weights(snapshot))) == ("settled", approx(1))
