"""Joins a sample loosely, to see how often and how soon outcomes follow assignments. It counts nothing."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from betastream.decode.fields.originals import Originals
from betastream.decode.fields.placeholders import without_placeholders
from betastream.join.rules import is_early
from betastream.model.facts import (
    CORRECTION,
    DAY_ALONE,
    ERASED,
    OUTCOME,
    SUCCESS,
    UNSTATED,
    WITHDRAWN,
    Block,
    hash_units,
)
from betastream.model.links import MOST_LINKS


class Event(NamedTuple):
    time_ms: int
    unit: int
    kind: int
    experiment: str
    label: str
    same_as: int | None = None


def ids_of(originals: Originals) -> list[tuple[int, int]]:
    """Each fact's `unit` and `same_as`, as half of their hashes. With no second id, both are the unit."""
    units, others = originals.values("unit"), without_placeholders(originals.values("same_as"))
    others = [unit if other is None else other for unit, other in zip(units, others, strict=True)]
    return list(
        zip(*(hash_units(list(map(str, ids)))[:, 1].tolist() for ids in (units, others)), strict=True)
    )


def events_of(block: Block, originals: Originals) -> list[Event]:
    rows, names = block.facts[["time_ms", "kind", "experiment", "label"]].tolist(), block.names
    return [
        Event(time_ms, unit, kind, names[experiment], names[label], same_as)
        for (time_ms, kind, experiment, label), (unit, same_as) in zip(rows, ids_of(originals), strict=True)
    ]


@dataclass
class Answers:
    """What followed the enrolments of one experiment, for one metric."""

    delays_ms: dict[int, int] = field(default_factory=dict)
    """From each unit's enrolment to its first outcome that is not early."""
    failures: int = 0


@dataclass
class Joined:
    enrolled_ms: list[int] = field(default_factory=list)
    answered: int = 0
    outcomes: int = 0
    matched: int = 0
    through_links: int = 0
    """Those of `matched` that match under no id of their own."""
    links: int = 0
    shared_ids: int = 0
    """They have too many links to pass an outcome along."""
    early: int = 0
    leads_ms: list[int] = field(default_factory=list)
    """How long before its enrolment each outcome is dated that names its experiment and precedes it."""
    answers: defaultdict[tuple[str, str], Answers] = field(default_factory=lambda: defaultdict(Answers))


def join(written_ms: dict[Event, int], links: set[tuple[int, int]], since_ms: int | None) -> Joined:
    """`written_ms` gives each event's record time.

    An enrolment written before `since_ms` gives no delay, since its first outcome may not be in the sample.
    """
    erased = {event.unit for event in written_ms if event.kind == WITHDRAWN | ERASED}
    events = sorted(event for event in written_ms if {event.unit, event.same_as or event.unit} - erased)
    linked: defaultdict[int, set[int]] = defaultdict(set)
    for one, other in filter(erased.isdisjoint, links):
        linked[one].add(other)
        linked[other].add(one)
    passing = {unit: others for unit, others in linked.items() if len(others) <= MOST_LINKS}
    enrolments: defaultdict[int, dict[str, Event]] = defaultdict(dict)
    for event in events:
        if not (event.kind & (OUTCOME | WITHDRAWN) or event.unit in erased):
            enrolments[event.unit].setdefault(event.experiment, event)
    followed = {
        enrolment
        for of_unit in enrolments.values()
        for enrolment in of_unit.values()
        if since_ms is None or written_ms[enrolment] >= since_ms
    }
    joined = Joined([enrolment.time_ms for enrolment in followed])
    joined.links, joined.shared_ids = sum(map(len, linked.values())) // 2, len(linked) - len(passing)
    answered = set()
    for time_ms, unit, kind, named, metric, same_as in (event for event in events if event.kind & OUTCOME):
        own = {unit, same_as or unit}
        reached = [
            enrolment
            for each in own.union(*(passing.get(each, ()) for each in own))
            for enrolment in enrolments.get(each, {}).values()
            if named in ("", enrolment.experiment)
        ]
        joined.outcomes += 1
        joined.matched += bool(reached)
        joined.through_links += bool(reached) and all(each.unit not in own for each in reached)
        belongs = False
        for enrolment in reached:
            delay_ms = time_ms - enrolment.time_ms
            if named and not kind & (UNSTATED | CORRECTION | DAY_ALONE) and delay_ms < 0:
                joined.leads_ms.append(-delay_ms)
            if is_early(kind, time_ms, enrolment.time_ms, bool(named)):
                continue
            belongs, answers = True, joined.answers[enrolment.experiment, metric]
            answers.failures += not kind & SUCCESS
            if enrolment in followed:
                answers.delays_ms.setdefault(enrolment.unit, max(delay_ms, 0))
                answered.add(enrolment)
        joined.early += bool(reached) and not belongs
    joined.answered = len(answered)
    return joined
