"""The evidence that one arm beats another, at the end of each period."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import log_ndtr, ndtri

from betastream.posterior.evidence.counts import Ints
from betastream.posterior.evidence.strata import Table
from betastream.posterior.maths.beta import Floats
from betastream.posterior.maths.evalues import EFFECTS
from betastream.runtime.jit import kernel, subroutine

_EVIDENCE, _SCORE, _VARIANCE = range(3)
# A bet on over twice the true effect loses however long it runs. So a sliver goes on ever smaller ones.
TINY_EFFECTS, TINY_STAKE = 0.025 / 4.0 ** np.arange(1, 5), 0.004
_LOG_TINY_STAKE = math.log(TINY_STAKE)
_LOG_STAKE = math.log((1 - TINY_STAKE * len(TINY_EFFECTS)) / len(EFFECTS))
# Adaptive weights gather their information early, which would take the error past its bound.
_ADAPTIVE_MARGIN = 1.04


@dataclass(frozen=True)
class Race:
    """Evidence of 0 is 1 to 1. With no plan it is the logarithm of an e-value.

    With a plan it is the score in standard deviations, times the root of the plan's progress. Its bar is then
    O'Brien and Fleming's (1979) boundary, watched without pause.
    """

    table: Table
    """A hit is the outcome that is wanted."""
    period_of: Ints
    error_rate: float
    better: str
    progress: Floats | None = None
    """[period]: the share of the planned units that has settled by its end."""
    planned_units: int = 0
    adapts: bool = False

    def bar(self, claims: int = 1) -> float:
        """What evidence must reach, where any of so many claims about a pair might be made."""
        if self.progress is None:
            return math.log(2 * claims / self.error_rate)
        return -float(ndtri(self.error_rate / (4 * claims))) * (_ADAPTIVE_MARGIN if self.adapts else 1)

    def reversed(self) -> Race:
        return replace(self, table=self.table.reversed())

    def evidence(self, arm: int, others: list[int], least: float = 0) -> Floats:
        """[period, other]. Where it is plain that it never reaches `least`, it is given as -inf."""
        figures = self._figures(arm, others, least if self.progress is None else math.inf)
        if self.progress is None:
            return np.asarray(figures[_EVIDENCE])
        return np.asarray(figures[_SCORE] * np.sqrt(self.progress[:, None] / (figures[_VARIANCE] + 1e-12)))

    def scores(self, arm: int, others: list[int]) -> tuple[Floats, Floats]:
        """The arm's hits beyond its share of each pair's, and their variance if the two are equal."""
        figures = self._figures(arm, others, math.inf)
        return figures[_SCORE, -1], figures[_VARIANCE, -1]

    def log_e(self, evidence: float) -> float:
        """Under a plan: the chance that equal arms would reach the bar from here, over that at the start."""
        if self.progress is None:
            return evidence
        gap = max(self.bar() - evidence, 0) / math.sqrt(max(1 - self.progress[-1], 1e-3))
        return float(log_ndtr(-gap) - log_ndtr(-self.bar()))

    def _figures(self, arm: int, others: list[int], least: float) -> Floats:
        figures = np.zeros((3, self.period_of[-1] + 1, len(others)))
        _bet(*self.table, self.period_of, arm, np.array(others, np.int64), float(least), np.zeros(7), figures)
        return figures


@kernel
def _bet(
    units: Floats,
    hits: Floats,
    period_of: Ints,
    arm: int,
    others: Ints,
    least: float,
    bets: Floats,
    out: Floats,
) -> None:
    """In each stratum, a bet on the arm's share of the pair's hits, averaged over the sizes of effect.

    It treats each unit's arm as a coin's toss, and scales the stake to the hypergeometric variance.
    """
    for at in range(len(others)):
        other = others[at]
        for is_betting in (False, True):
            score = variance = peak = 0.0
            bets[:] = 0
            for stratum in range(len(units)):
                n = units[stratum, arm] + units[stratum, other]
                s = hits[stratum, arm] + hits[stratum, other]
                if n > 1.5 and units[stratum, arm] > 0 and units[stratum, other] > 0:
                    share, rate, scale = units[stratum, arm] / n, s / n, n / (n - 1)
                    score += hits[stratum, arm] - share * s
                    variance += scale * n * share * (1 - share) * rate * (1 - rate)
                    up, down = math.exp(EFFECTS[0] * (1 - rate)), math.exp(-EFFECTS[0] * rate)
                    for size in range(len(bets) if is_betting and 0 < s < n else 0):
                        cost = s * math.log1p(share * (up - 1)) + (n - s) * math.log1p(share * (down - 1))
                        bets[size] -= scale * cost
                        up, down = up * up, down * down
                period = period_of[stratum]
                if stratum + 1 < len(units) and period_of[stratum + 1] == period:
                    continue
                out[_SCORE, period, at], out[_VARIANCE, period, at] = score, variance
                peak = max(peak, max(score, 0.0) ** 2 / (variance + 1e-12))
                out[_EVIDENCE, period, at] = _mixed(bets, score, variance) if is_betting else -math.inf
            if peak < least:  # the evidence is at most about this much
                break


@subroutine
def _mixed(bets: Floats, score: float, variance: float) -> float:
    """The whole return. A tiny effect takes so many units that its bet is the normal one."""
    total = -math.inf
    for size in range(len(bets)):
        total = np.logaddexp(total, bets[size] + EFFECTS[size] * score + _LOG_STAKE)
    for effect in TINY_EFFECTS:
        total = np.logaddexp(total, effect * (score - effect * variance / 2) + _LOG_TINY_STAKE)
    return total
