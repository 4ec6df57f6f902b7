"""Could the outcomes that never came change the answer?"""

from dataclasses import replace

from betastream.definitions.model import Metric
from betastream.model.tallies import FAILURES, MISSING, SUCCESSES
from betastream.posterior.checks import ALARM, Finding, ok, too_little_data, warning
from betastream.posterior.comparing.race import Race
from betastream.posterior.evidence.counts import Ints
from betastream.posterior.evidence.strata import SETTLED, effective
from betastream.posterior.maths.beta import Floats
from betastream.posterior.maths.evalues import log10, log_excess, log_unevenness

_HEAVY_LOSS = 0.2


def missing(
    metric: Metric,
    names: list[str],
    rows: Ints,
    running: list[int],
    ahead: int | None,
    race: Race,
    sums: Floats,
    has_won: bool,
) -> Finding:
    """`rows` are the counts, and `sums` those of the settled units. `ahead` is the verdict's leader."""
    means, bounds, lost, closed = {}, {}, 0, 0
    for arm, counts in zip(running, rows[running].tolist(), strict=True):
        a, b = metric.prior_of(name := names[arm])
        a, b, gone = a + counts[SUCCESSES], b + counts[FAILURES], counts[MISSING]
        means[name], bounds[name] = a / (a + b), (a / (a + b + gone), (a + gone) / (a + b + gone))
        lost, closed = lost + gone, closed + gone + counts[SUCCESSES] + counts[FAILURES]
    leader = survives = None
    if closed and len(running) > 1:
        sign = 1 if metric.better == "higher" else -1
        leader = max(means, key=lambda arm: sign * means[arm]) if ahead is None else names[ahead]
        worst = min(sign * end for end in bounds[leader])
        survives = all(worst >= sign * end for arm, ends in bounds.items() if arm != leader for end in ends)
    uneven_loss = 0.0
    if lost:
        units, gone = effective(sums, SETTLED, (MISSING,))
        uneven_loss = log_unevenness(gone.T[running], units.T[running])[0]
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
        return Finding(too_little_data("No unit has an outcome or a closed window yet.", **evidence))
    if not lost:
        return Finding(ok("No outcome is missing.", **evidence))

    message = f"{lost:,} of {closed:,} outcomes ({lost / closed:.1%}) are missing."
    if leader is not None:
        message += f" If they all went against {leader}, it would {'keep' if survives else 'lose'} the lead."
    most = 2 * lost > closed
    if uneven_loss >= ALARM or (most and survives is False and _leads_by_silence(race, sums, running, ahead)):
        message += " Arms go missing at different rates, so the rest may not compare."
        message += ' If silence means no, set `missing = "failure"`.' * most
        return Finding(warning(message, **evidence), withholds=survives is False)
    # Between near-equal arms any loss could turn the lead, which matters only once that lead is believed.
    if survives is False and (has_won or log_excess(lost, closed, _HEAVY_LOSS) >= ALARM):
        return Finding(warning(message, **evidence))
    return Finding(ok(message, **evidence))


def _leads_by_silence(race: Race, sums: Floats, running: list[int], leader: int | None) -> bool:
    """Whether it beats an arm among the units that report, and not among all. The two lose unevenly then.

    Where few report, this shows long before the shares that are missing do.
    """
    if leader is None:
        return False
    rivals, table = [arm for arm in running if arm != leader], effective(sums, SETTLED, (SUCCESSES,))
    among_all = replace(race, table=table if race.better == "higher" else table.reversed())
    shown = race.evidence(leader, rivals, race.bar()).max(axis=0) >= race.bar()
    return bool((shown & (among_all.evidence(leader, rivals).max(axis=0) < race.bar() / 2)).any())
