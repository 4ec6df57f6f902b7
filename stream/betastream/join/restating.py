"""Turns units back into facts, with the shard's codes for names."""

from collections.abc import Iterator

import numpy as np

from betastream.join.enrolling import GROUP_SHIFT, SPLIT_SHIFT
from betastream.join.store.layout import OF_ROW, SPARE, WIPED, Array
from betastream.join.units import Units
from betastream.model.facts import (
    ABSENT,
    AGAIN,
    CONFLICT,
    ERASED,
    FACT,
    LINKED,
    OUTCOME,
    ROW,
    VERSION,
    WITHDRAWN,
    with_versions,
)

_BLOCK_FACTS = 20_000


def chosen_facts(units: Units, entries: Array, nodes: Array) -> Iterator[Array]:
    """Of the rows that are true in `entries` and `nodes`."""
    flags, kinds = units.entries["flags"], units.nodes["kind"]
    for found in _chunks(units.entries, entries & (units.entries["arm"] != ABSENT)):
        facts = _facts_of(found, found["flags"] & CONFLICT)
        facts["label"] = found["group"]
        for field in ("time_ms", "arm", "probability", "split", "read_s"):
            facts[field] = found[field]
        yield facts
    for found in _chunks(units.entries, entries & (flags & WITHDRAWN != 0)):
        facts = _facts_of(found, WITHDRAWN)
        facts["time_ms"] = found["time_ms"]
        yield facts
    for found in _chunks(units.entries, entries & (flags & WIPED != 0)):
        facts = _facts_of(found, WITHDRAWN | ERASED)
        facts["experiment"] = ABSENT
        yield facts
    yield from (_spares(units, found) for found in _chunks(units.nodes, nodes & (kinds == SPARE)))
    every, is_plain = np.arange(len(nodes)), kinds & (OF_ROW | LINKED | SPARE) == 0
    for chosen in (nodes & is_plain, nodes & ~is_plain & (kinds != SPARE)):
        yield from (outcomes(units, rows) for rows in _chunks(every, chosen))


def repeats(units: Units, chosen: Array, times_ms: Array) -> Iterator[Array]:
    """Facts that say that each chosen entry was assigned again, up to its time in `times_ms`."""
    for rows in _chunks(np.arange(len(chosen)), chosen):
        facts = _facts_of(units.entries.take(rows), AGAIN)
        facts["time_ms"] = times_ms[rows]
        yield facts


def outcomes(units: Units, rows: Array, with_source: bool = False) -> Array:
    """Of these nodes. They have versions if any of them needs one, or `with_source`."""
    found = units.nodes.take(rows)
    of_rows = found["kind"] & OF_ROW != 0
    kinds = found["kind"] & ~np.uint8(OF_ROW) | OUTCOME | of_rows * np.uint8(ROW)
    facts = _facts_of(units.entries.take(found["entry"]), kinds)
    facts["time_ms"], facts["read_s"] = found["time_ms"], found["read_s"]
    facts["arm"], facts["label"] = found["arm"], found["metric"]
    if not (with_source or (kinds & (ROW | LINKED)).any()):
        return facts
    versions = np.zeros(len(rows), VERSION)
    versions[of_rows] = units.rows.versions_of(rows[of_rows])
    versions["source"] = found["source"]
    return with_versions(facts, versions)


def _spares(units: Units, found: Array) -> Array:
    facts, packed = _facts_of(units.entries.take(found["entry"]), 0), found["source"]
    for field in ("time_ms", "arm", "read_s"):
        facts[field] = found[field]
    facts["label"], facts["split"] = packed >> GROUP_SHIFT, (packed >> SPLIT_SHIFT).astype(np.uint8)
    facts["probability"] = packed.astype(np.uint32).view(np.float32)
    return facts


def _chunks(table: Array, chosen: Array) -> Iterator[Array]:
    rows = np.flatnonzero(chosen)
    return (table.take(rows[start : start + _BLOCK_FACTS]) for start in range(0, len(rows), _BLOCK_FACTS))


def _facts_of(entries: Array, kinds: Array | int) -> Array:
    facts = np.zeros(len(entries), FACT)
    for field in ("unit_high", "unit_low", "experiment"):
        facts[field] = entries[field]
    facts["kind"] = kinds
    return facts
