"""The Beta distribution of one arm's success rate."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import betainc, betaincc, betaincinv, expit

Floats = NDArray[np.float64]
Shapes = tuple[tuple[float, float], ...]
"""Each arm's alpha and beta."""


@dataclass(frozen=True)
class Beta:
    """What is known of a rate: `Beta(1, 1).update(successes=1, failures=10)` is `Beta(2, 11)`.

    Raises ValueError unless both shapes are positive and finite.
    """

    alpha: float = 1
    beta: float = 1

    def __post_init__(self) -> None:
        for name, shape in (("alpha", self.alpha), ("beta", self.beta)):
            if isinstance(shape, bool) or not isinstance(shape, Real) or not 0 < float(shape) < math.inf:
                raise ValueError(f"{name} must be a positive, finite number, got {shape!r}")

    def update(self, successes: float = 0, failures: float = 0) -> Self:
        if successes < 0 or failures < 0:
            raise ValueError(f"counts cannot be negative, got {successes} successes and {failures} failures")
        return type(self)(self.alpha + successes, self.beta + failures)

    @property
    def mean(self) -> float:
        return self.alpha / (self.alpha + self.beta)

    @property
    def variance(self) -> float:
        total = self.alpha + self.beta
        return self.mean * (self.beta / total) / (total + 1)

    def density(self, rate: float) -> float:
        """0 outside [0, 1], and infinite at an end whose shape is below 1."""
        a, b = float(self.alpha), float(self.beta)
        if _clamped(rate) != rate:
            return 0.0
        if rate in (0, 1):
            near, far = (a, b) if rate == 0 else (b, a)
            return far if near == 1 else 0.0 if near > 1 else math.inf
        # Loader's (2000) saddle-point form. The textbook one loses a digit for each digit of the shapes.
        total = a + b
        excess = total * rate - a if rate < 0.5 else b - total * (1 - rate)
        log_density = (
            _log_likelihood_drop(a, total * rate, excess)
            + _log_likelihood_drop(b, total * (1 - rate), -excess)
            + (math.log(a) + math.log(b) - math.log(math.tau * total)) / 2
            + (_stirling_error(total) - _stirling_error(a) - _stirling_error(b))
            - (math.log(rate) + math.log1p(-rate))
        )
        return math.exp(log_density) if log_density < 709 else math.inf

    def cdf(self, rate: float) -> float:
        """The chance that the true rate is at most `rate`."""
        return float(betainc(self.alpha, self.beta, _clamped(rate)))

    def quantile(self, probability: float) -> float:
        if not 0 <= probability <= 1:
            raise ValueError(f"a probability lies from 0 to 1, got {probability!r}")
        return float(quantiles(((self.alpha, self.beta),), [probability])[0, 0])

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """The equal-tailed credible interval."""
        if not 0 <= level <= 1:
            raise ValueError(f"a level lies from 0 to 1, got {level!r}")
        return self.quantile((1 - level) / 2), self.quantile((1 + level) / 2)

    def sample(self, size: int | tuple[int, ...], seed: int | np.random.Generator | None = None) -> Floats:
        """Random draws of the rate. The same seed gives the same draws."""
        return np.random.default_rng(seed).beta(self.alpha, self.beta, size)

    def probability_between(self, low: float, high: float) -> float:
        """Bayes's question: the chance that the true rate lies between `low` and `high`."""
        if low > high:
            raise ValueError(f"low ({low!r}) is above high ({high!r})")
        if _clamped(low) <= self.mean:
            return self.cdf(high) - self.cdf(low)
        above = betaincc(self.alpha, self.beta, [_clamped(low), _clamped(high)])  # exact in the far tail
        return float(above[0] - above[1])


def quantiles(shapes: Shapes, probabilities: ArrayLike) -> Floats:
    """[arm, probability]."""
    table = np.array(shapes, float).reshape(-1, 2)
    alpha, beta = table[:, :1], table[:, 1:]
    rates: Floats = betaincinv(alpha, beta, probabilities)
    # SciPy's inverse is far out for some large shapes, such as (1000, 1e9), though its CDF is right.
    if table.max(initial=0) > 1e4:
        wrong = ~(np.abs(betainc(alpha, beta, rates) - probabilities) < 1e-7) & (alpha > 1) & (beta > 1)
        if wrong.any():
            rates[wrong] = _bisect(*(x[wrong] for x in np.broadcast_arrays(alpha, beta, probabilities)))
    return rates


def credible_intervals(shapes: Shapes) -> list[list[float]]:
    """Equal-tailed, 95%."""
    intervals: list[list[float]] = quantiles(shapes, (0.025, 0.975)).tolist()
    return intervals


def _bisect(alpha: Floats, beta: Floats, probability: Floats) -> Floats:
    logit = np.zeros_like(alpha)
    for step in 64 / 2.0 ** np.arange(56):
        logit += np.where(betainc(alpha, beta, expit(logit)) < probability, step, -step)
    return np.asarray(expit(logit))


def _clamped(rate: float) -> float:
    if math.isnan(rate):
        raise ValueError("a rate cannot be NaN")
    return min(max(rate, 0.0), 1.0)


def _log_likelihood_drop(count: float, expected: float, excess: float) -> float:
    """count * log(expected / count) - excess, where excess = expected - count."""
    if abs(excess) < count / 2:
        return count * math.log1p(excess / count) - excess
    return count * (math.log(expected) - math.log(count)) - excess if expected else -math.inf


def _stirling_error(x: float) -> float:
    if x < 50:
        return math.lgamma(x) - (x - 0.5) * math.log(x) + x - math.log(math.tau) / 2
    return (1 / 12 - (1 / 360 - 1 / (1260 * x * x)) / (x * x)) / x
