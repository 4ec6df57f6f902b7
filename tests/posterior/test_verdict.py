import math

import numpy as np
import pytest
from pytest import approx
from scipy.stats import hypergeom

from betastream.posterior.comparing.race import Race
from betastream.posterior.evidence.strata import Table
from betastream.posterior.maths.evalues import EFFECTS
from tests.posterior.stories import HOUR_MS, Story

CLEAR = {"a": 0.1, "b": 0.2}


def evidence(units, hits):
    table = Table(np.array(units, float), np.array(hits, float))
    return Race(table, np.arange(len(units)), 0.05, "higher").evidence(0, [1])[-1, 0]


def test_the_evidence_is_the_stratified_bet():
    wins, units = [[30, 20], [12, 50]], [[200, 200], [50, 350]]

    def log_bet(effect, s, t, n, m):
        share, rate = n / (n + m), (s + t) / (n + m)
        cost = (s + t) * math.log(1 + share * (math.exp(effect * (1 - rate)) - 1))
        cost += (n + m - s - t) * math.log(1 + share * (math.exp(-effect * rate) - 1))
        return effect * (s - share * (s + t)) - (n + m) / (n + m - 1) * cost

    bets = [sum(log_bet(effect, *s, *n) for s, n in zip(wins, units, strict=True)) for effect in EFFECTS]
    assert evidence(units, wins) == approx(math.log(np.exp(bets).mean()), abs=0.02)


def test_enough_units_show_a_tiny_lift():
    assert evidence([[4e7, 4e7]], [[2.012e6, 2e6]]) > math.log(40)


@pytest.mark.parametrize(("n", "m", "hits"), [(20, 20, 20), (2, 38, 4), (38, 2, 4), (5, 95, 50), (1, 1, 1)])
def test_between_equal_arms_a_bet_returns_about_its_stake(n, m, hits):
    own = range(max(hits - m, 0), min(hits, n) + 1)
    returns = [hypergeom.pmf(s, n + m, hits, n) * math.exp(evidence([[n, m]], [[s, hits - s]])) for s in own]
    assert 0.9 < sum(returns) < 1.01


def test_a_clearly_better_arm_wins_whichever_way_is_better():
    assert Story().enrol(3000, CLEAR).snapshot()["winner"] == "b"
    assert Story('better = "lower"').enrol(3000, CLEAR).snapshot()["winner"] == "a"
    assert Story('missing = "failure"').enrol(3000, CLEAR).wait(2).snapshot()["winner"] == "b"


def test_a_winner_must_beat_every_arm():
    snapshot = Story().enrol(6000, {"a": 0.1, "b": 0.3, "c": 0.3}).snapshot()
    assert (snapshot["winner"], snapshot["verdict"]["state"]) == (None, "undecided")


def test_a_stray_arm_does_not_block_the_declared_ones():
    story = Story('arms = ["a", "b"]').enrol(3000, CLEAR)
    story.send("assignment", "typo", story.now_ms, arm="B")
    snapshot = story.snapshot()
    assert (snapshot["winner"], snapshot["allocation"]["undeclared"]) == ("b", ["B"])


def test_a_rise_that_all_share_fools_the_posterior_but_no_comparison():
    story = Story().enrol(4000, {"a": 0.1, "b": 0.1}, {"a": 0.9, "b": 0.1})
    snapshot = story.enrol(4000, {"a": 0.2, "b": 0.2}, {"a": 0.1, "b": 0.9}).snapshot()
    a, b = snapshot["metrics"]["default"]["arms"]
    assert a["interval"][1] < b["interval"][0]
    assert 0.02 < b["p_best"] < 0.98
    assert snapshot["winner"] is None


def test_an_arm_whose_successes_are_only_slower_does_not_lose():
    def slow_successes(arm, success):
        return HOUR_MS - 1 if arm == "a" and success else 0

    snapshot = Story().enrol(4000, {"a": 0.2, "b": 0.2}, hours=0.9, delay_ms=slow_successes).snapshot()
    assert snapshot["metrics"]["default"]["arms"][1]["p_best"] > 0.999
    assert snapshot["winner"] is None


def test_a_failed_sample_ratio_withholds_the_verdict():
    snapshot = Story().enrol(4000, CLEAR, lost={"a": 0.3}).snapshot()
    assert (snapshot["winner"], snapshot["verdict"]["state"]) == (None, "withheld")
