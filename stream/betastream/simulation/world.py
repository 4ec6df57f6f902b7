"""The truth that an experiment is trying to learn, and the events that it gives rise to."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from betastream.definitions.model import Experiment, Metric
from betastream.events.facts import DEFAULT_METRIC, FACT, OUTCOME, SUCCESS, Facts
from betastream.posterior.beta import Floats

EXPERIMENT = "simulated"
START_MS = 1_700_000_000_000
_CODE_OF_EXPERIMENT, _CODE_OF_METRIC, _CODE_OF_FIRST_ARM = 1, 2, 3
_NEVER_MS = 1e15


def rules_of(experiment: Experiment) -> Metric:
    """Those of the one metric that is simulated."""
    return experiment.metric(_primary(experiment))


def _primary(experiment: Experiment) -> str:
    return experiment.primary_among(list(experiment.metrics)) or DEFAULT_METRIC


@dataclass(frozen=True)
class World:
    """`rates` and `delays_ms` follow `experiment.arms`. Units arrive evenly, in random declared groups."""

    experiment: Experiment
    rates: tuple[float, ...]
    """At the start. Under `missing = "failure"`, of converting at all: some will do so after the window."""
    delays_ms: tuple[float, ...]
    """The median from enrolment to outcome."""
    units: int
    duration_ms: int
    delay_spread: float = 1.0
    """The standard deviation of a delay's logarithm."""
    drift: float = 1.0
    """By the end, every rate has been multiplied by this."""
    silent: float = 0.0
    """The share of outcomes that are never sent."""

    @property
    def names(self) -> list[str]:
        """What the codes in the facts stand for."""
        return ["", EXPERIMENT, _primary(self.experiment), *self.experiment.arms, *self.experiment.groups]

    def counted_rates(self) -> Floats:
        """What the posteriors estimate, before drift: a conversion that is late or unsent is a failure."""
        rules, rates = rules_of(self.experiment), np.array(self.rates)
        if rules.missing == "exclude":
            return rates
        # A delay is rounded down, so it is within the window while under a millisecond more.
        margins = np.log((rules.window_ms + 1) / np.maximum(self.delays_ms, 1e-9))
        in_time = ndtr(margins / self.delay_spread) if self.delay_spread else margins > 0
        return np.asarray(rates * in_time * (1 - self.silent))

    def drift_at(self, units: Floats) -> Floats:
        return 1 + (self.drift - 1) * units / self.units

    def enrol(self, units: range, weights: Floats, random: np.random.Generator) -> tuple[Facts, Facts]:
        """The assignments of these units, and every outcome that they will ever send."""
        count, numbers = len(units), np.arange(units.start, units.stop, dtype=float)
        arms = random.choice(len(weights), count, p=weights)
        assignments = np.zeros(count, FACT)
        assignments["unit_high"], assignments["unit_low"] = random.integers(
            2**64, size=(2, count), dtype="u8"
        )
        assignments["experiment"] = _CODE_OF_EXPERIMENT
        assignments["time_ms"] = START_MS + numbers * self.duration_ms // self.units
        outcomes = assignments.copy()
        assignments["arm"] = _CODE_OF_FIRST_ARM + arms
        assignments["probability"] = weights[arms]
        if groups := len(self.experiment.groups):
            assignments["label"] = _CODE_OF_FIRST_ARM + len(weights) + random.integers(groups, size=count)

        succeeded = random.random(count) < np.array(self.rates)[arms] * self.drift_at(numbers)
        delays_ms = np.array(self.delays_ms)[arms] * random.lognormal(0, self.delay_spread, count)
        outcomes["time_ms"] += np.minimum(delays_ms, _NEVER_MS).astype(np.int64)
        outcomes["label"] = _CODE_OF_METRIC
        outcomes["kind"] = OUTCOME + SUCCESS * succeeded
        sent = random.random(count) >= self.silent
        if rules_of(self.experiment).missing == "failure":
            sent &= succeeded
        return assignments, outcomes[sent]
