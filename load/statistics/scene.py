"""The simulator's world, with the ways in which real traffic departs from it."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

import msgspec
import numpy as np

from betastream.definitions.model import DAY_MS, Definitions
from betastream.definitions.reader import parse_definitions
from betastream.model.facts import NO_PROBABILITY, OUTCOME, SUCCESS
from betastream.simulation.world import CODE_OF_FIRST_ARM, EXPERIMENT, START_MS, World

GUARDRAIL = "complaint"


def experiment(arms, settings=""):
    """Arms are named a0, a1, ..., with leading zeros past ten so that they sort. The first is the control."""
    names = [f"a{arm:0{len(str(arms - 1))}}" for arm in range(arms)]
    text = f"[experiments.study]\narms = {names}\ncontrol = '{names[0]}'\nprimary = 'default'\n{settings}"
    return parse_definitions(text).experiments["study"]


def scene(rates, units, settings="", days=10, delays_ms=0, **departures):
    delays_ms = tuple(np.broadcast_to(delays_ms, len(rates)).tolist())
    world = (experiment(len(rates), settings), tuple(rates), delays_ms, units, round(days * DAY_MS))
    return Scene(*world, **departures)


def rows(snapshot):
    return snapshot["metrics"]["default"]["arms"]


@dataclass(frozen=True)
class Side:
    """Traffic that ignores the published weights, and converts less."""

    share: float
    weights: list[float]
    logs_split: bool = True
    level: float = 0.6


@dataclass(frozen=True)
class Scene(World):
    launch: tuple[int, int] | None = None
    """This many of the units come within this many milliseconds. Half of the looks fall there."""
    course: Callable | None = None
    """The level of all rates, given the share of the units that have enrolled."""
    schedule: Callable | None = None
    """The weights that are served in place of the published ones, given the share of the time gone."""
    opens: float = 0.0
    """The last arm is offered from this share of the time on. The definitions then declare no arms."""
    side: Side | None = None
    logged: bool = True
    """Whether assignments carry a probability and a split."""
    crossovers: tuple[float, float] = (0, 0)
    """The shares of the last arm's failures and successes that received the control."""
    conflicts: float = 0.0
    """The share of units that are assigned again, to another arm."""
    unexposed: float = 0.0
    """The share of the last arm's failures whose assignments are lost."""
    failures_sent: list[float] | None = None
    """For each arm, the share of its failures that are reported."""
    failure_delay_ms: int = 0
    delivery: Callable | None = None
    """The second at which an outcome is read, given the second at which it happened."""
    complaints: float = 0.0
    """Every arm's rate on a second metric."""

    @property
    def definitions(self):
        declared = () if self.opens else self.experiment.arms
        return Definitions({EXPERIMENT: msgspec.structs.replace(self.experiment, arms=declared)})

    @property
    def names(self):
        return [*super().names, GUARDRAIL]

    def steer(self, snapshot):
        """As an allocator does: an arm of its fallback that is unknown or a stray gets its share there."""
        now_ms = 1000 * datetime.fromisoformat(snapshot["as_of"]).timestamp()
        arms, gone = self.experiment.arms, (now_ms - START_MS) / self.duration_ms
        if self.schedule:
            return self.schedule(gone)
        offered = arms if gone >= self.opens else arms[:-1]
        known = {arm["arm"]: arm["weight"] for arm in snapshot["arms"] if arm["status"] != "stray"}
        room = len(known) / len(offered)
        return [known[arm] * room if arm in known else (arm in offered) / len(offered) for arm in arms]

    def sizes(self, looks):
        if not self.launch:
            return super().sizes(looks)
        steps = np.interp(range(1, looks + 1), [0, looks // 2, looks], [0, self.launch[0], self.units])
        return steps.astype(int).tolist()

    def elapsed_ms(self, numbers):
        if not self.launch:
            return super().elapsed_ms(numbers)
        return np.interp(numbers, [0, self.launch[0], self.units], [0, self.launch[1], self.duration_ms])

    def level(self, numbers):
        return super().level(numbers) * (self.course(numbers / self.units) if self.course else 1)

    def enrol(self, numbers, weights, random):
        def some(share):
            return random.random(len(numbers)) < share if np.any(share) else np.zeros(len(numbers), bool)

        assignments, levels = self.assign(numbers, weights, random), self.level(numbers)
        if self.side:
            aside = some(self.side.share)
            assignments[aside] = self.assign(numbers[aside], np.array(self.side.weights), random)
            assignments["split"] *= self.side.logs_split
            levels[aside] *= self.side.level
        if not self.logged:
            assignments["probability"], assignments["split"] = NO_PROBABILITY, 0

        outcomes = self.respond(assignments, levels, random)
        arms, failed = assignments["arm"] - CODE_OF_FIRST_ARM, outcomes["kind"] == OUTCOME
        last, sent = arms == len(weights) - 1, self.sent(outcomes, random)
        outcomes["arm"][last & some(np.where(failed, *self.crossovers))] = CODE_OF_FIRST_ARM
        if self.failure_delay_ms:
            outcomes["time_ms"][failed] += self.failure_delay_ms
            outcomes["read_s"] = outcomes["time_ms"] // 1000
        if self.delivery:
            outcomes["read_s"] = self.delivery(outcomes["read_s"])
        if self.failures_sent:
            sent &= ~failed | some(np.array(self.failures_sent)[arms])

        again = assignments[some(self.conflicts)]
        again["arm"] = CODE_OF_FIRST_ARM + (again["arm"] - CODE_OF_FIRST_ARM + 1) % len(weights)
        again["time_ms"] += 1
        complaints = outcomes[some(self.complaints * levels)]
        complaints["label"], complaints["kind"] = len(self.names) - 1, OUTCOME + SUCCESS
        exposed = ~(last & failed & some(self.unexposed))
        return np.concatenate([assignments.compress(exposed), again, outcomes.compress(sent), complaints])
