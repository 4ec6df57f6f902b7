"""The weights, and why they are what they are."""

from collections.abc import Sequence
from typing import NamedTuple

from betastream.definitions.model import Experiment
from betastream.model.tallies import ASSIGNED, LOGGED
from betastream.posterior.assessment import Assessment
from betastream.posterior.checks import FEWEST, warns
from betastream.posterior.deciding.allocation import Split, new_arms
from betastream.posterior.deciding.serving import serving
from betastream.posterior.evidence.counts import Counts
from betastream.posterior.maths.best import compare
from betastream.posterior.maths.beta import Shapes


class Decision(NamedTuple):
    weights: list[float]
    basis: str
    message: str
    serve: str | None = None


def decide(
    experiment: Experiment,
    counts: Counts,
    assessment: Assessment,
    settled: tuple[list[list[float]], Shapes] | None,
    held_weights: dict[str, float] | None,
) -> Decision:
    """`settled` are the counts and the Betas that the primary metric's arms are compared by."""
    if everyone := serving(experiment, counts.arms, assessment.statuses, assessment.verdict.claims):
        weights = [float(arm == everyone.arm) for arm in counts.arms]
        return Decision(weights, "served", everyone.message, everyone.arm)
    settings, running = experiment.allocation, assessment.running
    served = running
    if settings.drop_beaten:
        keeps_share = experiment.control if settings.control_share is not None else None
        served = [
            arm for arm in running if assessment.statuses[arm] != "beaten" or counts.arms[arm] == keeps_share
        ]
    split = Split.of(experiment, counts.arms, served)
    if assessment.policy == "fixed":
        return Decision(split.fixed(), "fixed", "The policy fixes the weights.")
    if assessment.withheld or not served or settled is None:
        why = assessment.withheld or "There are no arms yet"
        return Decision(split.equal(), "equal", f"{why}, so the weights stay equal.")
    if held_weights and warns(assessment.checks["outcomes_stopped"]):
        message = "Outcomes have stopped, so the weights are held until they return."
        return Decision(split.held(held_weights), "held", message)
    if settings.burn_in and counts.enrolment[served, ASSIGNED].min() < settings.burn_in:
        return Decision(
            split.equal(), "equal", f"Weights stay equal until every arm has {settings.burn_in:,} units."
        )

    live = assessment.live
    outcomes, shapes = (live.counts, live.compared(running)) if live else settled
    new = new_arms(split.free, [s + f for s, f in outcomes], [s for s, _ in outcomes])
    new |= {arm for arm in split.free if live and live.bins[arm] < live.horizon}
    # An allocator keeps its own fallback under `equal`, and the priors must not end a cautious one.
    is_early = counts.enrolment[:, LOGGED].any() and sum(map(sum, outcomes)) < FEWEST
    if not experiment.arms and (is_early or len(running) - len(new) < 2):
        return Decision(split.equal(), "equal", "Weights stay equal until two arms have outcomes to go by.")
    better = experiment.metric(assessment.primary or "").better

    def chances(arms: list[int]) -> Sequence[float]:
        return compare(tuple(shapes[arm] for arm in arms), better).p_best

    basis = "live" if live else "settled"
    message = f"Weights follow each arm's chance of being best, by the {basis} posterior."
    if new:
        message += " An arm with little data beside the others gets at most an equal share."
    return Decision(split.adaptive(chances, new), basis, message)
