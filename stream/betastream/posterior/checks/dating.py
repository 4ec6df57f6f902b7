"""Are outcomes being lost for being dated too early or too late?"""

from dataclasses import replace

import numpy as np

from betastream.definitions.model import Metric
from betastream.model.tallies import AGE_BINS, CLOSED, EARLY, HEARD, LATE, NAMED_HEARD, SUCCESSES
from betastream.model.tallies import NAMED_EARLY as EARLY_BY_NAME
from betastream.posterior.checks import ALARM, FEWEST, Finding, ok, too_little_data, warning
from betastream.posterior.comparing.race import Race
from betastream.posterior.evidence.counts import Detail
from betastream.posterior.evidence.strata import DECIDED, EVERYONE, NAMED_EARLY, Table, effective
from betastream.posterior.maths.beta import Floats
from betastream.posterior.maths.evalues import log10, log_excess, log_unevenness

_TOLERATED, _ALL_BUT_A_FEW = 0.05, 0.9
_YOUNG_WINDOWS, _TAIL_BINS, _GAINING_DEVIATIONS = 4, AGE_BINS // 2, 1.5
_WINDOW = "Set a `window` as long as the wait that matters."
_CLOCKS = "Check the senders' clocks and time zones."


def early(totals: list[int], sums: Floats) -> Finding:
    """A purchase before enrolment is normal. One that names the experiment cannot be."""
    count, named = totals[EARLY_BY_NAME], totals[EARLY_BY_NAME] + totals[NAMED_HEARD]
    only_early, with_any = totals[EARLY], totals[EARLY] + totals[HEARD]
    evidence = {"count": only_early, "units": with_any, "limit": _TOLERATED}
    if count:
        found = (
            f"{count:,} units have an outcome that names the experiment and is dated before their enrolment."
        )
        units, hits = effective(sums, EVERYONE, (NAMED_EARLY,))
        if log_excess(count, named, 0.5) >= ALARM:
            return Finding(warning(f"{found} That is most of them. {_CLOCKS}", **evidence), withholds=True)
        if log_unevenness(hits.T, units.T)[0] >= ALARM:
            return Finding(warning(f"{found} The arms differ in that. {_CLOCKS}", **evidence), withholds=True)
        if log_excess(count, named, _TOLERATED) >= ALARM:
            return Finding(warning(f"{found} {_CLOCKS}", **evidence))
    message = (
        f"{only_early:,} of {with_any:,} units with outcomes have only ones dated before their enrolment."
    )
    if totals[CLOSED] and with_any >= FEWEST and only_early >= _ALL_BUT_A_FEW * with_any:
        return Finding(warning(f"{message} They count as silent. {_CLOCKS}", **evidence))
    return Finding((ok if with_any >= FEWEST else too_little_data)(message, **evidence))


def late(
    metric: Metric,
    totals: list[int],
    arms: list[str],
    rivals: list[int],
    leader: int | None,
    race: Race,
    sums: Floats,
    has_won: bool,
) -> Finding:
    """Whether the leader is only the quicker arm. Under `exclude`, late outcomes count already."""
    count = totals[LATE]
    evidence: dict[str, object] = {"count": count, "leader": None, "overtaken_by": None, "log10_e": None}
    if metric.missing == "exclude" or not count or leader is None or not rivals:
        state = ok if totals[CLOSED] else too_little_data
        return Finding(state(f"{count:,} outcomes are dated after their window.", **evidence))

    def race_on(table: Table) -> Race:
        return replace(race, table=table if metric.better == "higher" else table.reversed(), progress=None)

    slower = race_on(effective(sums, DECIDED, (LATE,))).reversed().evidence(leader, rivals)[-1]
    table = effective(sums, DECIDED, (SUCCESSES, LATE))
    # Recent units' late successes are yet to come, so the older half of the units is asked too.
    sizes = table.units.sum(axis=1)
    is_older = (sizes.cumsum() - sizes < sizes.sum() / 2)[:, None]
    behind, older_behind = (
        race_on(each).scores(leader, rivals)[0] < 0 for each in (table, Table(*(x * is_older for x in table)))
    )
    # Between near-equal arms a few late successes turn the lead, which matters only once it is believed.
    overtakes = (behind | older_behind) & (slower >= ALARM) | behind & has_won
    rival = int(np.where(overtakes, slower, -np.inf).argmax() if overtakes.any() else slower.argmax())
    evidence |= {"leader": arms[leader], "log10_e": log10(float(slower[rival]))}
    message = f"{count:,} successes came after their window, and count as failures."
    if not overtakes.any():
        return Finding(ok(message, **evidence))
    evidence["overtaken_by"] = name = arms[rivals[rival]]
    message += f" With them, {name} is ahead of {arms[leader]}. {_WINDOW}"
    return Finding(warning(message, **evidence), withholds="window" not in metric.stated)


def still_converting(
    metric: Metric, arms: list[str], rivals: list[int], leader: int, detail: Detail, as_of_ms: int
) -> Finding | None:
    """Whether a rival gains so fast as the default window ends that late successes will turn the lead.

    It stands in for `late` while the oldest units are too young to have had them.
    """
    if "window" in metric.stated or as_of_ms - detail.period_starts_ms[0] > _YOUNG_WINDOWS * metric.window_ms:
        return None
    sign = 1 if metric.better == "higher" else -1
    hazards = detail.converted / np.maximum(detail.at_risk, 1)
    rates, tails = sign * (1 - (1 - hazards).prod(axis=1)), sign * hazards[:, -_TAIL_BINS:].sum(axis=1)
    variances = (hazards / np.maximum(detail.at_risk, 1))[:, -_TAIL_BINS:].sum(axis=1)
    for rival in rivals:
        gain = tails[rival] - tails[leader]
        is_gaining = gain > _GAINING_DEVIATIONS * np.sqrt(variances[rival] + variances[leader])
        if is_gaining and gain * _YOUNG_WINDOWS * AGE_BINS / _TAIL_BINS > rates[leader] - rates[rival]:
            message = f"As the window ends, {arms[rival]} is about to overtake {arms[leader]}. {_WINDOW}"
            evidence = {
                "count": int(detail.periods[:, :, LATE].sum()),
                "leader": arms[leader],
                "overtaken_by": arms[rival],
            }
            return Finding(warning(message, **evidence, log10_e=None), withholds=True)
    return None
