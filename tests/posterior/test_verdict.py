import math

import numpy as np
from pytest import approx

from betastream.posterior.verdict import judge
from tests.posterior.stories import HOUR_MS, Story

CLEAR = {"a": 0.1, "b": 0.2}


def test_the_evidence_is_the_stratified_e_process():
    wins, units = np.array([[30, 20], [12, 50]]), np.array([[200, 200], [50, 350]])
    products = [
        math.prod(
            math.exp(effect * s) / (1 + n / (n + m) * math.expm1(effect)) ** (s + t)
            for (s, t), (n, m) in zip(wins, units, strict=True)
        )
        for effect in (0.025, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6)
    ]
    verdict = judge(["a", "b"], wins, units)
    assert (verdict["leader"], verdict["log10_e"]) == ("a", approx(math.log10(np.mean(products)), abs=1e-3))
    assert verdict["log10_e_needed"] == approx(math.log10(2 / 0.05), abs=1e-3)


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


def test_a_rise_that_all_share_fools_the_posterior_but_not_the_verdict():
    story = Story().enrol(4000, {"a": 0.1, "b": 0.1}, {"a": 0.9, "b": 0.1})
    snapshot = story.enrol(4000, {"a": 0.2, "b": 0.2}, {"a": 0.1, "b": 0.9}).snapshot()
    assert snapshot["metrics"]["default"]["arms"][1]["p_best"] > 0.999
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
