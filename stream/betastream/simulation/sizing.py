"""The number of units that a design needs to find its best arm."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace

import msgspec
from scipy.special import ndtri

from betastream.errors import BetastreamError
from betastream.simulation.summary import Result
from betastream.simulation.world import World

MOST_UNITS = 10_000_000
_PRECISION = 1.05


def solve(world: World, power: float, runs: int, results_of: Callable[[World], Iterable[Result]]) -> World:
    """The world at the least size, to within 5%, at which that share of the runs first name the best arm."""
    best, gaps = world.best(), world.shortfalls()
    if best is None:
        raise BetastreamError("--power needs one arm to be best, but several share the best rate")
    misses_allowed = math.floor(runs * (1 - power) + 1e-9)

    def is_enough(units: int) -> bool:
        misses = 0
        for result in results_of(resized(world, units)):
            misses += result.winner != best
            if misses > misses_allowed:
                return False
        return True

    first, second = world.counted_rates()[gaps.argsort()[:2]].tolist()
    too_few, enough = 0, len(gaps) * units_an_arm(first, second, power, world.experiment.error_rate)
    while enough <= MOST_UNITS and not is_enough(enough):
        too_few, enough = enough, min(2 * enough, max(MOST_UNITS, enough + 1))
    if enough > MOST_UNITS:
        raise BetastreamError(f"a power of {power:.0%} needs more than {MOST_UNITS:,} units")
    while enough > max(too_few * _PRECISION, too_few + 1):
        middle = (too_few + enough) // 2
        too_few, enough = (too_few, middle) if is_enough(middle) else (middle, enough)
    return resized(world, enough)


def units_an_arm(first: float, second: float, power: float = 0.8, error_rate: float = 0.05) -> int:
    """For one look at two rates, by a two-sided z-test."""
    mean = (first + second) / 2
    margin = ndtri(1 - error_rate / 2) * math.sqrt(2 * mean * (1 - mean))
    margin += ndtri(power) * math.sqrt(first * (1 - first) + second * (1 - second))
    return max(math.ceil(float(margin / (first - second)) ** 2), 1)


def resized(world: World, units: int) -> World:
    """A planned size follows the number of units."""
    planned = None if world.experiment.planned_units is None else units
    return replace(
        world, units=units, experiment=msgspec.structs.replace(world.experiment, planned_units=planned)
    )
