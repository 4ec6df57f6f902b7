"""E-values: bets against an assumption whose expected return is at most 1 while it holds.

By Ville's inequality a running one ever reaches x with a chance of at most 1/x, however often it is looked
at. An average of e-values is one too, which is how one test covers effects of every size. All are logs.
"""

import math

import numpy as np
from numpy.typing import NDArray

from betastream.posterior.evidence.counts import Ints
from betastream.posterior.maths.beta import Floats
from betastream.runtime.jit import kernel

EFFECTS = 0.025 * 2.0 ** np.arange(7)
"""Log odds ratios to bet on."""
BOTH_WAYS = np.concatenate([EFFECTS, -EFFECTS])
_RISES, _FALLS = np.expm1(EFFECTS), np.expm1(-EFFECTS)
_MOST_CELLS = 4096

Numbers = NDArray[np.int64 | np.float64]


def log_mean_exp(logs: Floats | list[float]) -> float:
    return _log_mean_exp(np.asarray(logs, float).ravel())


@kernel
def _log_mean_exp(logs: Floats) -> float:
    top, total = -math.inf, 0.0
    for log in logs:
        top = max(top, log)
    for log in logs:
        total += math.exp(log - top)
    return top + math.log(total / len(logs))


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
    table = np.array([successes, units, expected], float)
    bets = np.empty((2, 2))
    row = _one_or_many(table.sum(axis=2), np.zeros(len(EFFECTS)), bets[0])
    if units.shape[1] == 1 or units.size > _MOST_CELLS:
        return log_mean_exp(bets[0]), row
    # A row may be high in one stratum, and low in another.
    _one_or_many(table.reshape(3, -1), np.zeros(len(EFFECTS)), bets[1])
    return log_mean_exp(bets), row


@kernel
def _one_or_many(table: Floats, scattered: Floats, bets: Floats) -> int:
    """The bets that one row stands out, and that about half of them lie off to one side or the other.

    `table` is [(hits, trials, expected hits), row]. Returns the row that stands out most.
    """
    one, top, top_row = -math.inf, -math.inf, 0
    for row in range(table.shape[1]):
        hits, trials = table[0, row], table[1, row]
        chance = table[2, row] / max(trials, 1e-9)
        for size in range(len(EFFECTS)):
            up = hits * EFFECTS[size] - trials * math.log1p(chance * _RISES[size])
            down = -hits * EFFECTS[size] - trials * math.log1p(chance * _FALLS[size])
            either_way = np.logaddexp(up, down) - math.log(2)
            scattered[size] += np.logaddexp(either_way, 0) - math.log(2)
            one = np.logaddexp(one, either_way)
            if max(up, down) > top:
                top, top_row = max(up, down), row
    bets[0], bets[1] = one - math.log(table.shape[1] * len(EFFECTS)), _log_mean_exp(scattered)
    return top_row


def log_excess(count: int, units: int, limit: float) -> float:
    """Evidence that the share behind `count` of `units` is above `limit`."""
    if count <= units * limit:
        return 0.0
    return log_mean_exp(log_tilt(np.array(count), np.array(units), np.array(limit), 2 * EFFECTS))


def log10(log_e: float) -> float:
    """As published: an e-value itself would overflow."""
    return round(log_e / math.log(10), 3) + 0.0
