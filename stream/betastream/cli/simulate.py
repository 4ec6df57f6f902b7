"""`betastream simulate`"""

import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import click
import orjson
from rich.console import Console
from rich.progress import Progress

from betastream.cli.options import config_option, duration
from betastream.definitions.reader import load_definitions
from betastream.simulation.design import EVERY_ARM, choose_experiment, for_each_arm
from betastream.simulation.run import Snapshot
from betastream.simulation.runner import mapper, one_run
from betastream.simulation.sizing import MOST_UNITS, solve
from betastream.simulation.summary import Result, summarise
from betastream.simulation.terminal import render
from betastream.simulation.world import World, rules_of

_UNITS = 20_000
_WINDOWS = 10


def _number_to(highest: float) -> Callable[[Any], float]:
    def number(text: Any) -> float:
        value = click.FLOAT(text)
        if not 0 <= value <= highest:  # unlike click.FloatRange, this refuses NaN
            raise click.BadParameter(f"expected a number from 0 to {highest:g}, got {text}")
        return float(value)

    return number


def _power(text: str) -> float:
    if not 0 < (power := float(click.FLOAT(text))) < 1:
        raise click.BadParameter(f"expected a share above 0 and below 1, such as 0.8, got {text}")
    return power


def _of_arm(read: Callable[[str], float]) -> Callable[[str], tuple[str, float]]:
    def arm_and_value(text: str) -> tuple[str, float]:
        arm, _, value = text.rpartition("=")
        return arm, read(value)

    return arm_and_value


@click.command()
@config_option
@click.option("--experiment", help="Which of the definitions' experiments. Not needed if there is one.")
@click.option(
    "--rate",
    "rates",
    type=_of_arm(_number_to(1)),
    metavar="[ARM=]RATE",
    multiple=True,
    required=True,
    help="An arm's true success rate, or with no arm that of all the others. Repeat it.",
)
@click.option(
    "--delay",
    "delays",
    type=_of_arm(duration),
    metavar="[ARM=]DURATION",
    multiple=True,
    help="The median time from enrolment to outcome, given like --rate.  [default: 0s]",
)
@click.option(
    "--delay-spread",
    type=_number_to(10),
    default=1.0,
    help="The standard deviation of a delay's logarithm: 0 is constant, 2 heavy-tailed.",
)
@click.option(
    "--drift", type=_number_to(1000), default=1.0, help="Every rate ends this many times its start."
)
@click.option(
    "--weekend",
    type=_number_to(1000),
    default=1.0,
    help="At weekends every rate is this many times a weekday's. A run starts on a Monday.",
)
@click.option("--silent", type=_number_to(1), default=0.0, help="The share of outcomes that are never sent.")
@click.option(
    "--units",
    type=click.IntRange(1, MOST_UNITS),
    help=f"Units in a run.  [default: planned_units, or {_UNITS}]",
)
@click.option(
    "--power", type=_power, metavar="SHARE", help="Find the units that this power needs, such as 0.8."
)
@click.option("--stop", is_flag=True, help="End each run at its verdict.")
@click.option(
    "--duration",
    "duration_ms",
    type=duration,
    metavar="DURATION",
    help=f"How long they take to enrol.  [default: {_WINDOWS} windows]",
)
@click.option("--looks", type=click.IntRange(1), default=50, help="Snapshots in a run. Weights move at each.")
@click.option("--runs", type=click.IntRange(1, 100_000), default=100, help="How many runs.")
@click.option("--seed", type=click.IntRange(0), default=0, help="The same seed gives the same report.")
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
def command(as_json: bool, **options: Any) -> None:
    """Try a design on simulated traffic, through the engine that `run` uses.

    Reports regret, power, false winners and the time to a verdict. Give equal rates for an A/A test.

    \b
      betastream simulate --rate control=0.10 --rate blue=0.13
      betastream simulate --config betastream.toml --rate 0.1 --delay 2h --drift 1.5
      betastream simulate --rate control=0.10 --rate blue=0.13 --power 0.8 --stop
    """
    console = Console(stderr=True)
    summary, _, _ = simulate(
        lambda: Progress(console=console, transient=True, disable=not console.is_terminal),
        os.process_cpu_count() or 1,
        **options,
    )
    click.echo(orjson.dumps(summary) if as_json else render(summary))


def simulate(
    progress_bar: Callable[[], Progress],
    cores: int,
    looks: int,
    runs: int,
    seed: int,
    power: float | None,
    stop: bool,
    **design: Any,
) -> tuple[dict[str, Any], list[Result], list[Snapshot]]:
    """From the command's options: the report, each run's result, and the last snapshot of all."""
    if power is not None and design["units"] is not None:
        raise click.UsageError("--power finds the number of units, so leave out --units.")
    world = _world(solving=power is not None, **design)
    last: list[Snapshot] = []

    def results_of(world: World, stop: bool = True) -> Iterator[Result]:
        with progress_bar() as progress:
            ended = map_runs(partial(one_run, world, looks, stop, seed), range(runs))
            for result, snapshot in progress.track(
                ended, runs, description=f"Simulating {world.units:,} units"
            ):
                last[:] = [snapshot]
                yield result

    with mapper(cores, runs * looks) as map_runs:
        if power is not None:
            world = solve(world, power, runs, results_of)
        results = list(results_of(world, stop))
    return summarise(world, results) | {"stopped": stop, "wanted_power": power}, results, last


def _world(
    config: Path | None,
    experiment: str | None,
    rates: tuple[tuple[str, float], ...],
    delays: tuple[tuple[str, float], ...],
    units: int | None,
    duration_ms: int | None,
    solving: bool,
    **plain: Any,
) -> World:
    for option, given in (("--rate", rates), ("--delay", delays)):
        if len(dict(given)) < len(given):
            raise click.UsageError(f"{option} is given twice for the same arm. Write ARM=VALUE for each.")
    if max(rate for _, rate in rates) * max(plain["drift"], 1) * max(plain["weekend"], 1) > 1:
        raise click.UsageError("--drift or --weekend would take a rate above 1.")
    chosen = choose_experiment(load_definitions(config), experiment, [arm for arm, _ in rates])
    planned = chosen.planned_units
    units = units or planned or _UNITS
    if planned is not None and units > planned:
        raise click.UsageError(f"--units is more than the experiment's `planned_units` of {planned:,}.")
    if units > MOST_UNITS and not solving:
        raise click.UsageError(f"`planned_units` is more than the {MOST_UNITS:,} that can be simulated.")
    return World(
        chosen,
        for_each_arm("--rate", dict(rates), chosen.arms),
        for_each_arm("--delay", {EVERY_ARM: 0} | dict(delays), chosen.arms),
        units=units,
        duration_ms=_WINDOWS * rules_of(chosen).window_ms if duration_ms is None else duration_ms,
        **plain,
    )
