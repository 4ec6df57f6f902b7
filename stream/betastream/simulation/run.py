"""One simulated experiment: the engine publishes weights, and the next units are assigned by them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from betastream.definitions.model import Definitions
from betastream.engine import Engine
from betastream.events.facts import FACT, Block
from betastream.posterior.beta import Floats
from betastream.simulation.world import EXPERIMENT, START_MS, World, rules_of

Snapshot = dict[str, Any]


@dataclass(frozen=True)
class Look:
    snapshot: Snapshot
    units: int
    elapsed_ms: int
    regret: float
    """Wanted outcomes expected to have been lost so far, against giving every unit the best arm."""


def published_weights(snapshot: Snapshot) -> list[float]:
    return [arm["weight"] for arm in snapshot["arms"]]


def run(
    world: World,
    looks: int,
    seed: int | list[int],
    steer: Callable[[Snapshot], list[float]] = published_weights,
) -> Iterator[Look]:
    """Evenly spaced snapshots, the last when the last unit has enrolled."""
    random, names = np.random.default_rng(seed), world.names
    engine = Engine(Definitions({EXPERIMENT: world.experiment}))
    engine.advance(START_MS)
    (snapshot,) = engine.snapshots()
    gaps = shortfalls(world)
    unsent = np.zeros(0, FACT)
    enrolled, regret = 0, 0.0
    for look in range(1, looks + 1):
        units = range(enrolled, world.units * look // looks)
        enrolled, elapsed_ms = units.stop, world.duration_ms * units.stop // world.units
        weights = np.array(steer(snapshot))
        regret += len(units) * float(weights @ gaps * world.drift_at(np.array(units.start + units.stop) / 2))
        assignments, outcomes = world.enrol(units, weights, random)
        unsent = np.concatenate([unsent, outcomes])
        due = unsent["time_ms"] <= START_MS + elapsed_ms
        engine.advance(START_MS + elapsed_ms)
        engine.add(Block(np.concatenate([assignments, unsent[due]]), names))
        unsent = unsent[~due]
        (snapshot,) = engine.snapshots()
        yield Look(snapshot, enrolled, elapsed_ms, regret)


def shortfalls(world: World) -> Floats:
    """How far each arm's rate lies from the best one's."""
    rates = world.counted_rates()
    best = rates.max() if rules_of(world.experiment).better == "higher" else rates.min()
    return np.asarray(np.abs(rates - best))
