"""Lays out an experiment's snapshot. docs/snapshot.md describes each field."""

from typing import Any

import orjson

from betastream.definitions.model import Experiment
from betastream.posterior.assessment import Assessment, assess
from betastream.posterior.best import compare
from betastream.posterior.beta import credible_intervals
from betastream.posterior.decision import decide, settled_shapes
from betastream.posterior.evidence import Counts
from betastream.posterior.intervals import anytime_interval, lifts
from betastream.tallies import (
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

__all__ = ["Assessment", "assess", "describe"]

BUDGET_BYTES = 900_000
"""Under Kafka's default limit on a record. Detail is left out to stay within it; counts never are."""
_ESTIMATES = ("proportion", "anytime_interval", "lift")


def describe(
    experiment: Experiment,
    counts: Counts,
    assessment: Assessment | None,
    held_weights: dict[str, float] | None,
) -> dict[str, Any]:
    """`held_weights` are the last published. The result shares parts with `assessment`: do not edit them."""
    primary = experiment.primary_among(list(counts.metrics))
    if assessment and (assessment.arms != counts.arms or primary not in (None, assessment.metric)):
        assessment = None
    metrics = {name: _metric(experiment, name, counts) for name in counts.metrics}
    decision = decide(experiment, counts, primary, assessment, held_weights)
    arms = zip(counts.arms, counts.enrolment.tolist(), decision.weights, strict=True)
    snapshot: dict[str, Any] = {
        "arms": [
            {
                "arm": arm,
                "assigned": row[ASSIGNED],
                "conflicts": row[CONFLICTS],
                "withdrawn": row[WITHDRAWALS],
                "weight": weight,
            }
            for arm, row, weight in arms
        ],
        "metrics": metrics,
        "primary": primary,
        "control": experiment.control if experiment.control in counts.arms else None,
        "allocation": {
            "policy": experiment.allocation.policy,
            "basis": decision.basis,
            "message": decision.message,
            "undeclared": sorted(set(counts.arms) - set(experiment.arms or counts.arms)),
        },
        "winner": decision.winner,
        "verdict": decision.verdict,
        "checks": decision.checks,
        "live": None,
        "periods": None,
        "groups": None,
        **(assessment.fields if assessment and primary else {}),
        "trimmed": [],
    }
    for part in ("groups", "periods", "estimates", "bounds", "live"):
        if len(orjson.dumps(snapshot)) <= BUDGET_BYTES:
            break
        if _trim(snapshot, part):
            snapshot["trimmed"].append(part)
    return snapshot


def _metric(experiment: Experiment, name: str, counts: Counts) -> dict[str, Any]:
    metric, rows = experiment.metric(name), counts.metrics[name].tolist()
    shapes = settled_shapes(metric, counts.arms, rows)
    intervals = credible_intervals(shapes)
    p_best, expected_loss = compare(shapes, metric.better)
    lift: list[dict[str, Any] | None] = [None] * len(rows)
    if experiment.control in counts.arms:
        lift = lifts(shapes, intervals, counts.arms.index(experiment.control))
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
                "p_best": p_best[arm],
                "expected_loss": expected_loss[arm],
                "proportion": successes / (successes + failures) if successes + failures else None,
                "anytime_interval": list(anytime_interval(successes, failures)),
                "lift": lift[arm],
            }
        )
    return {"missing": metric.missing, "window_ms": metric.window_ms, "better": metric.better, "arms": arms}


def _plain(shape: float) -> float:
    """13 for 13.0, whichever way the prior was written."""
    return int(shape) if shape % 1 == 0 else shape


def _trim(snapshot: dict[str, Any], part: str) -> bool:
    """Whether there was anything to leave out."""
    if part == "estimates":
        for metric in snapshot["metrics"].values():
            metric["arms"] = [{k: v for k, v in row.items() if k not in _ESTIMATES} for row in metric["arms"]]
        return True
    holder = snapshot["checks"].get("missing", {}).get("evidence", {}) if part == "bounds" else snapshot
    if holder.get(part) is None:
        return False
    holder[part] = None
    return True
