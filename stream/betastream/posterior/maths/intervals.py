"""Intervals beside the credible one: a rate's that survives constant looking, and lift over the control."""

import math
from typing import Any

from scipy.special import digamma

from betastream.posterior.maths.beta import Shapes, credible_intervals
from betastream.runtime.jit import kernel, subroutine

_LOG_ODDS_AGAINST = math.log(20)  # 95%
_TUNING = 2 * _LOG_ODDS_AGAINST + math.log(1 + 2 * _LOG_ODDS_AGAINST)
_LIKELY_LIFT = 0.2
_ENOUGH_FOR_NORMAL = 10


def anytime_interval(successes: int, failures: int, tuned_for: int = 1_000) -> tuple[float, float]:
    """The beta-binomial confidence sequence of Howard et al. (2021), tightest near `tuned_for` outcomes.

    With a constant rate, 95% of sequences hold it at every look.
    """
    strength = max(tuned_for / _TUNING - 1, 0.001)
    return _lower_end(successes, failures, strength), 1 - _lower_end(failures, successes, strength)


@kernel
def _lower_end(s: int, f: int, c: float) -> float:
    """The log Bayes factor is convex in logit(rate), so secants from outside the interval close in on it."""
    if s < 2:
        return 0.0
    needed = _LOG_ODDS_AGAINST + math.lgamma(c + s + f) - math.lgamma(c)
    deviation = math.sqrt(1 / (s - 1) + 1 / (f + 1))
    reach = deviation * math.sqrt(2 * _LOG_ODDS_AGAINST + math.log1p((s + f) / c))
    centre = math.log((s - 1) / (f + 1))
    while _log_evidence(s, f, c, centre - reach) < needed:
        reach *= 1.5
    far, near = centre - reach, centre - 0.9 * reach
    far_excess = _log_evidence(s, f, c, far) - needed
    for _ in range(30):
        near_excess = _log_evidence(s, f, c, near) - needed
        if abs(near - far) < 1e-6 * deviation or near_excess >= far_excess > 0 or near_excess == far_excess:
            break
        step = near_excess * (near - far) / (far_excess - near_excess)
        far, far_excess, near = near, near_excess, min(near + step, centre)
    return 1 / (1 + math.exp(-near))


@subroutine
def _log_evidence(s: int, f: int, c: float, logit: float) -> float:
    """The terms of the log Bayes factor against a rate that depend on that rate."""
    p, q = 1 / (1 + math.exp(-logit)), 1 / (1 + math.exp(logit))
    of_successes = math.lgamma(c * p + s) - math.lgamma(c * p) - s * math.log(p)
    return of_successes + math.lgamma(c * q + f) - math.lgamma(c * q) - f * math.log(q)


def lifts(shapes: Shapes, intervals: list[list[float]], pairs: list[tuple[int, int]]) -> list[dict[str, Any]]:
    """For each pair of places, the first's rate over the second's, and less it, with 95% credible intervals.

    They combine the two arms' own intervals, which keeps their skew (MOVER: Zou and Donner 2008).
    """
    means = [a / (a + b) for a, b in shapes]
    plain = [(low, mean, high) for mean, (low, high) in zip(means, intervals, strict=True)]
    logs = [
        (math.log(low), float(digamma(a) - digamma(a + b)), math.log(high)) if low > 1e-100 else None
        for (a, b), (low, high) in zip(shapes, intervals, strict=True)
    ]

    def lift(arm: int, control: int) -> dict[str, Any]:
        own, base = logs[arm], logs[control]
        return {
            "relative": means[arm] / means[control] - 1,
            "interval": [math.expm1(min(end, 700)) for end in _difference(own, base)]
            if own and base
            else None,
            "absolute": means[arm] - means[control],
            "absolute_interval": [
                min(max(end, -1.0), 1.0) for end in _difference(plain[arm], plain[control])
            ],
        }

    return [lift(*pair) for pair in pairs]


def paired_lifts(pairs: list[list[list[float]]], priors: list[Shapes]) -> list[dict[str, Any]]:
    """From the counts of each arm and of its control, and their two priors."""
    shapes = tuple(
        (a + s, b + f)
        for pair, both in zip(pairs, priors, strict=True)
        for (s, f), (a, b) in zip(pair, both, strict=True)
    )
    return lifts(shapes, credible_intervals(shapes), [(at, at + 1) for at in range(0, len(shapes), 2)])


def anytime_ratio(own: list[float], base: list[float], error_rate: float = 0.05) -> list[float] | None:
    """A confidence sequence for the lift, from successes and failures. None if it is unbounded.

    It is the normal mixture on the ratio's logarithm (Robbins 1970), or with few of either outcome the widest
    ratio of the two rates' own sequences.
    """
    if min(*own, *base) < _ENOUGH_FOR_NORMAL:
        (low, high), (base_low, base_high) = (
            anytime_interval(round(s), round(f), 50) for s, f in (own, base)
        )
        return [low / base_high - 1, high / base_low - 1] if base_low > 1e-9 else None
    variance = sum(f / (s * (s + f)) for s, f in (own, base))
    centre = math.log(own[0] / sum(own) / (base[0] / sum(base)))
    ratio = _LIKELY_LIFT**2 / variance
    reach = math.sqrt(variance * (1 + 1 / ratio) * math.log((1 + ratio) / error_rate**2))
    return [math.expm1(centre - reach), math.expm1(centre + reach)]


def _difference(first: tuple[float, float, float], second: tuple[float, float, float]) -> tuple[float, float]:
    (low, centre, high), (other_low, other_centre, other_high) = first, second
    gap = centre - other_centre
    return (
        gap - math.hypot(centre - low, other_high - other_centre),
        gap + math.hypot(high - centre, other_centre - other_low),
    )
