"""Joins a sample loosely, to see how often and how soon outcomes follow assignments. It counts nothing."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from betastream.join.rules import is_early
from betastream.model.facts import CORRECTION, DAY_ALONE, OUTCOME, SUCCESS, UNSTATED, WITHDRAWN, Block


class Event(NamedTuple):
    time_ms: int
    unit: int
    kind: int
    experiment: str
    label: str


def events_of(block: Block) -> list[Event]:
    rows = block.facts[["time_ms", "unit_low", "kind", "experiment", "label"]].tolist()
    names = block.names
    return [Event(time_ms, unit, kind, names[one], names[other]) for time_ms, unit, kind, one, other in rows]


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
    early: int = 0
    leads_ms: list[int] = field(default_factory=list)
    """How long before its enrolment each outcome is dated that names its experiment and precedes it."""
    answers: defaultdict[tuple[str, str], Answers] = field(default_factory=lambda: defaultdict(Answers))


def join(written_ms: dict[Event, int], since_ms: int | None) -> Joined:
    """`written_ms` gives each event's record time.

    An enrolment written before `since_ms` gives no delay, since its first outcome may not be in the sample.
    """
    events = sorted(written_ms)
    enrolments: defaultdict[int, dict[str, Event]] = defaultdict(dict)
    for event in events:
        if not event.kind & (OUTCOME | WITHDRAWN):
            enrolments[event.unit].setdefault(event.experiment, event)
    followed = {
        enrolment
        for of_unit in enrolments.values()
        for enrolment in of_unit.values()
        if since_ms is None or written_ms[enrolment] >= since_ms
    }
    joined = Joined([enrolment.time_ms for enrolment in followed])
    answered = set()
    for time_ms, unit, kind, named, metric in (event for event in events if event.kind & OUTCOME):
        of_unit = enrolments.get(unit, {})
        experiments = of_unit.keys() & {named} if named else of_unit.keys()
        joined.outcomes += 1
        joined.matched += bool(experiments)
        belongs = False
        for experiment in experiments:
            delay_ms = time_ms - of_unit[experiment].time_ms
            if named and not kind & (UNSTATED | CORRECTION | DAY_ALONE) and delay_ms < 0:
                joined.leads_ms.append(-delay_ms)
            if is_early(kind, time_ms, of_unit[experiment].time_ms, bool(named)):
                continue
            belongs = True
            joined.answers[experiment, metric].failures += not kind & SUCCESS
            if of_unit[experiment] in followed:
                joined.answers[experiment, metric].delays_ms.setdefault(unit, max(delay_ms, 0))
                answered.add((unit, experiment))
        joined.early += bool(experiments) and not belongs
    joined.answered = len(answered)
    return joined
