"""What is read off each run, and what it must come to over many."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import binom

from betastream.posterior.checks import warns
from betastream.simulation.run import ENDINGS
from betastream.simulation.summary import lifts_covered
from load.statistics.scene import rows


@dataclass(frozen=True)
class Figure:
    label: str
    read: Callable
    """From a scene and one run's looks. None where the run has nothing to say."""
    low: float | None = None
    high: float | None = None
    median: bool = False
    """Otherwise `read` gives yes or no, and the figure is the share of yes."""

    def must(self, low=None, high=None):
        return replace(self, low=low, high=high)

    def show(self, value):
        return "none" if math.isnan(value) else f"{value:.2f}" if self.median else f"{value:.1%}"

    @property
    def target(self):
        low, high = (x if x is None or self.median else f"{x:.0%}" for x in (self.low, self.high))
        if low is None:
            return "" if high is None else f"at most {high}"
        return f"at least {low}" if high is None else f"{low} to {high}"

    def judge(self, values, chance=0.025):
        """The figure, and "ok", "near" or "MISS". A miss is so far off that luck has under this `chance`."""
        if not (runs := len(values)):
            return math.nan, "MISS"
        low, high = self.low or 0, 1 if self.high is None else self.high
        if self.median:
            value = np.quantile(values, 0.5, method="higher")
            by_luck = binom.sf(sum(each > high for each in values) - 1, runs, 0.5)
        else:
            value = sum(values) / runs
            by_luck = min(binom.cdf(sum(values), runs, low), binom.sf(sum(values) - 1, runs, high))
        return value, "ok" if low <= value <= high else "near" if by_luck >= chance else "MISS"


def _ever(label, happens, high=0.05):
    return Figure(label, lambda scene, looks: any(happens(scene, x.snapshot) for x in looks), high=high)


def _finally(label, holds, **target):
    return Figure(label, lambda scene, looks: bool(holds(scene, looks[-1].snapshot)), **target)


def _arm(arms, name):
    return next(arm for arm in arms if arm["arm"] == name)


def _shortfall(scene, arm):
    return scene.shortfalls()[scene.experiment.arms.index(arm)]


def _falsely_named(scene, snapshot):
    """Among the arms that have appeared so far."""
    winner, gaps = snapshot["winner"], {arm["arm"]: _shortfall(scene, arm["arm"]) for arm in snapshot["arms"]}
    return winner is not None and gaps.pop(winner) >= min(gaps.values())


def _wrongly_marked(scene, snapshot):
    best = [arm for arm in snapshot["arms"] if not _shortfall(scene, arm["arm"])]
    promoted = snapshot["verdict"].get("beats_control") and not scene.shortfalls()[0]
    return bool(promoted) or any(arm["status"] in ("beaten", "harmful") for arm in best)


def _contradicts(scene, snapshot):
    if (winner := snapshot["winner"]) is None:
        return False
    lifts = {row["arm"]: row["lift"]["relative"] if row["lift"] else 0 for row in rows(snapshot)}
    heaviest = max(arm["weight"] for arm in snapshot["arms"])
    return _arm(snapshot["arms"], winner)["weight"] < heaviest or lifts[winner] < max(lifts.values())


def _covered(scene, look, kind):
    return lifts_covered(scene, look, kind).get(scene.experiment.arms[-1])


def _covered_at_verdict(scene, looks):
    return next((_covered(scene, x, "anytime_interval") for x in looks if x.snapshot["winner"]), None)


def _taken_back(scene, looks):
    winners = [look.snapshot["winner"] for look in looks]
    first = next(filter(None, winners), None)
    return first and set(winners[winners.index(first) :]) != {first}


def _control_left_out(kind):
    def left_out(scene, snapshot):
        low, high = rows(snapshot)[0][kind]
        return not low <= scene.counted_rates()[0] <= high

    return left_out


def alarm(*checks, high=0.05):
    label = " or ".join(f"`{check}`" for check in checks)
    return _ever(f"{label} ever warns", lambda _, s: any(warns(s["checks"].get(c)) for c in checks), high)


def median_size(single_look, high):
    def size(scene, looks):
        return next((x.units / single_look(scene) for x in looks if x.state in ENDINGS), math.inf)

    return Figure("median size, over a single look's", size, high=high, median=True)


def ends(state, low=None, high=None):
    return _finally(f"ends {state}", lambda _, s: s["verdict"]["state"] == state, low=low, high=high)


FALSE_WINNER = _ever("false winner", _falsely_named)
WRONG_STATUS = _ever("false `beaten`, `harmful` or `beats_control`", _wrongly_marked)
CONTRADICTION = _ever("verdict, weights and lift disagree", _contradicts, high=0)
FALSE_ALARM = _ever(
    "a check other than `drift` ever warns",
    lambda _, s: any(warns(check) for name, check in s["checks"].items() if name != "drift"),
)
SURE = _ever("a P(best) ever passes 0.95", lambda _, s: any(r["p_best"] > 0.95 for r in rows(s)), None)
RATE_MISSED = _ever("a rate's `interval` ever misses", _control_left_out("interval"), None)
RATE_MISSED_ANYTIME = _ever("a rate's `anytime_interval` ever misses", _control_left_out("anytime_interval"))
WITHHELD = ends("withheld", high=0.05)
POWER = _finally("the best arm wins", lambda scene, s: s["winner"] == scene.best())
HELD = _finally("ends with the weights held", lambda _, s: s["allocation"]["basis"] == "held", high=0.05)
ADAPTED = _finally(
    "ends with the best arm heaviest",
    lambda scene, s: max(s["arms"], key=lambda arm: arm["weight"])["arm"] == scene.best(),
    low=0.95,
)
# By P(best), as among ten arms the floors leave no arm 80% of the traffic.
MISLED = _finally(
    "ends with P(best) over 0.8 on a worse arm",
    lambda scene, s: any(row["p_best"] > 0.8 and _shortfall(scene, row["arm"]) for row in rows(s)),
    high=0.02,
)
DROPPED = Figure(
    "an arm was dropped by then",
    lambda scene, looks: any(
        arm["status"] == "beaten" and not arm["weight"]
        for look in looks
        if look.elapsed_ms <= scene.opens * scene.duration_ms
        for arm in look.snapshot["arms"]
    ),
)
COVERS = Figure("lift interval covers", lambda s, looks: _covered(s, looks[-1], "interval"), 0.93, 0.97)
COVERS_AT_VERDICT = Figure("anytime lift covers at the verdict", _covered_at_verdict, low=0.95)
TAKEN_BACK = Figure("verdict taken back", _taken_back, high=0.05)
NAMED_CONTROL = _ever("the worse arm is ever named", lambda _, s: s["winner"] == s["control"])
