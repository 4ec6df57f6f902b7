"""How the arms compare on one metric, like with like."""

from dataclasses import dataclass

import numpy as np

from betastream.definitions.model import Experiment, Metric
from betastream.model.spans import SIZE
from betastream.model.tallies import CROSSOVERS, FAILURES, PENDING, PERIOD, SUCCESSES
from betastream.posterior.checks import Check, records, timing, warns
from betastream.posterior.comparing.fit import levelled, paired
from betastream.posterior.comparing.race import Race
from betastream.posterior.evidence.counts import Ints
from betastream.posterior.evidence.gather import Facets, gather_delays
from betastream.posterior.evidence.strata import DECIDED, EVERYONE, SETTLED, SHUT, Strata, Table, effective
from betastream.posterior.maths.beta import Floats, Shapes

_FEW_ARMS = 10


@dataclass(frozen=True)
class Comparison:
    counts: Floats | None = None
    """[arm, (successes, failures)] to compare by. None where the plain counts will do."""
    pairs: Floats | None = None
    """The same for each arm beside the control: see `paired`."""
    message: str | None = None
    is_void: bool = False
    """The arms are not compared at all."""


class Results:
    """One metric's outcomes, by stratum."""

    def __init__(self, metric: Metric, counts: Ints, own: Facets, strata: Strata) -> None:
        """`counts` are [arm, field], of the arms that are not strays."""
        self.metric, self._strata, self.sums = metric, strata, strata.sums(own[PERIOD])
        self._totals = counts.sum(axis=0).tolist()
        self.checks: dict[str, Check] = {}
        if metric.missing == "exclude":
            self.checks["arrival"] = timing.arrival(metric, gather_delays(own), strata.is_one_second)
            self.checks["failures_seen"] = records.failures_seen(
                self._totals[SUCCESSES], self._totals[FAILURES]
            )
        self.slots = SHUT if warns(self.checks.get("arrival")) else DECIDED
        """Of the successes and failures that may be compared."""

    def compare(self, control: int | None) -> Comparison:
        if warns(self.checks.get("failures_seen")):
            advice = 'If only conversions are sent, set `missing = "failure"`.'
            return Comparison(
                message=f"No failure has been seen, so the arms are not compared. {advice}", is_void=True
            )
        moves_crossovers = self._totals[CROSSOVERS] and self.metric.count_by == "received"
        if self._strata.shares_are_steady and self.slots == DECIDED and not moves_crossovers:
            return Comparison()
        table, message = effective(self.sums, self.slots, self.slots[:1]), None
        if self.slots == SHUT:
            message = (
                "One kind of outcome arrives sooner, so only units whose window has closed are compared."
            )
        return Comparison(levelled(table), None if control is None else paired(table, control), message)

    def settled(self) -> Floats:
        """The sums of the units whose result is a fair one to judge by.

        Where outcomes count at once, those in so far may be the quick ones. So in a period that has pending
        units, only those count whose window has closed.
        """
        if self.metric.missing == "failure" or self.metric.wait:
            return self.sums
        is_open = self._strata.by_period(self.sums[:, :, PENDING, 0].sum(axis=1))[self._strata.period_of] > 0
        is_open |= self.slots == SHUT
        sums = self.sums.copy()
        sums[is_open, :, SUCCESSES : FAILURES + 1] = sums[is_open, :, SHUT[0] :]
        return sums

    def race(self, experiment: Experiment, sums: Floats, planned_units: int | None, adapts: bool) -> Race:
        """`sums` are the `settled` ones."""
        strata, better = self._strata, self.metric.better
        table = effective(sums, DECIDED, (SUCCESSES if better == "higher" else FAILURES,))
        if planned_units is None:
            return Race(table, strata.period_of, experiment.error_rate, better)
        sizes = strata.periods[:, SIZE]
        within = np.clip((planned_units - (sizes.cumsum() - sizes)) / sizes, 0, 1)
        everyone = strata.by_period(self.sums[:, :, EVERYONE, 0].sum(axis=(1, 2)))
        waiting = everyone - strata.by_period(sums[:, :, SETTLED, 0].sum(axis=(1, 2)))
        progress = (within * sizes * (1 - waiting / np.maximum(everyone, 1))).cumsum() / planned_units
        table = Table(*(each * within[strata.period_of, None] for each in table))
        return Race(table, strata.period_of, experiment.error_rate, better, progress, planned_units, adapts)


def with_priors(metric: Metric, arms: list[str], counts: list[list[float]], running: list[int]) -> Shapes:
    """Among many arms a flat prior would favour those with the least data, so they share the pooled rate."""
    priors = list(map(metric.prior_of, arms))
    if len(running) > _FEW_ARMS and "prior" not in metric.stated:
        successes, failures = (sum(counts[arm][side] for arm in running) + 1 for side in range(2))
        pooled = (1, failures / successes) if successes < failures else (successes / failures, 1)
        for arm in running:
            priors[arm] = pooled
    return tuple((a + s, b + f) for (a, b), (s, f) in zip(priors, counts, strict=True))
