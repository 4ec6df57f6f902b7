"""Lays out an experiment's snapshot. docs/snapshot.md describes each field."""

from collections.abc import Generator
from typing import Any

from betastream.definitions.model import Experiment
from betastream.model.instants import iso
from betastream.model.tallies import (
    ASSIGNED,
    CONFLICTS,
    CROSSOVERS,
    EARLY,
    FAILURES,
    LATE,
    MISSING,
    PENDING,
    PENDING_SUCCESSES,
    SUCCESSES,
    WITHDRAWALS,
)
from betastream.posterior.assessment import Assessment
from betastream.posterior.comparing.comparison import with_priors
from betastream.posterior.deciding.weights import decide
from betastream.posterior.evidence.counts import Counts
from betastream.posterior.maths.best import compare_among
from betastream.posterior.maths.beta import Shapes, credible_intervals
from betastream.posterior.maths.intervals import anytime_interval, anytime_ratio, lifts, paired_lifts

# As much work as reading this many cells.
_CELLS_AN_ARM = 500


def describe(
    experiment: Experiment, counts: Counts, assessment: Assessment, held_weights: dict[str, float] | None
) -> Generator[int, None, dict[str, Any]]:
    """In steps, as `assess`, with which it shares parts. `held_weights` are the last published."""
    metrics, settled = {}, None
    for name in counts.metrics:
        metrics[name], compared = _metric(experiment, name, counts, assessment)
        settled = compared if name == assessment.primary else settled
        yield _CELLS_AN_ARM * len(counts.arms)
    decision = decide(experiment, counts, assessment, settled, held_weights)
    verdict = assessment.verdict.describe(counts.arms, assessment.race, decision.weights)
    arms = zip(counts.arms, counts.enrolment.tolist(), decision.weights, assessment.statuses, strict=True)
    return {
        "arms": [
            {
                "arm": arm,
                "assigned": row[ASSIGNED],
                "conflicts": row[CONFLICTS],
                "withdrawn": row[WITHDRAWALS],
                "weight": weight,
                "status": status,
            }
            for arm, row, weight, status in arms
        ],
        "metrics": metrics,
        "primary": assessment.primary,
        "control": experiment.control if experiment.control in counts.arms else None,
        "allocation": {
            "policy": assessment.policy,
            "basis": decision.basis,
            "message": decision.message,
            "declared": bool(experiment.arms),
            "undeclared": [counts.arms[arm] for arm in assessment.having("retired")],
            "serve": decision.serve,
            "traffic": experiment.allocation.traffic,
            "control": experiment.control,
        },
        "start": None if experiment.start_ms is None else iso(experiment.start_ms),
        "end": None if experiment.end_ms is None else iso(experiment.end_ms),
        "ignored": [
            {"from": iso(each.from_ms), "to": iso(each.to_ms), "kind": each.kind, "metric": each.metric}
            for each in experiment.ignored
        ],
        "winner": verdict["leader"] if verdict["state"] == "winner" else None,
        "verdict": verdict,
        "checks": assessment.checks,
        **assessment.fields,
        "trimmed": [],
    }


def _metric(
    experiment: Experiment, name: str, counts: Counts, assessment: Assessment
) -> tuple[dict[str, Any], tuple[list[list[float]], Shapes]]:
    """And the counts and Betas that its arms are compared by."""
    metric, rows = experiment.metric(name), counts.metrics[name].tolist()
    comparison, running = assessment.comparisons[name], assessment.running
    outcomes = plain = [row[SUCCESSES : FAILURES + 1] for row in rows]
    shapes = with_priors(metric, counts.arms, plain, [])
    intervals = credible_intervals(shapes)
    if comparison.counts is not None:
        outcomes = comparison.counts.tolist()
        for arm in assessment.having("stray"):
            outcomes[arm] = plain[arm]
    compared = (
        ((1, 1),) * len(rows) if comparison.is_void else with_priors(metric, counts.arms, outcomes, running)
    )
    p_best, expected_loss = compare_among(compared, running, metric.better)
    lift: dict[int, dict[str, Any]] = {}
    if experiment.control in counts.arms and not comparison.is_void:
        control = counts.arms.index(experiment.control)
        pairs = (
            [[own, plain[control]] for own in plain]
            if comparison.pairs is None
            else comparison.pairs.tolist()
        )
        real = assessment.having("competing", "beaten", "harmful", "retired")
        known = [arm for arm in real if arm != control and all(map(any, pairs[arm]))]
        if comparison.pairs is None:
            found = lifts(shapes, intervals, [(arm, control) for arm in known])
        else:
            priors: list[Shapes] = [
                (metric.prior_of(counts.arms[arm]), metric.prior_of(experiment.control)) for arm in known
            ]
            found = paired_lifts([pairs[arm] for arm in known], priors)
        lift = {
            arm: each | {"anytime_interval": anytime_ratio(*pairs[arm])}
            for arm, each in zip(known, found, strict=True)
        }
    arms = []
    for arm, (row, (alpha, beta)) in enumerate(zip(rows, shapes, strict=True)):
        successes, failures = row[SUCCESSES], row[FAILURES]
        arms.append(
            {
                "arm": counts.arms[arm],
                "alpha": _plain(alpha),
                "beta": _plain(beta),
                "units": successes + failures + row[PENDING] + row[MISSING],
                "successes": successes,
                "failures": failures,
                "pending": row[PENDING],
                "pending_successes": row[PENDING_SUCCESSES],
                "missing": row[MISSING],
                "late": row[LATE],
                "early": row[EARLY],
                "crossovers": row[CROSSOVERS],
                "mean": alpha / (alpha + beta),
                "interval": intervals[arm],
                "compared": {"alpha": _plain(compared[arm][0]), "beta": _plain(compared[arm][1])},
                "p_best": p_best[arm],
                "expected_loss": expected_loss[arm],
                "proportion": successes / (successes + failures) if successes + failures else None,
                "anytime_interval": list(anytime_interval(successes, failures)),
                "lift": lift.get(arm),
            }
        )
    rules = {"missing": metric.missing, "window_ms": metric.window_ms, "better": metric.better}
    described = rules | {"guardrail": metric.guardrail, "message": comparison.message, "arms": arms}
    return described, (outcomes, compared)


def _plain(shape: float) -> float:
    """13 for 13.0, whichever way the prior was written."""
    return int(shape) if shape % 1 == 0 else shape
