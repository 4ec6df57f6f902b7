"""The slow part of a snapshot: whatever needs the primary metric's breakdowns."""

from dataclasses import dataclass, field
from typing import Any

from betastream.definitions.model import Experiment
from betastream.posterior import breakdowns
from betastream.posterior.allocation import Split, served_arms
from betastream.posterior.checks import Check, rates, timing
from betastream.posterior.checks.missing import log_uneven_loss
from betastream.posterior.checks.sample_ratio import sample_ratio
from betastream.posterior.evidence import Counts, Detail
from betastream.posterior.hazard import Live, live_posterior
from betastream.posterior.verdict import judge
from betastream.tallies import FAILURES, PENDING, SUCCESSES


@dataclass(frozen=True)
class Assessment:
    arms: list[str]
    metric: str
    checks: dict[str, Check]
    verdict: dict[str, Any] | None = None
    """Before any check has had its say."""
    live: Live | None = None
    log_uneven_loss: float = 0.0
    fields: dict[str, Any] = field(default_factory=dict)
    """Ready for the snapshot: `live`, `periods` and `groups`."""


def assess(
    experiment: Experiment, metric: str, counts: Counts, detail: Detail, as_of_ms: int | None
) -> Assessment:
    """`detail` is of `metric`. If that is not the primary one, only the sample ratio is checked."""
    arms, rules = counts.arms, experiment.metric(metric)
    served = served_arms(experiment, arms)
    fixed = None
    if experiment.allocation.policy == "fixed":
        weights = Split.of(experiment, arms).fixed()
        fixed = {arm: weights[arm] for arm in served}
    checks = {"sample_ratio": sample_ratio(arms, detail, fixed)}
    if metric != experiment.primary_among(list(counts.metrics)):
        return Assessment(arms, metric, checks)

    # Where outcomes count at once, those in so far may be the quick ones: wait for the whole period.
    # Otherwise a unit counts when its window closes, whatever its outcome, and part of a period is fair.
    settled = detail.periods[:, served]
    if rules.missing == "exclude" and not rules.wait:
        settled = settled[~settled[:, :, PENDING].any(axis=1)]
    outcomes = settled[:, :, SUCCESSES] + settled[:, :, FAILURES]
    wins = settled[:, :, SUCCESSES if rules.better == "higher" else FAILURES]

    checks["drift"] = rates.drift(settled[outcomes.any(axis=1)])
    checks["groups"] = rates.groups(detail.groups, detail.by_group)
    checks["outcomes_stopped"] = timing.outcomes_stopped(rules, detail, as_of_ms)
    live = None
    if rules.missing == "failure":
        live = live_posterior(rules, arms, detail)
    else:
        checks["arrival"] = timing.arrival(rules, detail.delays)
    fields = {
        "live": live and live.describe(arms),
        "periods": breakdowns.by_period(arms, detail),
        "groups": breakdowns.by_group(arms, detail),
    }
    verdict = judge([arms[arm] for arm in served], wins, outcomes)
    return Assessment(arms, metric, checks, verdict, live, log_uneven_loss(settled), fields)
