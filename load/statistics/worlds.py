"""The worlds in which the decisions are judged. docs/evidence.md describes each, and gives its figures."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from zlib import crc32

import numpy as np

from betastream.simulation.run import run, until_verdict
from betastream.simulation.sizing import units_an_arm
from load.statistics import figures as f
from load.statistics.scene import GUARDRAIL, Side, scene

MINUTE, HOUR = 60_000, 3_600_000
FIXED, SILENCE = 'policy = "fixed"\n', 'missing = "failure"\n'


@dataclass(frozen=True)
class Study:
    scene: Callable
    """Given the number of arms."""
    figures: list[f.Figure]
    arms: tuple[int, ...] = (2, 3, 10)
    looks: int = 16
    stop: bool = False


def measure(name, arms, runs, seed=0):
    """Each figure of a world, with what the runs gave for it."""
    study = WORLDS[name]
    world, values = study.scene(arms), [[] for _ in study.figures]
    for number in range(seed, seed + runs):
        course = run(world, study.looks, [crc32(name.encode()), arms, number], world.steer)
        looks = list(until_verdict(course) if study.stop else course)
        for figure, found in zip(study.figures, values, strict=True):
            if (value := figure.read(world, looks)) is not None:
                found.append(value)
    return list(zip(study.figures, values, strict=True))


def last(arms, others, its_own):
    return [others] * (arms - 1) + [its_own]


def step(at, factor):
    return lambda gone: np.where(gone < at, 1, factor)


def fallback(share, to_others, logs_split=True):
    """`to_others` is the weight of each arm but the control. None is an equal split."""

    def build(k):
        weights = [1 / k] * k if to_others is None else [1 - to_others * (k - 1)] + [to_others] * (k - 1)
        return scene([0.2] * k, 16_000, side=Side(share, weights, logs_split))

    return Study(build, [f.FALSE_WINNER, f.WITHHELD])


def launch(k):
    def course(gone):
        return np.where(gone < 120 / 134, 0.8 + 0.4 * gone * 134 / 120, 1)

    return scene([0.1] * k, 134_000, days=28.5, launch=(120_000, 12 * HOUR), course=course, logged=False)


def weekends(k):
    """It starts on a Saturday, so that the poor days have the most equal weights."""
    return scene(
        last(k, 0.22, 0.231), 28_000, days=14, course=lambda gone: np.where(14 * gone % 7 < 2, 7 / 11, 1)
    )


def ramp(k):
    def schedule(gone):
        rest = 0.1 if gone < 0.5 else 0.5
        return [1 - rest] + [rest / (k - 1)] * (k - 1)

    rates = [0.06] + [0.051] * (k - 1)
    return scene(rates, 32_000, course=step(0.5, 4), schedule=schedule, logged=False)


def late_orders(delivery, hours):
    def build(k):
        settings = SILENCE + 'window = "20m"'
        return scene(last(k, 0.2, 0.3), 12_000, settings, hours / 24, 5_000, delivery=delivery)

    return Study(build, [f.HELD, f.ADAPTED])


def after_a_drop(its_rate):
    """The arm before the last is far worse."""

    def build(k):
        rates = [0.16] * (k - 2) + [0.06, its_rate]
        return scene(rates, 5_000 * k, "drop_beaten = true", course=step(0.5, 1.5), opens=0.5)

    return build


def single_look(world):
    return len(world.rates) * units_an_arm(world.rates[0], world.rates[-1])


def power(low, high):
    def build(k):
        return scene(last(k, low, high), round(1.6 * k * units_an_arm(low, high)), FIXED)

    return Study(build, [f.median_size(single_look, 1.3)], arms=(2,), stop=True)


def planned(low, high):
    def build(k):
        units = k * units_an_arm(low, high)
        return scene(last(k, low, high), units, f"{FIXED}planned_units = {units}")

    return Study(build, [f.POWER.must(0.73), f.median_size(single_look, 0.8)], (2,), looks=20, stop=True)


def sound(k, settings="", rate=0.08, **departures):
    """Equal arms in five groups, with delays, and a twentieth of the outcomes unsent."""
    settings += f"groups = {list(range(5))}"
    return scene([rate] * k, 12_000, settings, delays_ms=HOUR, silent=0.05, **departures)


NULL = [f.FALSE_WINNER, f.WRONG_STATUS, f.FALSE_ALARM, f.SURE]
REFUSED = [f.FALSE_WINNER, f.ends("withheld", 0.95)]
COMPLAINTS = f"[experiments.study.metrics.{GUARDRAIL}]\n{SILENCE}better = 'lower'\nguardrail = true"
RATES = {
    "0.1": (0.001, 0.002),
    "2": (0.02, 0.026),
    "10": (0.10, 0.12),
    "25": (0.25, 0.30),
    "45": (0.45, 0.50),
    "80": (0.80, 0.84),
}

WORLDS = {
    "steady": Study(sound, [*NULL, f.alarm("drift"), f.RATE_MISSED, f.RATE_MISSED_ANYTIME]),
    "delays-in-drift": Study(partial(sound, settings=SILENCE, drift=1.5), [*NULL, f.COVERS]),
    "high-rates": Study(lambda k: scene([0.6] * k, 6_000, drift=1.55), [*NULL, f.COVERS]),
    "fallback-even": fallback(0.2, None),
    "fallback-99": fallback(0.2, 0.01),
    "fallback-no-split": fallback(0.2, 0.01, logs_split=False),
    "pinned": fallback(0.1, 0),
    "launch": Study(launch, [f.FALSE_WINNER, f.COVERS]),
    "crossovers": Study(
        lambda k: scene([0.2] * k, 12_000, FIXED + 'better = "lower"', crossovers=(0.0125, 0.125)),
        [f.FALSE_WINNER, f.WITHHELD],
    ),
    "ramp": Study(ramp, [f.CONTRADICTION, f.FALSE_WINNER, f.COVERS]),
    "weekends": Study(weekends, [f.COVERS, f.FALSE_WINNER]),
    "late-arm": Study(
        lambda k: scene(last(k, 0.08, 0.076), 80_000, course=step(0.25, 1.5), opens=0.25),
        [f.MISLED, f.FALSE_WINNER],
    ),
    "equal-after-drop": Study(after_a_drop(0.16), [f.DROPPED, f.FALSE_WINNER, f.WRONG_STATUS], (3, 10)),
    "better-after-drop": Study(after_a_drop(0.24), [f.DROPPED, f.POWER.must(0.8), f.FALSE_WINNER], (3, 10)),
    "winners-curse": Study(
        lambda k: scene(last(k, 0.1, {2: 0.12, 3: 0.13, 10: 0.15}[k]), 40_000),
        [f.POWER, f.COVERS_AT_VERDICT, f.TAKEN_BACK],
    ),
    "small-trial": Study(
        lambda k: scene(last(k, 0.1, 0.9), 40 * k, FIXED, 90), [f.POWER.must(0.95)], stop=True
    ),
    "slow-winner": Study(
        lambda k: scene(
            [0.1] + [0.13] * (k - 1),
            16_000,
            SILENCE,
            10,
            [2 * HOUR] + [30 * HOUR] * (k - 1),
            delay_spread=0.35,
        ),
        [f.NAMED_CONTROL, f.ends("withheld", 0.95)],
    ),
    "declines": Study(
        lambda k: scene(last(k, 0.1, 0.12), 8_000 * k, failures_sent=last(k, 0.03, 0.08)), REFUSED
    ),
    "slow-failures": Study(
        lambda k: scene(
            last(k, 0.1, 0.12), 16_000, "", 3, 5 * MINUTE, failure_delay_ms=23 * HOUR, delay_spread=0.5
        ),
        [f.COVERS, f.FALSE_WINNER],
    ),
    "orders-90s-late": late_orders(lambda second: second + 90, hours=1),
    "orders-5m-late": late_orders(lambda second: second + 300, hours=2),
    "orders-hourly": late_orders(lambda second: second // 3600 * 3600 + 3600, hours=9),
    "lost-exposures": Study(
        lambda k: scene([0.1] * k, 4_000 * k, FIXED + SILENCE, logged=False, unexposed=0.3), REFUSED
    ),
    "tolerated": Study(
        lambda k: scene([0.1] * k, 8_000, FIXED, conflicts=0.01, crossovers=(0.05 * k, 0.05 * k)),
        [f.alarm("conflicts", "crossovers")],
        arms=(2,),
    ),
    "guardrail": Study(
        lambda k: scene([0.1] * k, 12_000, COMPLAINTS, drift=1.5, complaints=0.05), [f.WRONG_STATUS]
    ),
    "within-margin": Study(
        lambda k: scene([0.4] * k, 8_000 * k, FIXED + "margin = 0.1"),
        [f.ends("equivalent"), f.FALSE_WINNER],
        stop=True,
    ),
    "past-margin": Study(
        lambda k: scene(last(k, 0.4, 0.445), 8_000 * k, FIXED + "margin = 0.1"),
        [f.ends("equivalent", high=0.05)],
        stop=True,
    ),
    "planned-thompson": Study(
        lambda k: scene([0.1] * k, 8_000, "planned_units = 8000", drift=1.5),
        [f.FALSE_WINNER, f.ends("inconclusive", 0.95)],
        looks=24,
        stop=True,
    ),
    **{f"power-{name}": power(*rates) for name, rates in RATES.items()},
    **{f"planned-{name}": planned(*rates) for name, rates in RATES.items()},
}
