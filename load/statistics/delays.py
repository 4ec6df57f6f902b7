"""Delayed conversions: the live posterior against the two usual ways of allocating.

python -m load.statistics.delays
"""

import itertools
from dataclasses import replace

import click
import numpy as np

from betastream.definitions.model import DAY_MS
from betastream.posterior.deciding.allocation import Split
from betastream.posterior.maths.best import compare
from betastream.simulation.run import published_weights, run
from betastream.simulation.world import World
from load.statistics.scene import experiment, rows

EXPERIMENT = experiment(3, 'missing = "failure"\nfloor = 0.01')
RATES = [(0.04, 0.05, 0.06), (0.10, 0.11, 0.13)]
MEDIANS = [0.02, 0.1]  # of the window
SPREADS = [1.5, 2.0]
PACES = [(1, 1, 1), (1, 1, 3), (3, 3, 1)]  # the best arm is as quick, slowest, quickest
LOOKS_A_WINDOW = 20


def scenarios(units=100_000, windows=3):
    for rates, median, spread, paces in itertools.product(RATES, MEDIANS, SPREADS, PACES):
        delays_ms = tuple(median * pace * DAY_MS for pace in paces)
        certain = World(EXPERIMENT, (1, 1, 1), delays_ms, units, windows * DAY_MS, spread)
        yield replace(certain, rates=tuple(rates / certain.counted_rates()))  # RATES are within the window


def thompson(shapes):
    return Split.of(EXPERIMENT, list(EXPERIMENT.arms), [0, 1, 2]).adaptive(
        lambda _: compare(tuple(shapes)).p_best, set()
    )


def settled_only(snapshot):
    return thompson((row["alpha"], row["beta"]) for row in rows(snapshot))


def pending_as_failures(snapshot):
    return thompson(
        (row["alpha"] + row["pending_successes"], row["beta"] + row["pending"] - row["pending_successes"])
        for row in rows(snapshot)
    )


def covered(world, look):
    intervals = [arm["interval"] for arm in look.snapshot["live"]["arms"]]
    return [low <= rate <= high for (low, high), rate in zip(intervals, world.counted_rates(), strict=True)]


def regret(worlds, runs):
    """Ratios are geometric means over the scenarios."""
    steers = (published_weights, settled_only, pending_as_failures)
    regrets, hits = np.zeros((len(worlds), len(steers))), []
    for (number, world), seed, steer in itertools.product(enumerate(worlds), range(runs), steers):
        looks = list(run(world, 3 * LOOKS_A_WINDOW, [number, seed], steer))
        regrets[number, steers.index(steer)] += looks[-1].regret / runs
        if steer is published_weights:
            hits += [covered(world, look) for look in looks[LOOKS_A_WINDOW - 1 :]]
    live, settled, pending = np.exp(np.log(regrets).mean(axis=0))
    return {
        "runs of each method": len(worlds) * runs,
        "regret, live": live,
        "regret, live / settled only": live / settled,
        "regret, live / pending as failures": live / pending,
        "coverage, every look from one window on": np.mean(hits),
    }


def coverage(worlds, runs):
    """At the end of the first window, when the live posterior has the least to go on."""
    hits = [
        covered(world, list(run(world, LOOKS_A_WINDOW, [number, seed, 1]))[-1])
        for (number, world), seed in itertools.product(enumerate(worlds), range(runs))
    ]
    return {"intervals": np.size(hits), "coverage at one window": np.mean(hits)}


@click.command()
@click.option("--runs", type=click.IntRange(1), default=5, help="Of each scenario and method.")
def main(runs):
    figures = regret(list(scenarios()), runs) | coverage(list(scenarios(33_000, 1)), 3 * runs)
    for label, figure in figures.items():
        click.echo(f"{label:<42}{figure:>9{',' if isinstance(figure, int) else '.3f'}}")


if __name__ == "__main__":
    main()
