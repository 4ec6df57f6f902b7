"""The live posterior of delayed conversions: a hazard for each age bin, learnt from units of every age.

A unit informs a bin only once it is old enough to have left it, so neither quick nor slow arms are
favoured, and no shape of delay is assumed. The rate 1 - Π(1 - hazard) is matched to a Beta by its first
two moments. Once every unit has settled, that is the settled Beta.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from betastream.definitions.model import Metric
from betastream.model.spans import START
from betastream.model.tallies import AGE_BINS, FAILURES, PENDING, PENDING_SUCCESSES, SUCCESSES
from betastream.posterior.comparing.comparison import with_priors
from betastream.posterior.comparing.fit import levelled
from betastream.posterior.evidence.counts import Detail
from betastream.posterior.evidence.strata import DECIDED, EVERYONE, Strata, Table, effective
from betastream.posterior.maths.best import compare_among
from betastream.posterior.maths.beta import Floats, Shapes, credible_intervals

# An arm observed over less than this part of the oldest arm's bins was added late.
_ESTABLISHED = 0.8
_PRIOR_LEFT = 1 - np.arange(1, AGE_BINS + 1) / AGE_BINS
# An arm's pace of converting is drawn towards that of all the arms, as if by this many conversions.
_COMMON_PACE = 5


@dataclass(frozen=True)
class Live:
    metric: Metric
    arms: list[str]
    horizon: int
    """The bins that every established arm has observed."""
    bins: list[int]
    """How many of those each arm has."""
    shapes: Shapes
    """Each arm's own Beta, of "converted by the end of its bins"."""
    counts: list[list[float]]
    """Each arm's conversions and others by the horizon, to compare by."""

    def compared(self, running: list[int]) -> Shapes:
        return with_priors(self.metric, self.arms, self.counts, running)

    def describe(self, running: list[int]) -> dict[str, Any]:
        compared = self.compared(running)
        chances = compare_among(compared, running, self.metric.better).p_best
        columns = zip(
            self.arms, self.bins, self.shapes, credible_intervals(self.shapes), chances, compared, strict=True
        )
        return {
            "age_ms": self.metric.window_ms * self.horizon // AGE_BINS,
            "whole_window": self.horizon == AGE_BINS,
            "arms": [
                {
                    "arm": name,
                    "age_ms": self.metric.window_ms * observed // AGE_BINS,
                    "alpha": a,
                    "beta": b,
                    "mean": a / (a + b),
                    "interval": interval,
                    "p_best": chance,
                    "compared": {"alpha": alpha, "beta": beta},
                }
                for name, observed, (a, b), interval, chance, (alpha, beta) in columns
            ],
        }


def live_posterior(
    metric: Metric,
    arms: list[str],
    real: list[int],
    detail: Detail,
    sums: Floats,
    strata: Strata,
    as_of_ms: int,
) -> Live | None:
    """None until some unit of an arm in `real` is a bin old."""
    if not detail.at_risk[real].any():
        return None
    priors = np.array([metric.prior_of(arm) for arm in arms], float)
    a, b = priors.T[:, :, None]
    converted = a / AGE_BINS + detail.converted
    survived = b + a * _PRIOR_LEFT + (detail.at_risk - detail.converted)
    log_survival = -np.log1p(converted / survived).cumsum(axis=1)
    spread = np.expm1(np.log1p(converted / (survived * (converted + survived + 1))).cumsum(axis=1))
    rate, survival = -np.expm1(log_survival), np.exp(log_survival)
    strength = rate / (survival * spread) - 1
    by_age = np.maximum(np.stack([rate * strength, survival * strength], axis=2), 1e-9)
    # Where every old unit has converted, the later bins are empty though the whole window is known.
    settled = detail.periods[:, :, SUCCESSES : FAILURES + 1].any(axis=(0, 2))
    bins = np.where(settled, AGE_BINS, (detail.at_risk > 0).sum(axis=1))
    horizon = int(bins[real][bins[real] >= _ESTABLISHED * bins[real].max()].min())
    bins = np.minimum(bins, horizon)
    shapes = np.where(bins[:, None] > 0, by_age[np.arange(len(arms)), bins - 1], priors)
    counts = np.maximum(shapes - priors, 0)
    if not strata.shares_are_steady or (bins[real] % horizon).any():
        table = _matured(metric, sums, strata, _paces(detail, real, bins, horizon), as_of_ms)
        counts[real] = levelled(table)[real]
        # How many conversions are still to come is itself uncertain, which the hazards allow for.
        certain = np.where(bins == horizon, (shapes - priors).sum(axis=1).clip(0), np.inf)
        counts *= np.minimum(certain / np.maximum(counts.sum(axis=1), 1e-9), 1)[:, None]
    return Live(metric, arms, horizon, bins.tolist(), tuple(map(tuple, shapes.tolist())), counts.tolist())


def _paces(detail: Detail, real: list[int], bins: np.ndarray, horizon: int) -> Floats:
    """[arm, age from 0 to AGE_BINS]: the share of its conversions by the horizon that have come by then."""

    def by_age(converted: np.ndarray, at_risk: np.ndarray) -> Floats:
        rates = np.zeros((len(converted), AGE_BINS + 1))
        rates[:, 1:] = 1 - (1 - converted / np.maximum(at_risk, 1)).cumprod(axis=1)
        rates[:, horizon:] = rates[:, horizon, None]
        return rates

    (common,) = by_age(detail.converted[real].sum(axis=0)[None], detail.at_risk[real].sum(axis=0)[None])
    common = common / common[-1] if common[-1] else np.minimum(np.arange(AGE_BINS + 1) / horizon, 1)
    own = by_age(detail.converted, detail.at_risk)
    own *= (common[bins] / np.maximum(own[np.arange(len(own)), bins], 1e-12))[:, None]
    own = np.where(np.arange(AGE_BINS + 1) <= bins[:, None], own, common)
    seen = detail.converted[:, :horizon].sum(axis=1, keepdims=True)
    return np.asarray((seen * own + _COMMON_PACE * common) / (seen + _COMMON_PACE))


def _matured(metric: Metric, sums: Floats, strata: Strata, paces: Floats, as_of_ms: int) -> Table:
    """A pending unit counts as the part of one that its arm would have converted by its period's ages."""
    edges_ms = np.stack([strata.ends_ms, strata.periods[:, START] * 1000])
    youngest, oldest = ((as_of_ms - edges_ms) * (AGE_BINS / metric.window_ms)).clip(0, AGE_BINS)
    ages = youngest + (oldest - youngest) * ((np.arange(8) + 0.5) / 8)[:, None]
    below = np.minimum(ages.astype(int), AGE_BINS - 1)
    maturity = (paces[:, below] + (ages - below) * np.diff(paces)[:, below]).mean(axis=1).T[strata.period_of]
    everyone = effective(sums, EVERYONE, (SUCCESSES, PENDING_SUCCESSES))
    waiting = effective(sums, EVERYONE, (PENDING,)).hits
    units = np.maximum(everyone.units - waiting * (1 - maturity), 1e-3 * everyone.units)
    # Units that were archived while pending stay so, and tell nothing.
    is_past = (youngest >= AGE_BINS)[strata.period_of, None]
    settled = effective(sums, DECIDED, (SUCCESSES,))
    return Table(np.where(is_past, settled.units, units), np.where(is_past, settled.hits, everyone.hits))
