"""The truth that an experiment is trying to learn, and the events that it gives rise to."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from betastream.client.draw import split_of
from betastream.definitions.model import DAY_MS, Definitions, Experiment, Metric
from betastream.model.facts import DEFAULT_METRIC, FACT, OUTCOME, SUCCESS, Facts, hash_split
from betastream.posterior.maths.beta import Floats

EXPERIMENT = "simulated"
START_MS = 1_700_000_000_000
CODE_OF_EXPERIMENT, CODE_OF_METRIC, CODE_OF_FIRST_ARM = 1, 2, 3
_NEVER_MS = 1e12  # 32 years: a later time would not fit `read_s`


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
    weekend: float = 1.0
    """Every rate is multiplied by this on the sixth and seventh day of each week."""
    silent: float = 0.0
    """The share of outcomes that are never sent."""

    @property
    def definitions(self) -> Definitions:
        return Definitions({EXPERIMENT: self.experiment})

    @property
    def names(self) -> list[str]:
        """What the codes in the facts stand for."""
        return ["", EXPERIMENT, primary_of(self.experiment), *self.experiment.arms, *self.experiment.groups]

    def counted_rates(self) -> Floats:
        """What the posteriors estimate at a level of 1: a conversion that is late or unsent is a failure."""
        rules, rates = rules_of(self.experiment), np.array(self.rates)
        if rules.missing == "exclude":
            return rates
        # A delay is rounded down, so it is within the window while under a millisecond more.
        margins = np.log((rules.window_ms + 1) / np.maximum(self.delays_ms, 1e-9))
        in_time = ndtr(margins / self.delay_spread) if self.delay_spread else margins > 0
        return np.asarray(rates * in_time * (1 - self.silent))

    def shortfalls(self) -> Floats:
        """How far each arm's rate lies from the best one's."""
        rates = self.counted_rates()
        best = rates.max() if rules_of(self.experiment).better == "higher" else rates.min()
        return np.asarray(np.abs(rates - best))

    def best(self) -> str | None:
        """None if several arms share the best rate."""
        leaders = np.flatnonzero(self.shortfalls() < 1e-12)
        return self.experiment.arms[leaders[0]] if len(leaders) == 1 else None

    def sizes(self, looks: int) -> list[int]:
        """How many units have enrolled at each look."""
        return [self.units * look // looks for look in range(1, looks + 1)]

    def elapsed_ms(self, numbers: Floats) -> Floats:
        """When the units with these numbers, counted from 0, enrol."""
        return np.floor(numbers * self.duration_ms / self.units)

    def level(self, numbers: Floats) -> Floats:
        """What every arm's rate is multiplied by for these units."""
        cycle = np.where(self.elapsed_ms(numbers).astype(np.int64) // DAY_MS % 7 < 5, 1, self.weekend)
        return np.asarray(cycle * (1 + (self.drift - 1) * numbers / self.units))

    def enrol(self, numbers: Floats, weights: Floats, random: np.random.Generator) -> Facts:
        """The assignments of these units, and every outcome that they will ever send."""
        assignments = self.assign(numbers, weights, random)
        outcomes = self.respond(assignments, self.level(numbers), random)
        return np.concatenate([assignments, outcomes.compress(self.sent(outcomes, random))])

    def assign(self, numbers: Floats, weights: Floats, random: np.random.Generator) -> Facts:
        """As an allocator logs them."""
        count = len(numbers)
        arms = random.choice(len(weights), count, p=weights)
        facts = np.zeros(count, FACT)
        facts["unit_high"], facts["unit_low"] = random.integers(2**64, size=(2, count), dtype="u8")
        facts["experiment"] = CODE_OF_EXPERIMENT
        facts["time_ms"] = START_MS + self.elapsed_ms(numbers)
        facts["read_s"] = facts["time_ms"] // 1000
        facts["arm"] = CODE_OF_FIRST_ARM + arms
        facts["probability"] = weights[arms]
        facts["split"] = hash_split(split_of(dict(zip(self.experiment.arms, weights.tolist(), strict=True))))
        if groups := len(self.experiment.groups):
            facts["label"] = CODE_OF_FIRST_ARM + len(weights) + random.integers(groups, size=count)
        return facts

    def respond(self, assignments: Facts, levels: Floats, random: np.random.Generator) -> Facts:
        """Each unit's outcome, in the same order."""
        count, arms = len(assignments), assignments["arm"] - CODE_OF_FIRST_ARM
        facts = np.zeros(count, FACT)
        for field in ("unit_high", "unit_low", "experiment"):
            facts[field] = assignments[field]
        facts["label"] = CODE_OF_METRIC
        facts["kind"] = OUTCOME + SUCCESS * (random.random(count) < np.array(self.rates)[arms] * levels)
        delays_ms = np.array(self.delays_ms)[arms] * random.lognormal(0, self.delay_spread, count)
        facts["time_ms"] = assignments["time_ms"] + np.minimum(delays_ms, _NEVER_MS).astype(np.int64)
        facts["read_s"] = facts["time_ms"] // 1000
        return facts

    def sent(self, outcomes: Facts, random: np.random.Generator) -> Facts:
        """Which of them reach the engine."""
        sent = random.random(len(outcomes)) >= self.silent
        if rules_of(self.experiment).missing == "failure":
            sent &= outcomes["kind"] & SUCCESS > 0
        return sent


def rules_of(experiment: Experiment) -> Metric:
    """Those of the one metric that is simulated."""
    return experiment.metric(primary_of(experiment))


def primary_of(experiment: Experiment) -> str:
    return experiment.primary_among(list(experiment.metrics)) or DEFAULT_METRIC
