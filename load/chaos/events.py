"""Seeded events that use every counting rule, and definitions that can be edited while they flow.

Every window is either seconds long or a day long, and no unit is about a day old. So a few seconds
after the last event, no deadline is near and the counts are at rest.
"""

import json
from collections.abc import Iterator
from datetime import UTC, datetime
from random import Random
from typing import Any, NamedTuple

LONGEST_SHORT_WINDOW_S = 6
_EXPERIMENTS = ("checkout", "trial", "undeclared")
_ARMS = ("a", "b", "c")
_METRICS = (None, "purchase", "visit")
_BROKEN = (b'{"unit": "cut sho', b'{"experiment": "trial"}', b"[]", None)
_AGES_MS = (0, 0, 0, 0, 2_000, 90_000, 30 * 3_600_000)
# Around each edge: early, within the allowance for clocks, inside the windows, and after them.
_OUTCOME_OFFSETS_MS = (-70_000, -60_000, -1, 0, 0, 500, 500, 2_000, 3_000, 3_001, 6_000, 6_001, 9_000)


class Send(NamedTuple):
    after_s: float
    kind: str
    """The input topic: "assignments" or "outcomes"."""
    value: bytes | None


def definitions(random: Random) -> str:
    """The `bandit` experiment forgets its units, so it is never edited: frozen counts ignore edits."""

    def pick(*choices: object) -> str:
        return json.dumps(random.choice(choices))

    windows = "3s", f"{LONGEST_SHORT_WINDOW_S}s", "24h"
    return f"""
[defaults]
grace = "1s"

[experiments.bandit]
window = "3s"
missing = "failure"
forget_after = "2m"

[experiments.checkout]
arms = ["a", "b", "c"]
primary = "purchase"
prior = [{pick(1, 2, 3)}, {pick(1, 20)}]

[experiments.checkout.metrics.purchase]
missing = {pick("failure", "failure", "exclude")}
window = {pick(*windows)}

[experiments.trial]
window = {pick(*windows)}
wait = {pick(True, False)}
count_by = {pick("received", "assigned")}
"""


def blind_sources(topic: str) -> str:
    """Definitions to add, under which no record of that topic is an event."""
    return f"""
[[sources]]
topic = "{topic}"
kind = "outcome"
where = {{ type = "never sent" }}
unit = "unit"
success = "success"
"""


def unit_story(random: Random, number: int, now_ms: int) -> list[Send]:
    """All that one unit sends: out of order, some of it twice, now and then with rubbish between."""
    if random.random() < 0.2:
        return list(_bandit(random, f"request-{number}", now_ms))
    sends = []
    others = _second_ids(random, number)
    events = [*_participant(random, number, others, now_ms - random.choice(_AGES_MS)), *_ties(random, others)]
    for kind, event in events:
        for _ in range(random.choice((1, 1, 1, 2))):
            spelt = {"unit": random.choice((number, str(number)))} | event
            sends.append(Send(random.choice((0, 0, 4)) * random.random(), kind, json.dumps(spelt).encode()))
        if random.random() < 0.01:
            sends.append(Send(0, kind, random.choice(_BROKEN)))
    return sends


def enrolment(experiment: str, unit: str, now_ms: int) -> bytes:
    return json.dumps({"experiment": experiment, "unit": unit, "arm": "a", "timestamp": now_ms}).encode()


def _bandit(random: Random, unit: str, now_ms: int) -> Iterator[Send]:
    yield Send(0, "assignments", enrolment("bandit", unit, now_ms))
    if random.random() < 0.4:
        click = {"experiment": "bandit", "unit": unit, "success": True, "timestamp": now_ms + 100}
        yield Send(0, "outcomes", json.dumps(click).encode())


def _second_ids(random: Random, number: int) -> list[str]:
    """A neighbour may share an account, or be one. A kiosk has tens of links, and a till too many."""
    shares = {
        f"account-{number // 12}": 0.25,
        str(max(0, number - random.randrange(1, 40))): 0.1,
        f"kiosk-{number // 4_000}": 0.03,
        f"till-{number // 16_000}": 0.08,
    }
    return [other for other, share in shares.items() if random.random() < share]


def _ties(random: Random, others: list[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Like every event of a story, each may come first or last."""
    for other in others:
        yield random.choice(("assignments", "outcomes")), {"same_as": other}
    for leaving in ({}, *({"unit": other} for other in others if not other.startswith("till"))):
        if random.random() < 0.04:
            yield "assignments", leaving | {"withdrawn": True, "erase": random.random() < 0.6}


def _participant(
    random: Random, number: int, others: list[str], t0_ms: int
) -> Iterator[tuple[str, dict[str, Any]]]:
    def second(field: str, share: float) -> dict[str, str]:
        return {field: random.choice(others)} if others and random.random() < share else {}

    def dated(offset_ms: int, always: bool = False) -> dict[str, Any]:
        time_ms = t0_ms + offset_ms
        iso = datetime.fromtimestamp(time_ms // 1000, UTC).strftime(f"%FT%T.{time_ms % 1000:03d}Z")
        return {"timestamp": random.choice((iso, time_ms)) if always or random.random() < 0.95 else None}

    joined = random.sample(_EXPERIMENTS, random.choice((0, 1, 1, 1, 1, 2, 3)))
    for experiment in joined:
        for offset_ms in (0, *random.choice(((), (), (), (0,), (-1_000,), (700,)))):
            enrol = {"arm": random.choice(_ARMS), "group": f"site-{number % 3}", "probability": 1 / 3}
            yield (
                "assignments",
                {"experiment": experiment, **enrol, **dated(offset_ms), **second("same_as", 0.1)},
            )
        if random.random() < 0.03:
            yield "assignments", {"experiment": experiment, "withdrawn": True, **dated(1_000)}
    for _ in range(random.choice((0, 1, 1, 2, 4))):
        named = random.choice((None, *joined, *joined))
        correction = bool(named) and random.random() < 0.08
        outcome = {
            "experiment": named,
            "metric": random.choice(_METRICS),
            "success": random.choice((True, False, 1, 0)),
            "arm": random.choice(_ARMS) if random.random() < 0.1 else None,
            "correction": correction or None,
            **second("unit", 0.5),
            **second("same_as", 0.15),
        }
        yield "outcomes", outcome | dated(random.choice(_OUTCOME_OFFSETS_MS), always=correction)
