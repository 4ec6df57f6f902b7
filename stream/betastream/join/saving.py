"""Turns a shard back into facts, for its changelog or for a smaller shard."""

from collections.abc import Iterator

import numpy as np

from betastream.join.shard import Shard
from betastream.join.store.layout import OF_ROW, Array
from betastream.join.units import Units
from betastream.model.facts import ABSENT, CONFLICT, FACT, OUTCOME, ROW, WITHDRAWN, Block, with_versions

_BLOCK_FACTS = 20_000


def stored_facts(shard: Shard) -> Iterator[Block]:
    """Blocks that rebuild the shard. Each is made as it is taken, so take all before changing the shard."""
    for units, _ in shard.parts():
        for facts in chosen_facts(units, np.ones(len(units.entries), bool), units.nodes["entry"] != 0):
            yield Block(facts, shard.names.names)
    yield from repeats_mark(shard)


def repeats_mark(shard: Shard) -> list[Block]:
    """An assignment to no experiment, which says that any unit may have been assigned again up to its time.

    It stands for all the repeated exposures, which would swell the changelog.
    """
    mark = np.zeros(1, FACT)
    mark["time_ms"] = latest_ms = shard.names.used["again_ms"].max()
    return [Block(mark, [""])] if latest_ms else []


def last_assigned_ms(shard: Shard, entries: Array) -> Array:
    """For each enrolled entry, a time that none of its assignments is dated after."""
    again_ms = shard.names.used["again_ms"]
    seen_ms = np.minimum(entries["again_s"] * np.int64(1000), again_ms[entries["experiment"]])
    bound_ms = np.maximum(seen_ms, again_ms[ABSENT])
    repeated = (entries["again_s"] != 0) | (again_ms[ABSENT] != 0)
    return np.where(repeated, np.maximum(bound_ms, entries["time_ms"]), entries["time_ms"])


def chosen_facts(units: Units, entries: Array, nodes: Array) -> Iterator[Array]:
    """Of the rows that are true in `entries` and `nodes`, with the shard's codes for names."""
    yield from assignments(units, entries & (units.entries["arm"] != ABSENT))
    for facts in assignments(units, entries & (units.entries["flags"] & WITHDRAWN != 0)):
        facts["kind"] = WITHDRAWN
        yield facts
    of_rows = units.nodes["kind"] & OF_ROW != 0
    for rows in _chunks(nodes & ~of_rows):
        yield _outcomes(units, rows, OUTCOME)
    for rows in _chunks(nodes & of_rows):
        yield with_versions(_outcomes(units, rows, OUTCOME | ROW), units.rows.versions_of(rows))


def assignments(units: Units, chosen: Array, times_ms: Array | None = None) -> Iterator[Array]:
    """The first of each chosen entry, or a copy of it at the entry's time in `times_ms`."""
    for rows in _chunks(chosen):
        found = units.entries.take(rows)
        facts = _facts_of(found)
        facts["time_ms"] = found["time_ms"] if times_ms is None else times_ms[rows]
        facts["arm"], facts["label"], facts["kind"] = found["arm"], found["group"], found["flags"] & CONFLICT
        for field in ("probability", "split", "read_s"):
            facts[field] = found[field]
        yield facts


def _outcomes(units: Units, rows: Array, kind: int) -> Array:
    found = units.nodes.take(rows)
    facts = _facts_of(units.entries.take(found["entry"]))
    facts["time_ms"], facts["read_s"] = found["time_ms"], found["read_s"]
    facts["arm"], facts["label"] = found["arm"], found["metric"]
    facts["kind"] = found["kind"] & ~np.uint8(OF_ROW) | kind
    return facts


def _chunks(chosen: Array) -> Iterator[Array]:
    rows = np.flatnonzero(chosen)
    return (rows[start : start + _BLOCK_FACTS] for start in range(0, len(rows), _BLOCK_FACTS))


def _facts_of(entries: Array) -> Array:
    facts = np.zeros(len(entries), FACT)
    for field in ("unit_high", "unit_low", "experiment"):
        facts[field] = entries[field]
    return facts
