"""Snapshots from the real engine, on seeded traffic."""

import time
from copy import deepcopy
from pathlib import Path

import numpy as np
import orjson

from betastream.decode.fields.columns import build_block
from betastream.decode.names import Names
from betastream.definitions.reader import parse_definitions
from betastream.engine import Engine
from betastream.model.instants import iso

HOUR_MS = 3_600_000

CONVERSIONS = """
[experiments.checkout]
arms = ["blue", "control", "green"]
control = "control"
missing = "failure"
window = "2h"
"""


def now_ms():
    return int(time.time() * 1000)


def fresh(snapshot):
    return snapshot | {"as_of": iso(now_ms())}


def judged(snapshot, statuses=None, **verdict):
    """A copy with these statuses, each of which costs its arm all weight, and these fields of the verdict."""
    copy = deepcopy(snapshot)
    for arm in copy["arms"]:
        status = (statuses or {}).get(arm["arm"], "competing")
        arm.update(status=status, weight=arm["weight"] * (status == "competing"))
    copy["verdict"].update(verdict)
    copy["winner"] = copy["winner"] if copy["verdict"]["state"] == "winner" else None
    return copy


def first_release():
    """A snapshot as the first release stored it. Blue has won."""
    return orjson.loads((Path(__file__).parent / "first-release.json").read_bytes())


def snapshots(rates, config="", experiment="checkout", units=600, steps=4, groups=(), end_ms=None):
    """One snapshot an hour, the last at `end_ms`. Each hour's `units` follow the weights before it."""
    definitions = parse_definitions(config)
    names = Names(definitions)
    engine = Engine(definitions, names)
    random = np.random.default_rng(7)
    arms, weights, made = list(rates), np.full(len(rates), 1 / len(rates)), []
    end_ms = end_ms or now_ms()
    for step in range(steps):
        as_of_ms = end_ms - (steps - 1 - step) * HOUR_MS
        drawn = random.choice(len(arms), units, p=weights)
        common = {
            "experiment": [experiment] * units,
            "unit": [f"{step}-{unit}" for unit in range(units)],
            "timestamp": random.integers(as_of_ms - HOUR_MS, as_of_ms, units).tolist(),
        }
        assignments = common | {"arm": [arms[arm] for arm in drawn], "probability": weights[drawn].tolist()}
        if groups:
            assignments["group"] = random.choice(groups, units).tolist()
        succeeded = (random.random(units) < np.array(list(rates.values()))[drawn]).tolist()
        outcomes = common | {"success": succeeded}
        reported = {field: values[: units * 19 // 20] for field, values in outcomes.items()}
        engine.advance(as_of_ms)
        for kind, columns in (("assignment", assignments), ("outcome", reported)):
            block, rejections = build_block(kind, columns, lambda _: end_ms, end_ms, names)
            assert not rejections
            engine.add(block)
        made.append(next(each for each in engine.snapshots() if each["experiment"] == experiment))
        published = {arm["arm"]: arm["weight"] for arm in made[-1]["arms"]}
        weights = np.array([published.get(arm, 0) for arm in arms])
        weights /= weights.sum()
    return made
