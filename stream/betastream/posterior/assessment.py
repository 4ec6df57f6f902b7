"""The slow part of a snapshot: whatever needs more than the totals. Arms, comparisons, verdict, checks."""

from collections.abc import Generator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec
import numpy as np

from betastream.definitions.model import Experiment
from betastream.model import spans
from betastream.model.tallies import (
    AGE_BINS,
    ASSIGNED,
    CONFLICTS,
    CROSSOVERS,
    FAILURES,
    LOGGED,
    PENDING,
    PERIOD,
    SHARED_IDS,
    SILENT,
    SUCCESSES,
    UNITS,
    WITHDRAWALS,
    Rows,
    name_id,
)
from betastream.posterior import breakdowns
from betastream.posterior.checks import Check, Finding, arms, dating, rates, records, timing, warns
from betastream.posterior.checks.missing import missing
from betastream.posterior.checks.sample_ratio import sample_ratio
from betastream.posterior.comparing.comparison import Comparison, Results
from betastream.posterior.comparing.hazard import Live, live_posterior
from betastream.posterior.comparing.race import Race
from betastream.posterior.deciding.allocation import Split
from betastream.posterior.deciding.claims import Claims, basis_of
from betastream.posterior.deciding.guardrails import guard
from betastream.posterior.deciding.serving import shipped
from betastream.posterior.deciding.verdict import Verdict, reach_verdict
from betastream.posterior.evidence.counts import Counts, Detail
from betastream.posterior.evidence.gather import Facets, by_facet, enrolments, gather_detail
from betastream.posterior.evidence.pages import NO_ROWS
from betastream.posterior.evidence.strata import Strata
from betastream.posterior.evidence.strays import find_strays, plain_strays

_WHY_WITHHELD = {
    "sample_ratio": "The sample-ratio check failed, and the arms' units may not be alike",
    "early": "Outcomes are dated before their assignments",
    "missing": "The arms lose outcomes at different rates, and those could turn the lead",
    "late": "Late successes would turn the lead (set a longer `window`)",
}


@dataclass
class Assessment:
    arms: list[str]
    primary: str | None
    policy: str
    statuses: list[str]
    comparisons: dict[str, Comparison] = field(default_factory=dict)
    checks: dict[str, Check] = field(default_factory=dict)
    verdict: Verdict = field(default_factory=lambda: Verdict("undecided", "", Claims()))
    withheld: str | None = None
    """Why, as the start of a sentence."""
    race: Race | None = None
    live: Live | None = None
    fields: dict[str, Any] = field(default_factory=lambda: dict.fromkeys(("live", "periods", "groups")))
    """Ready for the snapshot."""
    expires_ms: int | None = None
    """When the clock alone will have outdated it."""
    to_remember: Claims = field(default_factory=Claims)

    def having(self, *statuses: str) -> list[int]:
        return [arm for arm, status in enumerate(self.statuses) if status in statuses]

    @property
    def running(self) -> list[int]:
        """The arms that are compared, and may get traffic."""
        return self.having("competing", "beaten")


def put_off(experiment: Experiment, counts: Counts) -> Assessment:
    """Stands in until the first, and compares nothing."""
    primary, why = experiment.primary_among(list(counts.metrics)), "The arms have not been compared yet"
    comparisons = dict.fromkeys(counts.metrics, Comparison(message=f"{why}.", is_void=True))
    statuses = _statuses(experiment, counts, set() if experiment.arms else plain_strays(counts))
    verdict = Verdict("undecided", f"{why}.", Claims())
    return Assessment(
        counts.arms, primary, experiment.allocation.policy, statuses, comparisons, {}, verdict, why
    )


def _statuses(experiment: Experiment, counts: Counts, strays: set[int]) -> list[str]:
    declared = set(experiment.arms or counts.arms)
    return [
        "stray" if arm in strays else "competing" if name in declared else "retired"
        for arm, name in enumerate(counts.arms)
    ]


def assess(
    experiment: Experiment,
    counts: Counts,
    pages: Mapping[int, Rows],
    names: Mapping[int, str],
    as_of_ms: int | None,
    old: Claims,
) -> Generator[int, None, Assessment]:
    """In steps, each of which gives roughly the number of cells that it read."""
    silent = by_facet(pages.get(SILENT, NO_ROWS), counts.arms)
    yield (size := sum(map(len, silent)))
    assessor = _Assessor(experiment, counts, silent, as_of_ms)
    yield size
    found = assessor.found
    guardrails: dict[str, Results] = {}
    lead = found.primary or next(iter(counts.metrics))
    for name in counts.metrics:
        own = by_facet(pages.get(name_id(name), NO_ROWS), counts.arms)
        results = Results(experiment.metric(name), counts.metrics[name][assessor.real], own, assessor.strata)
        found.comparisons[name] = results.compare(assessor.control)
        if results.metric.guardrail:
            guardrails[name] = results
        if name == lead:
            leading = results
            yield size
            detail = gather_detail(
                results.metric, len(counts.arms), silent, own, assessor.enrolled, names, as_of_ms
            )
        yield results.sums.size // 4 + sum(map(len, own))
    claims = assessor.guard(guardrails, old)
    if found.primary is None:
        found.withheld = "There are several metrics and none is `primary`"
        found.checks["sample_ratio"] = assessor.sample_ratio(detail, claims)
    else:
        claims = assessor.decide(leading, detail, claims)
        yield detail.by_group.size // 2
        assessor.break_down(leading, detail)
    if found.withheld:
        claims = msgspec.structs.replace(claims, winner=None, field=[], beats_control=[], equivalent=False)
        found.verdict = Verdict("withheld", f"{found.withheld}, so there is no verdict.", claims)
    assessor.mark_beaten(found.verdict.claims)
    served = shipped(experiment, found.primary, old, found.verdict.claims)
    found.to_remember = new = msgspec.structs.replace(found.verdict.claims, served=served)
    found.verdict = replace(found.verdict, claims=new)
    if any(assessor.may_be_loading(name, old) for name in (lead, *guardrails)):
        found.to_remember = old.common_to(new)
    if found.live:
        found.fields["live"] = found.live.describe(found.running)
    return found


class _Assessor:
    def __init__(self, experiment: Experiment, counts: Counts, silent: Facets, as_of_ms: int | None) -> None:
        self._experiment, self._counts, self._as_of_ms = experiment, counts, as_of_ms
        self._ids = list(map(name_id, counts.arms))
        self.enrolled = spans.distinct(enrolments(silent[PERIOD]))
        strays = set() if experiment.arms else find_strays(counts, silent[PERIOD])
        statuses = _statuses(experiment, counts, strays)
        self.real = [arm for arm in range(len(statuses)) if arm not in strays]
        self.control = counts.arms.index(experiment.control) if experiment.control in counts.arms else None
        is_real = [status != "stray" for status in statuses]
        self.strata = Strata(silent[PERIOD], self.enrolled, is_real, experiment.planned_units)
        totals = counts.enrolment[self.real].sum(axis=0).tolist()
        self._units = totals[ASSIGNED] - totals[WITHDRAWALS]
        allocation = experiment.allocation
        policy = "fixed" if allocation.fixed_unless_logged and not totals[LOGGED] else allocation.policy
        self.found = found = Assessment(
            counts.arms, experiment.primary_among(list(counts.metrics)), policy, statuses
        )
        found.checks["conflicts"] = records.conflicts(totals[CONFLICTS], totals[ASSIGNED])
        if near_shared := int(silent[SHARED_IDS][:, UNITS].sum()):
            found.checks["links"] = records.shared_ids(near_shared)
        stray_units = int(counts.enrolment[:, ASSIGNED].sum()) - totals[ASSIGNED]
        found.checks["strays"] = arms.strays(
            [counts.arms[arm] for arm in sorted(strays)], stray_units, totals[ASSIGNED] > 0
        )
        if experiment.control is not None and self.control is None:
            found.checks["control"] = arms.control(experiment.control, counts.arms)

    def guard(self, guardrails: dict[str, Results], claims: Claims) -> Claims:
        found, harmful = self.found, list[tuple[int, str, int]]()
        if guardrails:
            harmful, found.checks["guardrails"] = guard(
                self._experiment, found.arms, found.running, guardrails, self.strata, claims
            )
            ids = {arm for arm, _, _ in harmful}
            for arm in found.running:
                found.statuses[arm] = "harmful" if self._ids[arm] in ids else "competing"
        return msgspec.structs.replace(claims, harmful=harmful)

    def may_be_loading(self, metric: str, old: Claims) -> bool:
        """Whether an arm has only past units, whose silence may just be conversions that are on their way.

        A claim is then found afresh at each look, as in a file, so that half a backfill leaves no mark.
        """
        rows, out = self._counts.metrics[metric].tolist(), {arm for arm, *_ in (*old.beaten, *old.harmful)}
        arms = [
            arm for arm in self.found.having("competing", "beaten", "harmful") if self._ids[arm] not in out
        ]
        is_past = any(rows[arm][FAILURES] and not rows[arm][PENDING] for arm in arms)
        return is_past and self._experiment.metric(metric).missing == "failure"

    def mark_beaten(self, claims: Claims) -> None:
        running = {self._ids[arm]: arm for arm in self.found.running}
        for arm, victor in claims.beaten:
            if arm in running and victor in running:
                self.found.statuses[running[arm]] = "beaten"

    def sample_ratio(self, detail: Detail, claims: Claims) -> Check:
        """An arm that lost its weight may or may not have lost its traffic. It is judged until then."""
        found, experiment = self.found, self._experiment
        if found.policy != "fixed":
            return sample_ratio(found.arms, detail, self.real, None)
        served = found.having("competing", "harmful")
        weights = Split.of(experiment, found.arms, served).fixed()
        dropped = {arm for arm, _ in claims.beaten} if experiment.allocation.drop_beaten else set()
        kept = [arm for arm in served if self._ids[arm] not in dropped]

        def check(detail: Detail, among: list[int]) -> Check:
            total = sum(weights[arm] for arm in among) or 1
            fixed = {arm: weights[arm] / total for arm in among}
            return sample_ratio(
                found.arms, detail, self.real, fixed, experiment.allocation.fixed_unless_logged
            )

        now = check(detail, [arm for arm in kept if found.statuses[arm] != "harmful"])
        if claims.harmful and not warns(now):
            is_before = detail.period_starts_ms + detail.period_ms <= min(ms for _, _, ms in claims.harmful)
            if warns(before := check(replace(detail, periods=detail.periods[is_before]), kept)):
                return before
        return now

    def decide(self, results: Results, detail: Detail, claims: Claims) -> Claims:
        """Returns the claims that stand if the verdict is withheld."""
        found, experiment, metric = self.found, self._experiment, results.metric
        assert found.primary is not None
        rows, running = self._counts.metrics[found.primary], found.running
        totals = rows[self.real].sum(axis=0).tolist()
        basis = basis_of(experiment, found.primary, metric, experiment.planned_units)
        if claims.basis != basis:
            claims = Claims(basis, harmful=claims.harmful)
        settled = results.settled()
        found.race = race = results.race(
            experiment, settled, experiment.planned_units, found.policy != "fixed"
        )
        found.verdict = verdict = reach_verdict(experiment, found.arms, self._ids, running, race, claims)

        leader, has_won = verdict.leader, verdict.state == "winner"
        rivals = [arm for arm in running if arm != leader]
        ratio = self.sample_ratio(detail, verdict.claims if claims.beaten else claims)
        findings = {
            "sample_ratio": Finding(ratio, withholds=warns(ratio)),
            "early": dating.early(totals, results.sums),
            "late": dating.late(metric, totals, found.arms, rivals, leader, race, settled, has_won),
        }
        if metric.missing == "failure" and has_won and leader is not None and self._as_of_ms is not None:
            gaining = dating.still_converting(metric, found.arms, rivals, leader, detail, self._as_of_ms)
            findings["late"] = gaining or findings["late"]
        if metric.missing == "exclude":
            findings["missing"] = missing(metric, found.arms, rows, running, leader, race, settled, has_won)
            found.checks["crossovers"] = records.crossovers(totals[CROSSOVERS], self._units)
        found.checks |= {name: finding.check for name, finding in findings.items()} | results.checks
        found.withheld = next(
            (_WHY_WITHHELD[name] for name, each in findings.items() if each.withholds), None
        )
        if metric.missing == "exclude" and not totals[FAILURES]:
            advice = ' (if only conversions are sent, set `missing = "failure"`)'
            found.withheld = "No failure has been seen yet" + advice * bool(totals[SUCCESSES])
        return claims

    def break_down(self, results: Results, detail: Detail) -> None:
        found, metric, as_of_ms = self.found, results.metric, self._as_of_ms
        assert found.primary is not None
        periods = detail.periods[:, found.running]
        if metric.missing == "exclude" and not metric.wait:
            periods = periods[~periods[:, :, PENDING].any(axis=1)]
        found.checks["drift"] = rates.drift(periods[periods[:, :, : FAILURES + 1].any(axis=(1, 2))])
        found.checks["groups"] = rates.groups(detail.groups, detail.by_group, self.real)
        found.checks["outcomes_stopped"], found.expires_ms = timing.outcomes_stopped(metric, detail, as_of_ms)
        found.fields["periods"] = breakdowns.by_period(found.arms, detail)
        base = None if found.comparisons[found.primary].is_void else self.control
        found.fields["groups"] = breakdowns.by_group(
            found.arms, detail, results, base, found.comparisons[found.primary]
        )
        if metric.missing == "failure" and as_of_ms is not None:
            found.live = live_posterior(
                metric, found.arms, self.real, detail, results.sums, self.strata, as_of_ms
            )
            if np.any(detail.period_starts_ms[-1:] + detail.period_ms + metric.window_ms > as_of_ms):
                next_bin_ms = (
                    as_of_ms + (metric.window_ms - as_of_ms * AGE_BINS % metric.window_ms) // AGE_BINS
                )
                found.expires_ms = min(found.expires_ms or next_bin_ms, next_bin_ms)
