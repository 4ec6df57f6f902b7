"""The live posterior of delayed conversions: a hazard for each age bin, learnt from units of every age.

A unit informs a bin only once it is old enough to have left it, so neither quick nor slow arms are
favoured, and no shape of delay is assumed. The rate 1 - Π(1 - hazard) is matched to a Beta by its first
two moments. Once every unit has settled, that is the settled Beta.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from betastream.definitions.model import Metric
from betastream.posterior.best import compare
from betastream.posterior.beta import Floats, Shapes, credible_intervals
from betastream.posterior.evidence import Detail
from betastream.tallies import AGE_BINS, FAILURES, SUCCESSES

# An arm observed over less than this part of the oldest arm's bins was added late.
_ESTABLISHED = 0.8
_PRIOR_LEFT = 1 - np.arange(1, AGE_BINS + 1) / AGE_BINS


@dataclass(frozen=True)
class Live:
    metric: Metric
    shapes: Floats
    """[arm, bin, 2]: the Beta of "converted by the end of the bin"."""
    bins: list[int]
    """How many each arm has observed."""
    units: list[int]
    """Those that inform each arm's posterior."""
    conversions: list[int]

    def p_best(self, arms: list[int]) -> list[float]:
        """Among `arms`, always over bins that both sides have observed.

        An arm added late is compared with all over its few bins, or has an equal chance before its first.
        The established arms share what is left by their longer record, so a newcomer does not blind them.
        """
        horizon = self._horizon(arms)
        established = [arm for arm in arms if self.bins[arm] >= horizon]
        young = [arm for arm in arms if 0 < self.bins[arm] < horizon]
        seen = established + young
        chances = dict.fromkeys(arms, 0.0)
        if young:
            chances |= self._compare(seen, min(self.bins[arm] for arm in young))
        left = max(1 - sum(chances[arm] for arm in young), 0.0)
        chances |= {arm: left * chance for arm, chance in self._compare(established, horizon).items()}
        share = len(seen) / len(arms)
        return [chances[arm] * share if self.bins[arm] else 1 / len(arms) for arm in arms]

    def late(self, arms: list[int]) -> set[int]:
        """Those of `arms` that are not yet observed over the bins that the others are."""
        horizon = self._horizon(arms)
        return {arm for arm in arms if self.bins[arm] < horizon}

    def describe(self, names: list[str]) -> dict[str, Any]:
        arms = list(range(len(names)))
        horizon = self._horizon(arms)
        bins = [min(observed, horizon) for observed in self.bins]
        shapes = tuple(
            self._shape(arm, bins[arm]) if bins[arm] else self.metric.prior_of(names[arm]) for arm in arms
        )
        columns = zip(names, bins, shapes, credible_intervals(shapes), self.p_best(arms), strict=True)
        return {
            "age_ms": self.metric.window_ms * horizon // AGE_BINS,
            "whole_window": horizon == AGE_BINS,
            "arms": [
                {
                    "arm": name,
                    "age_ms": self.metric.window_ms * observed // AGE_BINS,
                    "alpha": a,
                    "beta": b,
                    "mean": a / (a + b),
                    "interval": interval,
                    "p_best": chance,
                }
                for name, observed, (a, b), interval, chance in columns
            ],
        }

    def _horizon(self, arms: list[int]) -> int:
        oldest = max(self.bins[arm] for arm in arms)
        return max(min(self.bins[arm] for arm in arms if self.bins[arm] >= _ESTABLISHED * oldest), 1)

    def _shape(self, arm: int, bins: int) -> tuple[float, float]:
        a, b = self.shapes[arm, bins - 1].tolist()
        return a, b

    def _compare(self, arms: list[int], bins: int) -> dict[int, float]:
        shapes: Shapes = tuple(self._shape(arm, bins) for arm in arms)
        return dict(zip(arms, compare(shapes, self.metric.better).p_best, strict=True))


def live_posterior(metric: Metric, arms: list[str], detail: Detail) -> Live | None:
    """None until some unit is a bin old."""
    if not detail.at_risk.any():
        return None
    a, b = np.array([metric.prior_of(arm) for arm in arms], float).T[:, :, None]
    converted = a / AGE_BINS + detail.converted
    survived = b + a * _PRIOR_LEFT + (detail.at_risk - detail.converted)
    log_survival = -np.log1p(converted / survived).cumsum(axis=1)
    spread = np.expm1(np.log1p(converted / (survived * (converted + survived + 1))).cumsum(axis=1))
    rate, survival = -np.expm1(log_survival), np.exp(log_survival)
    strength = rate / (survival * spread) - 1
    shapes = np.maximum(np.stack([rate * strength, survival * strength], axis=2), 1e-9)
    # Where every old unit has converted, the later bins are empty though the whole window is known.
    settled = detail.periods[:, :, [SUCCESSES, FAILURES]].any(axis=(0, 2))
    bins = np.where(settled, AGE_BINS, (detail.at_risk > 0).sum(axis=1))
    return Live(
        metric, shapes, bins.tolist(), detail.at_risk[:, 0].tolist(), detail.converted.sum(axis=1).tolist()
    )
