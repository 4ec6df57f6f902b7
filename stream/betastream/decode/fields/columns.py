"""The rules for an event's fields, applied to whole columns. Records and files both pass through here."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from betastream.decode.fields.draft import NO, UNSET, YES, Draft, RecordTimes
from betastream.decode.fields.events import Events, Links
from betastream.decode.fields.ids import Hashes
from betastream.decode.names import Names
from betastream.decode.rejections import Rejection
from betastream.definitions.mapping import Kind
from betastream.model import facts as fact
from betastream.model.facts import ABSENT, Block
from betastream.model.routing import concatenate

_ERASES_ALL = "`experiment` must be left out of an erasure, which takes the unit out of every experiment"


def read_events(
    kind: Kind, columns: Mapping[str, Any], record_times_ms: RecordTimes, now_ms: int, names: Names
) -> Events:
    """`columns` holds a list of plain values for each field, with None for absent; a column may be left out.

    Any may be Compact instead. Times may be an array of milliseconds, and other fields but the ids Repeats.
    `record_times_ms` dates the rows that it is given, which state no time.
    """
    rows = Draft(columns, names)
    units = rows.read_units()
    links = _read_links(rows, units, now_ms) if rows.has("same_as") else None
    if kind == "link":
        rows.wanted[:] = False
    else:
        (_read_assignments if kind == "assignment" else _read_outcomes)(rows, record_times_ms, now_ms)
        rows.admit("group" if kind == "assignment" else "metric")
    facts, good = rows.facts, rows.good()
    facts["read_s"] = now_ms // 1000
    if links:
        # An erasure leaves no link behind, and erases only its `unit`.
        erased = facts["kind"] == fact.WITHDRAWN | fact.ERASED
        links = links.keep((good & ~erased)[links.rows])
    places = (good & rows.wanted).nonzero()[0]
    block = Block(facts if len(places) == len(facts) else facts.take(places), rows.codes.names)
    bare = int(np.count_nonzero(good)) - len(places)
    return Events(block, places, sorted(rows.faults.values()), links, bare)


def build_block(
    kind: Kind, columns: Mapping[str, Any], record_times_ms: RecordTimes, now_ms: int, names: Names
) -> tuple[Block, list[Rejection]]:
    """As `read_events`, for a caller that need not trace a fact to its row."""
    events = read_events(kind, columns, record_times_ms, now_ms, names)
    if not events.links:
        return events.block, events.rejections
    return concatenate([events.block, events.echoes()[0], events.links.ends()[0]]), events.rejections


def _read_links(rows: Draft, units: Hashes, now_ms: int) -> Links:
    """A row that is only a link has no other field read."""
    named, others = rows.read_second_ids()
    bare = ~(rows.present("arm") | rows.present("success"))
    for flag in filter(rows.has, ("withdrawn", "erase")):
        bare &= np.isin(rows.flags(flag), (NO, UNSET))
    if np.count_nonzero(idle := bare & ~named):
        rows.reject(
            idle & rows.present("same_as"),
            "missing_field",
            lambda row: f"{rows.stands_in('same_as', row)}, and there is neither an `arm` nor a `success`",
        )
    rows.wanted &= ~(bare & named)
    links = Links(named.nonzero()[0], units.compress(named, 0), others, now_ms // 1000)
    differ = links.units != others
    return links.keep(differ[:, 0] | differ[:, 1])


def _read_assignments(rows: Draft, record_times_ms: RecordTimes, now_ms: int) -> None:
    experiment, arm, group = rows.names("experiment"), rows.names("arm"), rows.names("group")
    enrolling = np.ones(rows.count, np.bool_)
    if rows.has("withdrawn") or rows.has("erase"):
        withdrawn, erased = rows.flags("withdrawn") == YES, rows.flags("erase") == YES
        rows.require(erased & ~withdrawn, "withdrawn", " to be true in an erasure, which cannot be undone")
        rows.reject(erased & (experiment != ABSENT), "invalid_field", lambda _: _ERASES_ALL)
        rows.facts["kind"], enrolling = withdrawn * fact.WITHDRAWN | erased * fact.ERASED, ~withdrawn
        arm, group = np.where(withdrawn, ABSENT, arm), np.where(withdrawn, ABSENT, group)
    rows.require(enrolling & (experiment == ABSENT), "experiment")
    rows.require(enrolling & (arm == ABSENT), "arm")
    rows.read_times(record_times_ms, now_ms)
    rows.read_probabilities()
    rows.read_splits()
    rows.facts["experiment"], rows.facts["arm"], rows.facts["label"] = experiment, arm, group


def _read_outcomes(rows: Draft, record_times_ms: RecordTimes, now_ms: int) -> None:
    success = rows.flags("success")
    rows.require(success == UNSET, "success")
    experiment, metric = rows.names("experiment"), rows.names("metric")
    if rows.has("arm"):
        rows.facts["arm"] = rows.names("arm", where=experiment != ABSENT)
    unstated = rows.read_times(record_times_ms, now_ms)
    kind = fact.OUTCOME | success * fact.SUCCESS | unstated * np.uint8(fact.UNSTATED)
    kind = kind | rows.days() * np.uint8(fact.DAY_ALONE)
    if rows.has("correction"):
        correction = rows.flags("correction") == YES
        rows.require(correction & (experiment == ABSENT), "experiment", " in a correction")
        rows.require(correction & unstated, "timestamp", " in a correction")
        kind = kind | correction * np.uint8(fact.CORRECTION)
    rows.facts["kind"], rows.facts["experiment"] = kind, experiment
    rows.facts["label"] = np.where(metric, metric, rows.codes.code(fact.DEFAULT_METRIC))
    rows.facts["probability"] = fact.NO_PROBABILITY
