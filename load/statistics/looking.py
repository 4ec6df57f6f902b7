"""Constant looking: false winners, false alarms, and the price in units."""

import statistics
from collections import Counter
from dataclasses import replace

import numpy as np

from betastream.posterior.checks import records, warns
from betastream.simulation.run import run
from betastream.simulation.summary import follow
from betastream.simulation.world import World
from load.statistics.worlds import WINDOW_MS, experiment, holds, rows


def null_world(missing, drift=1.0, arms=2, rate=0.08, groups=5, units=20_000):
    """Equal arms under Thompson weights, for ten windows, with delays and 5% of outcomes unsent."""
    settings = f'missing = "{missing}"\ngroups = {list(range(groups))}'
    rates, delays_ms = (rate,) * arms, (WINDOW_MS / 20,) * arms
    return World(
        experiment(arms, settings), rates, delays_ms, units, 10 * WINDOW_MS, drift=drift, silent=0.05
    )


def false_alarms(world, runs, seed, units_a_look=200):
    """The share of runs in which each thing happened at any look."""
    happened, rate = Counter(), world.counted_rates()[0]
    for number in range(runs):
        looks = list(run(world, world.units // units_a_look, [seed, number]))
        result, arms = follow(looks), [row for look in looks for row in rows(look.snapshot)]
        happened["a winner is named"] += bool(result.winners)
        happened["a P(best) passes 0.95"] += any(arm["p_best"] > 0.95 for arm in arms)
        if world.drift == 1:
            firsts = arms[:: len(world.rates)]
            happened["a0's anytime interval misses"] += not all(
                holds(a["anytime_interval"], rate) for a in firsts
            )
            happened["a0's credible interval misses"] += not all(holds(a["interval"], rate) for a in firsts)
        happened.update({f"{check} warns": int(check in result.warnings) for check in result.checks})
    return {"runs": runs} | {name: count / runs for name, count in happened.items()}


def median_units(runs, settings='policy = "fixed"', rates=(0.10, 0.12), most=60_000, units_a_look=400):
    world = World(experiment(2, settings), rates, (0, 0), most, 10 * WINDOW_MS)
    needed = [
        next(
            (look.units for look in run(world, most // units_a_look, [9, n]) if look.snapshot["winner"]), most
        )
        for n in range(runs)
    ]
    return {"runs": runs, "median units to a verdict": round(statistics.median(needed))}


def alarms_at_the_limit(runs):
    """Simulated units never conflict, cross over or come early, so here they do at the tolerated share."""
    random, units, shares = np.random.default_rng(7), range(200, 20_001, 200), {"runs": runs}
    for check in (records.conflicts, records.crossovers, records.early):
        counts = random.binomial(units.step, check(0, 0)["evidence"]["limit"], (runs, len(units))).cumsum(
            axis=1
        )
        warned = [any(map(warns, map(check, row, units))) for row in counts.tolist()]
        shares[f"{check.__name__} warns"] = np.mean(warned)
    return shares


def fixed_split(runs):
    world = replace(null_world("exclude", arms=3, units=10_000), experiment=experiment(3, 'policy = "fixed"'))
    return false_alarms(world, runs, 6)


def study(scale):
    worlds = {
        "A/A, exclude": null_world("exclude"),
        "A/A, failure": null_world("failure"),
        "A/A, exclude, drift from 8% to 12%": null_world("exclude", drift=1.5),
        "A/A, failure, drift from 8% to 12%": null_world("failure", drift=1.5),
        "Ten equal arms at 1%, 200 groups": null_world(
            "exclude", arms=10, rate=0.01, groups=200, units=10_000
        ),
    }
    for seed, (title, world) in enumerate(worlds.items()):
        yield title, false_alarms(world, 100 * scale, seed)
    restless = replace(null_world("exclude", 1.5, rate=0.3, units=3_000), delays_ms=(0, 0), silent=0)
    yield "A/A, drift from 30% to 45%, weights move every 10 units", false_alarms(restless, 50 * scale, 5, 10)
    yield "Three equal arms, fixed weights", fixed_split(100 * scale)
    yield "At the tolerated shares", alarms_at_the_limit(1_000 * scale)
    yield "10% against 12%, equal split", median_units(200 * scale)
