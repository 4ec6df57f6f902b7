"""Two ways to a snapshot through the engine: from counts alone, and from a story of units."""

import numpy as np

from betastream.decode.fields.columns import build_block
from betastream.decode.names import Names
from betastream.definitions.reader import parse_definitions
from betastream.engine import Engine
from betastream.model.facts import FACT, NO_PROBABILITY, OUTCOME, SUCCESS, Block

START_MS = 1_700_000_000_000
HOUR_MS = 3_600_000


def definitions(settings):
    return parse_definitions(f"[experiments.e]\n{settings}")


def from_counts(settings, metrics=("default",), **arms):
    """Each arm is (successes, failures) or (successes, failures, missing)."""
    names = ["", "e", *metrics, *arms]
    sizes = np.array([(*counts, 0)[:3] for counts in arms.values()]).ravel()
    arm, result = np.divmod(np.repeat(np.arange(len(sizes)), sizes), 3)
    enrolled = np.zeros(len(arm), FACT)
    enrolled["unit_low"] = np.random.default_rng(0).integers(2**63, size=len(arm))
    enrolled["experiment"], enrolled["time_ms"], enrolled["probability"] = 1, START_MS, NO_PROBABILITY
    heard = enrolled[result < 2]
    heard["kind"] = OUTCOME + SUCCESS * (result[result < 2] == 0)
    enrolled["arm"] = 2 + len(metrics) + arm
    engine = Engine(definitions(settings))
    engine.advance(START_MS + 100 * HOUR_MS)
    engine.add(Block(enrolled, names))
    for code in range(len(metrics)):
        heard["label"] = 2 + code
        engine.add(Block(heard, names))
    return engine.snapshots()[0]


def weights(snapshot):
    return [arm["weight"] for arm in snapshot["arms"]]


class Story:
    """An experiment with a window of an hour, told an hour at a time."""

    def __init__(self, settings="", seed=0, window="1h"):
        self.definitions = definitions(f'window = "{window}"\n{settings}' if window else settings)
        self.engine = Engine(self.definitions)
        self.random = np.random.default_rng(seed)
        self.now_ms = START_MS
        self._units = 0
        self.unsent = []

    def enrol(
        self,
        units,
        rates,
        shares=None,
        hours=1,
        logged=True,
        lost=None,
        silent=None,
        delay_ms=None,
        group=None,
        split=None,
    ):
        """`lost` and `silent` map an arm to the share of its assignments or outcomes never sent."""
        shares = shares or dict.fromkeys(rates, 1 / len(rates))
        failures_sent = self.definitions.experiment("e").other_metrics.missing == "exclude"
        arms = self.random.choice(list(shares), units, p=list(shares.values())).tolist()
        for number, (arm, draws) in enumerate(
            zip(arms, self.random.random((units, 3)).tolist(), strict=True)
        ):
            time_ms, success = self.now_ms + int(number * hours * HOUR_MS / units), draws[0] < rates[arm]
            unit = self._units + number
            if draws[1] < (lost or {}).get(arm, 0):
                continue
            probability = shares[arm] if logged else None
            self.send("assignment", unit, time_ms, arm=arm, group=group, probability=probability, split=split)
            if draws[2] >= (silent or {}).get(arm, 0) and (success or failures_sent):
                self.send(
                    "outcome", unit, time_ms + (delay_ms(arm, success) if delay_ms else 0), success=success
                )
        self._units += units
        return self.wait(hours)

    def send(self, kind, unit, time_ms, **fields):
        self.unsent.append((kind, {"experiment": "e", "unit": unit, "timestamp": time_ms, **fields}))

    def wait(self, hours):
        self.now_ms += int(hours * HOUR_MS)
        return self

    def snapshot(self):
        self.engine.advance(self.now_ms)
        for kind in ("assignment", "outcome"):
            due = [event for its, event in self.unsent if its == kind and event["timestamp"] <= self.now_ms]
            if due:
                columns = {field: [event.get(field) for event in due] for field in set().union(*due)}
                block, rejections = build_block(
                    kind, columns, lambda _: 0, self.now_ms, Names(self.definitions)
                )
                assert not rejections
                self.engine.add(block)
        self.unsent = [(kind, event) for kind, event in self.unsent if event["timestamp"] > self.now_ms]
        return self.engine.snapshots()[0]

    def check(self, name):
        return self.snapshot()["checks"][name]
