"""Scenarios to count: the worked cases, and seeded ones that crowd onto every boundary of the rules."""

import json
import random
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

from tests import reference

START_MS = reference.time_ms("2026-03-02T10:00:00Z")
MINUTE_MS = 60_000
WINDOWS = {"30s": 30_000, "10m": 600_000, "1h": 3_600_000, "24h": 86_400_000}
EXPERIMENTS = ["e", "f", "7"]
# Code-point order differs from the order by number, by letter and by UTF-16.
ARMS = ["a", "B", "10", "9", "\uff5e", "\U0001f600"]
METRICS = ["default", "buy", "click"]


@dataclass
class Scenario:
    name: str
    config: str
    assignments: list[dict]
    outcomes: list[dict]
    as_of_ms: int
    expect: dict = field(default_factory=dict)
    """A worked case's stated numbers. Compare with `pick(counts, expect)`."""

    def counts(self):
        return reference.count(self.config, self.assignments, self.outcomes, self.as_of_ms)

    def until_as_of(self):
        """Without the events dated after `as_of`, as `replay` reads it."""
        assignments, outcomes = (
            [event for event in events if reference.time_of(event) <= self.as_of_ms]
            for events in (self.assignments, self.outcomes)
        )
        return Scenario(self.name, self.config, assignments, outcomes, self.as_of_ms, self.expect)


def worked_cases():
    """Some hold events dated after `as_of`, which their numbers leave out: see `until_as_of`."""
    cases = json.loads((Path(__file__).parent / "data" / "counting.json").read_text())
    return [Scenario(as_of_ms=reference.time_ms(case.pop("as_of")), **case) for case in cases]


def pick(counts, expect):
    """The part of `counts` that `expect` speaks of."""
    return {key: pick(counts[key], expect[key]) for key in expect} if isinstance(expect, dict) else counts


def scenario(seed, units=12, record_times=True):
    """With `record_times`, some events state no time and carry a "record_time" in its place."""
    rng = random.Random(seed)
    experiments = rng.sample(EXPERIMENTS, rng.randint(1, 3))
    arms = rng.sample(ARMS, rng.randint(2, 4))
    metrics = rng.sample(METRICS, rng.randint(1, 3))
    windows = rng.sample(sorted(WINDOWS), 2)
    starts = [START_MS + offset for offset in (0, 0, 1, MINUTE_MS, 10 * MINUTE_MS)]
    ends = [WINDOWS[window] for window in windows]

    def near(edges):
        return rng.choice(starts) + rng.choice(edges) + rng.choice([-1, 0, 0, 1])

    def dated(event, time_ms, stated=False):
        if record_times and not stated and rng.random() < 0.15:
            return event | {"record_time": time_ms}
        return event | {"timestamp": _spell_time(rng, time_ms)}

    def spell(name):
        return int(name) if name.isdigit() and rng.random() < 0.5 else name

    def assignment(unit):
        event = {
            "experiment": spell(rng.choice(experiments)),
            "unit": spell(unit),
            "arm": spell(rng.choice(arms)),
        }
        if rng.random() < 0.07:
            return dated(
                event | {"withdrawn": True, "arm": rng.choice([None, event["arm"]])}, near([0, *ends])
            )
        event |= _some(
            rng, 0.3, group=rng.choice(["north", "south", None]), probability=rng.choice([0.25, 0.5])
        )
        return dated(event, rng.choice(starts))

    def outcome(unit, times):
        event = {"unit": spell(unit), "success": rng.choice([True, False, 1, 0])}
        if (metric := rng.choice(metrics)) != "default" or rng.random() < 0.3:
            event["metric"] = metric
        event |= _some(rng, 0.55, experiment=spell(rng.choice([*experiments, *experiments, "elsewhere"])))
        event |= _some(rng, 0.3, arm=spell(rng.choice([*arms, "unplanned"])))
        if "experiment" in event and rng.random() < 0.2:
            return dated(event | {"correction": True}, rng.choice(times), stated=True)
        return dated(event, rng.choice(times))

    assignments, outcomes = [], []
    for number in range(units):
        unit = rng.choice([str(number), f"u{number}"])
        times = [near([-MINUTE_MS, 0, 5_000, *ends, *ends]) for _ in range(3)]  # few, so that outcomes tie
        assignments += [assignment(unit) for _ in range(rng.choice([0, 1, 1, 2, 3, 5]))]
        outcomes += [outcome(unit, times) for _ in range(rng.choice([0, 1, 1, 2, 4, 8]))]
    for events in (assignments, outcomes):
        events += rng.sample(events, len(events) // 5)
        rng.shuffle(events)
    config = _config(rng, experiments, arms, metrics, windows)
    return Scenario(f"seed {seed}", config, assignments, outcomes, near([0, *ends, *ends, 3 * max(ends)]))


def with_links(scenario, seed, hubs=False):
    """The same, with ids that are linked, erased, or withdrawn from all. A hub has about 100 links."""
    rng = random.Random(seed)
    units = sorted({str(event["unit"]) for event in scenario.assignments + scenario.outcomes})
    ids, dated = [*units, "account-1", "account-2"], {"timestamp": START_MS}
    assignments, outcomes = (
        [event | _some(rng, 0.08, same_as=rng.choice(ids)) for event in events]
        for events in (scenario.assignments, scenario.outcomes)
    )
    assignments = [
        {key: value for key, value in event.items() if key != "same_as" or not event.get("withdrawn")}
        for event in assignments
    ]
    outcomes = [event | _some(rng, 0.15, unit=rng.choice(ids[-2:])) for event in outcomes]
    pairs = [rng.sample(ids, 2) for _ in range(len(ids) // 2)]
    for hub in rng.sample(ids, 2 * hubs):
        others = [*rng.sample(ids, 4), *(f"device-{n}" for n in range(rng.randint(92, 98)))]
        pairs += [rng.sample([hub, other], 2) for other in others]
    for unit, other in pairs:
        rng.choice([assignments, outcomes]).append({"unit": unit, "same_as": other})
    for more in ({}, {"erase": True}):
        leaving = rng.sample(ids, rng.randint(0, len(ids) // 5))
        assignments += [{"unit": unit, "withdrawn": True} | more | dated for unit in leaving]
    return replace(scenario, assignments=assignments, outcomes=outcomes)


def with_stretches(scenario, seed):
    """The same, with a `start`, an `end` and `ignore` here and there, on the very times of its events."""
    rng = random.Random(seed)
    times = [
        sorted(
            {
                reference.time_of(e) + shift
                for e in events
                if {"timestamp", "record_time"} & e.keys()
                for shift in (0, 1)
            }
        )
        or [START_MS, START_MS + 1]
        for events in (scenario.assignments, scenario.outcomes)
    ]

    def ignored():
        kind = rng.choice([None, "assignment", "outcome", "outcome"])
        ends = sorted(rng.sample(times[kind == "outcome"], 2))
        metric = f', metric = "{rng.choice(METRICS)}"' * (kind == "outcome" and rng.random() < 0.5)
        return f"{{ from = {ends[0]}, to = {ends[1]}" + f', kind = "{kind}"' * bool(kind) + metric + " }"

    def ignore(share):
        return f"ignore = [{', '.join(ignored() for _ in range(rng.randint(1, 3)))}]\n" * (
            rng.random() < share
        )

    config = scenario.config.replace("[defaults]\n", "[defaults]\n" + ignore(0.2))
    for name in EXPERIMENTS:
        heading, (start, end) = f"[experiments.{name}]\n", sorted(rng.sample(times[0], 2))
        bounds = "".join(f"{key} = {ms}\n" for key, ms in _some(rng, 0.5, start=start, end=end).items())
        config = (config + heading * (heading not in config)).replace(heading, heading + bounds + ignore(0.5))
    return replace(scenario, config=config)


def changes(scenario, seed, befores=True):
    """Debezium's changes, in order, to a table whose rows end up as the scenario's outcomes.

    Earlier versions are other outcomes. Other rows end with no result, or `hidden`.
    """
    rng = random.Random(seed)
    voided = [
        rng.choice(scenario.outcomes) | rng.choice([{"success": None}, {"hidden": 1}]) for _ in range(9)
    ]
    found = []
    for number, last in enumerate(scenario.outcomes + voided):
        earlier = rng.choices(scenario.outcomes + voided, k=rng.choice([0, 1, 1, 2, 5]))
        kept = rng.choice([{}, {"unit": last["unit"]}, {"unit": last["unit"]}, last])
        before, changed_ms = None, START_MS
        for lsn, row in enumerate([*(each | kept for each in earlier), last]):
            changed_ms += rng.choice([0, 0, 1])
            source, op = {"ts_ms": changed_ms, "lsn": lsn}, "u" if before else rng.choice("cr")
            after = row | {"id": number}
            found.append({"op": op, "before": before if befores else None, "after": after, "source": source})
            before = after
    return found


def _config(rng, experiments, arms, metrics, windows):
    def rules(share):
        return _some(
            rng,
            share,
            window=rng.choice(windows),
            missing=rng.choice(["exclude", "failure"]),
            wait=rng.random() < 0.5,
            count_by=rng.choice(["received", "assigned"]),
            prior=rng.choice([[0.5, 0.5], [2, 40]]),
        )

    tables = {"defaults": rules(0.4) | {"window": windows[0]}}
    for name in rng.sample([*experiments, "idle"], rng.randint(0, len(experiments))):
        declared = [*arms[:2], "unused"]
        tables[f"experiments.{name}"] = rules(0.3) | _some(rng, 0.4, arms=declared, priors={"unused": [3, 5]})
        for metric in rng.sample([*metrics, "unheard"], rng.randint(0, 2)):
            tables[f"experiments.{name}.metrics.{metric}"] = rules(0.5)

    def toml(value):
        return json.dumps(value, ensure_ascii=False, separators=(", ", " = "))

    return "".join(
        f"[{name}]\n" + "".join(f"{key} = {toml(value)}\n" for key, value in table.items())
        for name, table in tables.items()
    )


def _some(rng, share, **fields):
    return {name: value for name, value in fields.items() if rng.random() < share}


def _spell_time(rng, time_ms):
    moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=time_ms)
    return rng.choice(
        [
            moment.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
            moment.astimezone(timezone(timedelta(hours=5, minutes=30))).isoformat(),
            (moment + timedelta(microseconds=900)).replace(tzinfo=None).isoformat(" "),
            time_ms,
            str(time_ms * 1000 + 999),
        ]
    )
