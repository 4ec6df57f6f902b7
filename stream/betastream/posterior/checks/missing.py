"""Could the outcomes that never came change the answer?"""

from betastream.definitions.model import Metric
from betastream.posterior.checks import ALARM, Check, ok, too_little_data, warning
from betastream.posterior.evalues import log10, log_excess, log_unevenness
from betastream.posterior.evidence import Ints
from betastream.tallies import FAILURES, MISSING, SUCCESSES

_HEAVY_LOSS = 0.2


def log_uneven_loss(periods: Ints) -> float:
    """Evidence that arms go missing at different rates. `periods` is [settled period, arm, field]."""
    lost = periods[:, :, MISSING].T
    if not lost.any():
        return 0.0
    return log_unevenness(lost, lost + periods[:, :, SUCCESSES].T + periods[:, :, FAILURES].T)[0]


def missing(metric: Metric, arms: dict[str, list[int]], uneven_loss: float, winner: str | None) -> Check:
    """`arms` holds the counts of those that compete."""
    means, bounds = {}, {}
    for arm, counts in arms.items():
        a, b = metric.prior_of(arm)
        a, b, lost = a + counts[SUCCESSES], b + counts[FAILURES], counts[MISSING]
        means[arm] = a / (a + b)
        bounds[arm] = a / (a + b + lost), (a + lost) / (a + b + lost)
    lost = sum(counts[MISSING] for counts in arms.values())
    closed = lost + sum(counts[SUCCESSES] + counts[FAILURES] for counts in arms.values())
    leader = survives = None
    if closed and len(arms) > 1:
        sign = 1 if metric.better == "higher" else -1
        leader = winner or max(means, key=lambda arm: sign * means[arm])
        worst = min(sign * end for end in bounds[leader])
        survives = all(worst >= sign * end for arm, ends in bounds.items() if arm != leader for end in ends)
    evidence = {
        "missing": lost,
        "leader": leader,
        "leader_survives": survives,
        "log10_e": log10(uneven_loss),
        "bounds": [
            {"arm": arm, "if_all_failed": low, "if_all_succeeded": high}
            for arm, (low, high) in bounds.items()
        ],
    }
    if not closed:
        return too_little_data("No unit has an outcome or a closed window yet.", **evidence)
    if not lost:
        return ok("No outcome is missing.", **evidence)

    message = f"{lost:,} of {closed:,} outcomes ({lost / closed:.1%}) are missing."
    if leader is not None:
        message += f" If they all went against {leader}, it would {'keep' if survives else 'lose'} the lead."
    if uneven_loss >= ALARM:
        return warning(
            f"{message} Arms go missing at different rates, so the rest may not compare.", **evidence
        )
    # Between near-equal arms any loss could turn the lead, which matters only once that lead is believed.
    if survives is False and (winner is not None or log_excess(lost, closed, _HEAVY_LOSS) >= ALARM):
        return warning(message, **evidence)
    return ok(message, **evidence)
