"""Were the events recorded as the experiment assumes?"""

from betastream.model.links import MOST_LINKS
from betastream.posterior.checks import ALARM, FEWEST, Check, ok, too_little_data, warning
from betastream.posterior.maths.evalues import log_excess


def conflicts(count: int, units: int) -> Check:
    advice = "Each counts in its first arm, which blurs the difference. Keep a returning unit in its arm."
    return _share(count, units, 0.01, "were assigned to more than one arm", advice)


def crossovers(count: int, units: int) -> Check:
    advice = 'Counts by the arm received are not randomised; those of `count_by = "assigned"` are diluted.'
    return _share(count, units, 0.05, "received another arm than they were assigned", advice)


def shared_ids(units: int) -> Check:
    return warning(
        f"{units:,} units have, or are linked to, an id with more than {MOST_LINKS} links. Such an id "
        "passes no outcome along them. Look for an id that many people share, such as a till's or a default.",
        units=units,
        limit=MOST_LINKS,
    )


def failures_seen(successes: int, failures: int) -> Check:
    evidence = {"successes": successes, "failures": failures}
    if failures:
        return ok("Failures are being reported.", **evidence)
    if successes < FEWEST:
        return too_little_data("No failure has been seen yet.", **evidence)
    message = f"All {successes:,} outcomes are successes."
    return warning(f'{message} If only conversions are sent, set `missing = "failure"`.', **evidence)


def _share(count: int, units: int, limit: float, what: str, advice: str) -> Check:
    evidence = {"count": count, "units": units, "limit": limit}
    message = f"{count:,} of {units:,} units {what}."
    if log_excess(count, units, limit) >= ALARM:
        return warning(f"{message} {advice}", **evidence)
    return (ok if units >= FEWEST else too_little_data)(message, **evidence)
