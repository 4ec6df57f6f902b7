"""Does an arm have one rate, whenever and wherever its units were enrolled?"""

from betastream.model.tallies import FAILURES, SUCCESSES
from betastream.posterior.checks import ALARM, FEWEST, Check, ok, too_little_data, warning
from betastream.posterior.evidence.counts import Ints
from betastream.posterior.maths.evalues import BOTH_WAYS, log10, log_contrast, log_mean_exp, log_unevenness

_CUTS = 16
# Adaptive weights send traffic to arms that were lucky early, whose rates then seem to fall. Over hundreds
# of arms that adds up: in simulation, to about half of this much log evidence an arm.
_SELECTION = 1 / 40


def drift(periods: Ints) -> Check:
    """`periods` is [settled period, arm, field]. Each arm is compared only with itself."""
    successes, units = _outcomes(periods)
    if not _comparable(successes, units):
        return too_little_data(
            "Too few settled outcomes to compare periods.", periods=len(units), log10_e=None
        )
    stride = -(-len(units) // _CUTS)
    early_successes, early_units = successes.cumsum(axis=0)[:-1:stride], units.cumsum(axis=0)[:-1:stride]
    shifts = log_contrast(early_successes, early_units, successes.sum(axis=0), units.sum(axis=0), BOTH_WAYS)
    together, alone = log_mean_exp(shifts.sum(axis=1)), log_mean_exp(shifts)
    log_e = log_mean_exp([together, alone, log_unevenness(successes, units)[0]])
    log_e -= _SELECTION * int(units.any(axis=0).sum())
    evidence = {"periods": len(units), "log10_e": log10(log_e)}
    if log_e < ALARM:
        return ok(f"No change of rate shows over {len(units)} enrolment periods.", **evidence)
    return warning(
        "The rate changes with the time of enrolment. So an arm's rate depends on when it had traffic. "
        "P(best), lift, the weights and the verdict compare arms within periods, and allow for it.",
        **evidence,
    )


def groups(names: list[str], by_group: Ints, arms: list[int]) -> Check:
    successes, units = (table[:, arms] for table in _outcomes(by_group))
    if not _comparable(successes, units):
        message = "Too few outcomes to compare groups." if names else "No assignment names a `group`."
        return too_little_data(message, groups=len(names), log10_e=None, most_unusual=None)
    log_e, row = log_unevenness(successes, units)
    evidence = {"groups": len(names), "log10_e": log10(log_e), "most_unusual": names[row]}
    if log_e < ALARM:
        return ok(f"No difference of rate shows between the {len(names):,} groups.", **evidence)
    return warning(
        f"Rates differ between the {len(names):,} groups, most clearly in {names[row]}. "
        "The posteriors describe this mix of groups, and may not carry over to another.",
        **evidence,
    )


def _outcomes(table: Ints) -> tuple[Ints, Ints]:
    return table[:, :, SUCCESSES], table[:, :, SUCCESSES] + table[:, :, FAILURES]


def _comparable(successes: Ints, units: Ints) -> bool:
    if len(units) < 2:
        return False
    total, succeeded = units.sum(), successes.sum()
    return bool(min(succeeded, total - succeeded) >= FEWEST / 2 and units.any(axis=1).sum() > 1)
