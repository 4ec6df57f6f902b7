"""One simulated experiment: the engine publishes weights, and the next units are assigned by them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from betastream.engine import Engine
from betastream.model.facts import FACT, Block
from betastream.simulation.world import START_MS, World, rules_of

Snapshot = dict[str, Any]
ENDINGS = ("winner", "equivalent", "inconclusive")
"""The states of the verdict at which an experiment is over."""


@dataclass(frozen=True)
class Look:
    snapshot: Snapshot
    units: int
    elapsed_ms: int
    regret: float
    """Wanted outcomes expected to have been lost so far, against giving every unit the best arm."""
    equal_regret: float
    """The same, had these units been split equally."""

    @property
    def state(self) -> str:
        return str(self.snapshot["verdict"]["state"])


def published_weights(snapshot: Snapshot) -> list[float]:
    return [arm["weight"] for arm in snapshot["arms"]]


def run(
    world: World,
    looks: int,
    seed: int | list[int],
    steer: Callable[[Snapshot], list[float]] = published_weights,
) -> Iterator[Look]:
    """Snapshots while units enrol. A planned size that is reached gets one more, once all have settled."""
    random, names, gaps = np.random.default_rng(seed), world.names, world.shortfalls()
    engine = Engine(world.definitions)
    engine.advance(START_MS)
    (snapshot,) = engine.snapshots()
    unsent = np.zeros(0, FACT)
    enrolled, regret, equal_regret = 0, 0.0, 0.0
    for size, elapsed_ms in _schedule(world, looks):
        numbers, weights = np.arange(enrolled, size, dtype=float), np.array(steer(snapshot))
        enrolled, exposure, now_ms = size, float(world.level(numbers).sum()), START_MS + elapsed_ms
        regret += exposure * float(weights @ gaps)
        equal_regret += exposure * float(gaps.mean())
        unsent = np.concatenate([unsent, world.enrol(numbers, weights, random)])
        due = (unsent["time_ms"] <= now_ms) & (unsent["read_s"] <= now_ms // 1000)
        engine.advance(now_ms)
        engine.add(Block(unsent.compress(due), names))
        unsent = unsent.compress(~due)
        (snapshot,) = engine.snapshots()
        yield Look(snapshot, enrolled, elapsed_ms, regret, equal_regret)


def until_verdict(looks: Iterable[Look]) -> Iterator[Look]:
    for look in looks:
        yield look
        if look.state in ENDINGS:
            return


def _schedule(world: World, looks: int) -> list[tuple[int, int]]:
    sizes = world.sizes(min(looks, world.units))
    schedule = list(zip(sizes, map(int, world.elapsed_ms(np.array(sizes, float))), strict=True))
    if world.units == world.experiment.planned_units:
        schedule.append((world.units, world.duration_ms + rules_of(world.experiment).window_ms + 1000))
    return schedule
