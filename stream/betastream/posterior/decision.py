"""What to do about the primary metric: the checks, the verdict and the weights, in that order."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from betastream.definitions.model import Experiment, Metric
from betastream.posterior.allocation import Chances, Split, new_arms, served_arms
from betastream.posterior.assessment import Assessment
from betastream.posterior.best import compare
from betastream.posterior.beta import Shapes
from betastream.posterior.checks import Check, records, warns
from betastream.posterior.checks.missing import missing
from betastream.posterior.evidence import Counts
from betastream.posterior.verdict import no_verdict
from betastream.tallies import ASSIGNED, CONFLICTS, CROSSOVERS, EARLY, FAILURES, SUCCESSES, WITHDRAWALS


@dataclass(frozen=True)
class Decision:
    checks: dict[str, Check]
    verdict: dict[str, Any]
    weights: list[float]
    basis: str
    message: str
    """Why the weights are what they are."""

    @property
    def winner(self) -> str | None:
        return _winner(self.verdict)


def settled_shapes(metric: Metric, arms: list[str], rows: list[list[int]]) -> Shapes:
    priors = map(metric.prior_of, arms)
    return tuple((a + row[SUCCESSES], b + row[FAILURES]) for (a, b), row in zip(priors, rows, strict=True))


def decide(
    experiment: Experiment,
    counts: Counts,
    primary: str | None,
    assessment: Assessment | None,
    held_weights: dict[str, float] | None,
) -> Decision:
    enrolment = counts.enrolment.sum(axis=0).tolist()
    checks = dict(assessment.checks) if assessment else {}
    checks["conflicts"] = records.conflicts(enrolment[CONFLICTS], enrolment[ASSIGNED])
    split = Split.of(experiment, counts.arms)
    if primary is None:
        return _undriven(split, checks, "There are several metrics and none is `primary`")

    metric, rows = experiment.metric(primary), counts.metrics[primary].tolist()
    totals, units = counts.metrics[primary].sum(axis=0).tolist(), enrolment[ASSIGNED] - enrolment[WITHDRAWALS]
    served = served_arms(experiment, counts.arms)
    verdict = _verdict(assessment)
    checks["early"] = records.early(totals[EARLY], units)
    if metric.missing == "exclude":
        competing = {counts.arms[arm]: rows[arm] for arm in served}
        uneven_loss = assessment.log_uneven_loss if assessment else 0.0
        checks["missing"] = missing(metric, competing, uneven_loss, _winner(verdict))
        checks["crossovers"] = records.crossovers(totals[CROSSOVERS], units)
        checks["failures_seen"] = records.failures_seen(totals[SUCCESSES], totals[FAILURES])
        if not totals[FAILURES]:
            why = "No failure has been seen yet"
            if totals[SUCCESSES]:
                why += ' (if only conversions are sent, set `missing = "failure"`)'
            return _undriven(split, checks, why)

    settings = experiment.allocation
    if not served:
        return _undriven(split, checks, "There are no arms yet")
    if settings.policy == "fixed":
        return Decision(checks, verdict, split.fixed(), "fixed", "The policy fixes the weights.")
    if held_weights and warns(checks.get("outcomes_stopped")):
        message = "Outcomes have stopped, so the weights are held until they return."
        return Decision(checks, verdict, split.held(held_weights), "held", message)
    if settings.burn_in and counts.enrolment[served, ASSIGNED].min() < settings.burn_in:
        message = f"Weights stay equal until every arm has {settings.burn_in:,} units."
        return Decision(checks, verdict, split.equal(), "equal", message)
    return Decision(checks, verdict, *_adapt(split, metric, rows, assessment))


def _winner(verdict: dict[str, Any]) -> str | None:
    return verdict["leader"] if verdict["state"] == "winner" else None


def _verdict(assessment: Assessment | None) -> dict[str, Any]:
    if assessment is None or assessment.verdict is None:
        return no_verdict("undecided", "The enrolment periods have not been assessed yet.")
    if warns(assessment.checks["sample_ratio"]):
        return no_verdict("withheld", "The sample-ratio check failed, so the arms' units may not be alike.")
    return assessment.verdict


def _undriven(split: Split, checks: dict[str, Check], why: str) -> Decision:
    verdict = no_verdict("withheld", f"{why}, so there is no verdict.")
    if split.settings.policy == "fixed":
        return Decision(checks, verdict, split.fixed(), "fixed", "The policy fixes the weights.")
    return Decision(checks, verdict, split.equal(), "equal", f"{why}, so the weights stay equal.")


def _adapt(
    split: Split, metric: Metric, rows: list[list[int]], assessment: Assessment | None
) -> tuple[list[float], str, str]:
    shapes = settled_shapes(metric, split.arms, rows)

    def settled_chances(arms: list[int]) -> Sequence[float]:
        return compare(tuple(shapes[arm] for arm in arms), metric.better).p_best

    chances: Chances
    if assessment and (live := assessment.live):
        basis, chances = "live", live.p_best
        new = new_arms(split.free, live.units, live.conversions) | live.late(split.free)
    else:
        basis, chances = "settled", settled_chances
        successes = [row[SUCCESSES] for row in rows]
        new = new_arms(split.free, [row[SUCCESSES] + row[FAILURES] for row in rows], successes)
    message = f"Weights follow each arm's chance of being best, by the {basis} posterior."
    if new:
        message += " An arm with little data beside the others gets at most an equal share."
    return split.adaptive(chances, new), basis, message
