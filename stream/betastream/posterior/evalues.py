"""E-values: bets against an assumption whose expected return is at most 1 while it holds.

By Ville's inequality a running one ever reaches x with a chance of at most 1/x, however often it is looked
at. An average of e-values is one too, which is how one test covers effects of every size. All are logs.
"""

import math

import numpy as np
from numpy.typing import NDArray

from betastream.posterior.beta import Floats
from betastream.posterior.evidence import Ints

EFFECTS = 0.025 * 2.0 ** np.arange(7)
"""Log odds ratios to bet on."""
BOTH_WAYS = np.concatenate([EFFECTS, -EFFECTS])
_MOST_CELLS = 4096

Numbers = NDArray[np.int64 | np.float64]


def log_mean_exp(logs: Floats | list[float], axis: int | None = None) -> Floats:
    logs = np.asarray(logs)
    top = logs.max(axis=axis, keepdims=True)
    return np.asarray(np.log(np.exp(logs - top).sum(axis=axis) * (top.size / logs.size)) + top.squeeze(axis))


def log_tilt(hits: Numbers, trials: Numbers, chance: Floats, effects: Floats) -> Floats:
    """The bet that the log odds of a hit exceed those of `chance` by each effect, on a new last axis."""
    return np.asarray(
        hits[..., None] * effects - trials[..., None] * np.log1p(chance[..., None] * np.expm1(effects))
    )


def log_contrast(
    successes: Ints, units: Ints, all_successes: Ints, all_units: Ints, effects: Floats
) -> Floats:
    """The bet that a part's odds of success exceed the rest's, given the total: no common rate is assumed.

    The part's share of the successes is hypergeometric, which a binomial bounds (Hoeffding 1963). The bound
    is tight only for a rare outcome, so where failures are rarer the bet is on the rest's share of those.
    """
    share = units / np.maximum(all_units, 1)
    all_failures = all_units - all_successes
    rare = all_successes <= all_failures
    return log_tilt(
        np.where(rare, successes, all_failures - (units - successes)),
        np.minimum(all_successes, all_failures),
        np.where(rare, share, 1 - share),
        effects,
    )


def log_unevenness(successes: Numbers, units: Numbers) -> tuple[float, int]:
    """Evidence that rows of a [row, stratum] table differ in rate within strata, and the most unusual row.

    The strata's rates are fitted to the same data, which errs on the side of no alarm.
    """
    expected = units * (successes.sum(axis=0) / np.maximum(units.sum(axis=0), 1e-9))
    row_units = units.sum(axis=1)
    rows = log_tilt(
        successes.sum(axis=1), row_units, expected.sum(axis=1) / np.maximum(row_units, 1e-9), BOTH_WAYS
    )
    bets = _one_or_many(rows)
    if units.shape[1] > 1 and units.size <= _MOST_CELLS:  # a row may be high in one stratum, low in another
        cells = log_tilt(successes, units, expected / np.maximum(units, 1e-9), BOTH_WAYS)
        bets += _one_or_many(cells.reshape(-1, len(BOTH_WAYS)))
    return float(log_mean_exp(bets)), int(rows.max(axis=1).argmax())


def _one_or_many(tilts: Floats) -> list[float]:
    """The bets that one row stands out, and that about half of them lie off to one side or the other."""
    either_way = np.logaddexp(tilts[:, : len(EFFECTS)], tilts[:, len(EFFECTS) :]) - math.log(2)
    scattered = (np.logaddexp(either_way, 0) - math.log(2)).sum(axis=0)
    return [float(log_mean_exp(either_way)), float(log_mean_exp(scattered))]


def log_excess(count: int, units: int, limit: float) -> float:
    """Evidence that the share behind `count` of `units` is above `limit`."""
    if count <= units * limit:
        return 0.0
    return float(log_mean_exp(log_tilt(np.array(count), np.array(units), np.array(limit), 2 * EFFECTS)))


def log10(log_e: float) -> float:
    """As published: an e-value itself would overflow."""
    return round(log_e / math.log(10), 3) + 0.0
