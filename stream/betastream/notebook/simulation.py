"""`simulate`, from Python."""

from collections.abc import Iterator
from typing import Any

from betastream.cli.simulate import _world, command
from betastream.errors import BetastreamError
from betastream.notebook.keywords import in_python, read_keywords
from betastream.notebook.results import Simulation
from betastream.simulation.run import Snapshot, run, until_verdict
from betastream.simulation.sizing import solve
from betastream.simulation.summary import Result, follow, summarise
from betastream.simulation.world import World


def simulate(rate: Any, **options: Any) -> Simulation:
    """Try a design on simulated traffic, as `betastream simulate` does.

    `rate` maps each arm to its true rate, or is one for all the arms that `config` declares. The options
    are the command's, as in `units=5_000`, `delay="2h"` or `power=0.8`.
    """
    with in_python():
        design = read_keywords(
            command, options | {"rate": dict(rate) if hasattr(rate, "keys") else rate}, ["json"]
        )
        looks, runs, seed, power, stop, _ = map(
            design.pop, ("looks", "runs", "seed", "power", "stop", "as_json")
        )
        if power is not None and design["units"] is not None:
            raise BetastreamError("--power finds the number of units, so leave out --units")
        world = _world(solving=power is not None, **design)
        last: list[Snapshot] = []

        def results_of(world: World, stop: bool = True) -> Iterator[Result]:
            for number in range(runs):
                course = run(world, looks, [seed, number])
                seen = list(until_verdict(course) if stop else course)
                last[:] = [seen[-1].snapshot]
                yield follow(world, seen)

        if power is not None:
            world = solve(world, power, runs, results_of)
        results = list(results_of(world, stop))
    return Simulation(summarise(world, results) | {"stopped": stop, "wanted_power": power}, results, last)
