"""Makes the facts that a shard sends to the other ends of its units' links."""

from collections.abc import Iterator

import numpy as np

from betastream.join.links.passing import PASS, VOID, pass_on
from betastream.join.restating import outcomes
from betastream.join.store.layout import Array, Store
from betastream.join.units import Units
from betastream.model.facts import ABSENT, LINKED, OUTCOME, ROW, Facts
from betastream.model.links import ENROLLED, GONE, SAME, SHARED, notes


def passed_on(units: Units, store: Store, news: Array, read_s: int) -> Iterator[Facts]:
    """What follows from the news. The units must not have changed since."""
    passes = np.empty(2 * news[0, 0], PASS)
    while (count := pass_on(store, news, passes)) > len(passes):
        passes = np.empty(count, PASS)
    is_outcome = passes["node"][:count] != 0
    if len(found := passes[:count].compress(is_outcome)):
        yield _outcomes(units, found)
    if len(found := passes[:count].compress(~is_outcome)):
        yield told(units, found["note"], found["says"], read_s)
    items = news[1 : 1 + news[0, 0]]
    if len(shared := _ids(units.entries.take(items[items[:, 2] == SHARED, 0]))):
        yield notes(shared, shared, SHARED, read_s)  # so that its own enrolments are marked too


def told(units: Units, rows: Array, says: Array | int, read_s: int) -> Facts:
    """A note to the other end of each link whose SAME note is in these rows."""
    links = units.nodes.take(rows)
    others = np.column_stack([links["time_ms"], links["source"]])
    return notes(others, _ids(units.entries.take(links["entry"])), says, read_s)


def refusals(facts: Facts, versions: Array) -> Iterator[Facts]:
    """Answers to the links among these facts, which were turned away: their units are erased."""
    are_links = (facts["label"] == ABSENT) & np.isin(facts["kind"], (OUTCOME | SAME, OUTCOME | ENROLLED))
    if len(links := facts.compress(are_links)):
        others = np.column_stack([links["time_ms"], versions["source"][are_links]])
        yield notes(others, _ids(links), GONE, int(links["read_s"].max()))


def _outcomes(units: Units, passes: Array) -> Facts:
    facts, links = outcomes(units, passes["node"], with_source=True), units.nodes.take(passes["note"])
    facts["unit_high"], facts["unit_low"] = links["time_ms"], links["source"]
    facts["version"]["source"] = units.entries["unit_high"][links["entry"]]
    facts["kind"] |= LINKED
    # The row has gone to another unit, of which this link must learn nothing.
    for field, blank in {
        "experiment": 0,
        "arm": 0,
        "label": 0,
        "time_ms": 0,
        "kind": OUTCOME | LINKED | ROW,
    }.items():
        facts[field][passes["says"] == VOID] = blank
    return facts


def _ids(records: Array) -> Array:
    return np.column_stack([records["unit_high"], records["unit_low"]])
