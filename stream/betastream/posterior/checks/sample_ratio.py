"""Did each arm get the share of units that it was meant to?"""

import numpy as np
from scipy.special import chdtri, gammaln, xlogy

from betastream.model.tallies import ASSIGNED
from betastream.posterior.checks import ALARM, FEWEST, Check, ok, too_little_data, warning
from betastream.posterior.evidence.counts import Detail, Ints
from betastream.posterior.maths.beta import Floats
from betastream.posterior.maths.evalues import log10, log_mean_exp

_STAKES = 2.0 ** np.arange(-8, 5)
_CONCENTRATIONS = 10.0 ** np.arange(1, 6)
_NEVER = 1e-9  # stands for a weight of 0
_ROUNDING = 0.021  # how far equal probabilities, as logged, may sum from 1: six arms at 0.17


def sample_ratio(
    arms: list[str], detail: Detail, real: list[int], fixed: dict[int, float] | None, assumed: bool = False
) -> Check:
    """Of the `real` arms against the logged probabilities, or else `fixed`, which may be `assumed`."""
    is_real = np.zeros(len(arms), bool)
    is_real[real] = True
    assigned = detail.periods[:, :, ASSIGNED] * is_real
    logged = (detail.probability_means > 0) & is_real[detail.probability_arms]
    logged_units = int(detail.probability_units[logged].sum())
    if logged_units and (fixed is None or 2 * logged_units >= assigned.sum()):
        rows = (
            detail.probability_arms[logged],
            detail.probability_units[logged],
            detail.probability_means[logged],
        )
        return _report(arms, "logged", logged_units, *_against_logged(*rows, assigned.sum(axis=0)))
    if not fixed:
        message = 'There is no split to check against: log `probability`, or set `policy = "fixed"`.'
        return too_little_data(message, basis=None, units=0, log10_e=None, arm=None)

    assigned, shares = assigned[:, list(fixed)], np.maximum(list(fixed.values()), _NEVER)
    counts = assigned.sum(axis=0)
    log_e, odd_one = _against_logged(np.arange(len(counts)), counts, shares, counts)
    check = _report([arms[arm] for arm in fixed], "fixed", int(counts.sum()), log_e, odd_one)
    if log_e >= ALARM and len(assigned) and _changed_to(shares, assigned):
        message = "The split fits the fixed weights now. It was different earlier, as after an edit of them."
        return ok(message, **check["evidence"] | {"arm": None})
    if log_e >= ALARM and assumed:
        check["message"] += " If the split is meant to be uneven, set `weights`."
    return check


def log_bayes_factor(counts: Ints, shares: Floats, prior: Floats) -> Floats:
    """Of a Dirichlet(`prior`) split against `shares` (Lindon and Malek 2020). `prior` is [..., arm]."""
    strength = prior.sum(axis=-1)
    fit = (gammaln(prior + counts) - gammaln(prior)).sum(axis=-1)
    return np.asarray(
        fit + gammaln(strength) - gammaln(strength + counts.sum()) - xlogy(counts, shares).sum()
    )


def _report(arms: list[str], basis: str, units: int, log_e: float, odd_one: int) -> Check:
    against = "the logged probabilities" if basis == "logged" else "the fixed weights"
    arm = arms[odd_one] if log_e >= ALARM else None
    evidence = {"basis": basis, "units": units, "log10_e": log10(log_e), "arm": arm}
    if arm is not None:
        message = f"The split of {units:,} units does not fit {against}, and {arm} is furthest off."
        return warning(f"{message} Look for lost assignments or a fault in the randomisation.", **evidence)
    if units < FEWEST:
        return too_little_data("Too few units to check the split.", **evidence)
    return ok(f"The split of {units:,} units fits {against}.", **evidence)


def _against_logged(row_arms: Ints, units: Ints, chances: Floats, assigned: Ints) -> tuple[float, int]:
    """The evidence of a wrong split, and the arm furthest off.

    A unit that logged p pays 1 + stake / p if it fell to an arm that was backed. Whatever p was, that is
    worth 1 + stake on average, and less while the arm is not on offer: so new weights and new arms are no
    alarm. Back each arm to catch one that gains units, and all the others to catch one that loses them.
    """
    present, row_arms = np.unique(row_arms, return_inverse=True)
    counts = np.bincount(row_arms, units).astype(np.int64)
    # An arm that logs nothing still took its share of the draws.
    unlogged = assigned.sum() - assigned[present].sum()
    draws = max(counts.sum() + unlogged, 1)
    steady = len(units) == len(present) and not unlogged and _whole(chances)
    if steady:
        shares = chances = (chances / chances.sum())[row_arms.argsort()]
        units, row_arms = counts, np.arange(len(present))
    else:
        shares = counts / np.maximum(np.bincount(row_arms, units / chances), _NEVER)

    payouts = np.zeros((len(present), len(_STAKES)))
    np.add.at(payouts, row_arms, units[:, None] * np.log1p((shares[row_arms] / chances)[:, None] * _STAKES))
    stakes = np.maximum(shares, _NEVER)[:, None] * _STAKES
    gains = payouts - draws * np.log1p(stakes)
    losses = payouts.sum(axis=0) - payouts - draws * np.log1p(stakes.sum(axis=0) - stakes)
    by_arm = np.concatenate([gains, losses], axis=1)
    bets = [log_mean_exp(by_arm)]
    if steady:  # then a fault spread over many arms can be seen too
        bets.append(log_mean_exp(log_bayes_factor(counts, shares, _CONCENTRATIONS[:, None] * shares)))
    return log_mean_exp(bets), int(present[by_arm.max(axis=1).argmax()])


def _whole(chances: Floats) -> bool:
    """Whether arms that each logged one probability were all on offer throughout."""
    rounded = np.ptp(chances) < 1e-6
    return bool(abs(chances.sum() - 1) < (min(_ROUNDING, chances[0] / 2) if rounded else 1e-5))


def _changed_to(shares: Floats, assigned: Ints) -> bool:
    """Whether the periods from some point on fit `shares`, and the split plainly changed at that point."""

    def best_fit(counts: Ints) -> Floats:
        return np.asarray(
            xlogy(counts, counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1)).sum(axis=-1)
        )

    before = assigned.cumsum(axis=0)[:-1]
    since = assigned.sum(axis=0) - before
    fit, freedom = xlogy(since, shares).sum(axis=1), len(shares) - 1
    fits = np.logical_and.accumulate((2 * (best_fit(since) - fit) < chdtri(freedom, 1e-4))[::-1])[::-1]
    # Every point is tried at every look, and one chance fit would let a faulty verdict through.
    changed = 2 * (best_fit(before) + fit - best_fit(assigned.sum(axis=0))) > chdtri(freedom, 1e-8)
    return bool((fits & changed).any())
