"""Lets go of state under `hold`, `forget_after` and `archived`, by building a smaller shard."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from betastream.definitions.model import Experiment
from betastream.events.facts import ABSENT, CONFLICT, FACT, OUTCOME, WITHDRAWN, Block
from betastream.events.routing import select
from betastream.jit import kernel
from betastream.join.frozen import Frozen, FrozenExperiment, frozen_cells
from betastream.join.layout import MATCHED, NEVER, Array
from betastream.join.shard import Shard
from betastream.tallies import ARM, GROUP, INDEX, METRIC, WIDTH, facets, name_id, pack, unpack

_BLOCK_FACTS = 20_000


class Unmatched(NamedTuple):
    """A shard's outcomes that match no enrolment."""

    outcomes: int
    first_read_s: int


def unmatched(shard: Shard) -> Unmatched:
    return Unmatched(*_unmatched(shard.entries, shard.nodes))


@kernel
def _unmatched(entries: Array, nodes: Array) -> tuple[int, int]:
    count, first_read_s = 0, NEVER
    for node in nodes[1:]:
        if not entries[node["entry"]]["flags"] & MATCHED:
            count, first_read_s = count + 1, min(first_read_s, node["read_s"] + 0)
    return count, first_read_s


def _held_from_s(shard: Shard) -> int:
    """Whole seconds are rounded down, so one more makes it at least `hold`."""
    return (shard.clock_ms - shard.definitions.hold_ms) // 1000 - 1


def stored_facts(shard: Shard, entries: Array | None = None, nodes: Array | None = None) -> Iterator[Block]:
    """Blocks that rebuild the shard, or only the rows of it that are true in `entries` and `nodes`.

    They describe the shard as it is at each step, so take them all before changing it.
    """
    for flags in (0, WITHDRAWN):
        chosen = shard.entries["flags"] & WITHDRAWN != 0 if flags else shard.entries["arm"] != ABSENT
        for rows in _chunks(chosen if entries is None else chosen & entries):
            found = shard.entries.take(rows)
            facts = _facts_of(found)
            facts["time_ms"], facts["probability"] = found["time_ms"], found["probability"]
            facts["arm"], facts["label"] = found["arm"], found["group"]
            facts["split"], facts["read_s"] = found["split"], found["read_s"]
            facts["kind"] = flags or found["flags"] & CONFLICT
            yield Block(facts, shard.names.names)
    for rows in _chunks(shard.nodes["entry"] != 0 if nodes is None else nodes):
        found = shard.nodes.take(rows)
        facts = _facts_of(shard.entries.take(found["entry"]))
        facts["time_ms"], facts["read_s"] = found["time_ms"], found["read_s"]
        facts["arm"], facts["label"], facts["kind"] = found["arm"], found["metric"], found["kind"] | OUTCOME
        yield Block(facts, shard.names.names)


def _chunks(chosen: Array) -> Iterator[Array]:
    rows = np.flatnonzero(chosen)
    return (rows[start : start + _BLOCK_FACTS] for start in range(0, len(rows), _BLOCK_FACTS))


def _facts_of(entries: Array) -> Array:
    facts = np.zeros(len(entries), FACT)
    for field in ("unit_high", "unit_low", "experiment"):
        facts[field] = entries[field]
    return facts


class Sweep:
    """What a shard may let go of at its clock. Carry it out before the shard changes."""

    def __init__(self, shard: Shard) -> None:
        self._shard = shard
        definitions, entries, nodes = shard.definitions, shard.entries, shard.nodes
        self._horizons_ms = np.full(len(shard.names.names), self._horizon_ms(definitions.other_experiments))
        self._horizons_ms[shard.names.codes(list(definitions.experiments))] = [
            self._horizon_ms(experiment) for experiment in definitions.experiments.values()
        ]
        self._horizons_ms[ABSENT] = -NEVER
        horizons_ms = self._horizons_ms[entries["experiment"]]
        enrolled_or_withdrawn = (entries["arm"] != ABSENT) | (entries["flags"] & WITHDRAWN != 0)
        self._forgotten = (horizons_ms == NEVER) | enrolled_or_withdrawn & (entries["time_ms"] < horizons_ms)
        self._forgotten_nodes = self._forgotten[nodes["entry"]]
        matchless = entries["flags"][nodes["entry"]] & MATCHED == 0
        self._expired = matchless & (nodes["read_s"] < _held_from_s(shard))
        self._expired[0] = False
        self.facts = int(
            np.count_nonzero(self._forgotten) + np.count_nonzero(self._forgotten_nodes | self._expired)
        )
        self.archives = [
            name
            for name, experiment in definitions.experiments.items()
            if experiment.archived and name not in shard.archived
        ]

    @classmethod
    def of(cls, shard: Shard, held: Unmatched) -> "Sweep | None":
        """None where it is plain, with no scan, that nothing can go."""
        experiments = shard.definitions.all_experiments
        forgets = any(
            experiment.archived or experiment.forget_after_ms is not None for experiment in experiments
        )
        return cls(shard) if forgets or held.first_read_s < _held_from_s(shard) else None

    def _horizon_ms(self, experiment: Experiment) -> int:
        if experiment.archived:
            return NEVER
        if experiment.forget_after_ms is None:
            return -NEVER
        window_ms = max(metric.window_ms for metric in experiment.all_metrics)
        return self._shard.clock_ms - window_ms - experiment.forget_after_ms

    def carry_out(self) -> Shard:
        """A new shard with the same counts. The old one is unchanged."""
        old = self._shard
        unnamed, orphaned = self._unnamed_nodes()
        leaving = Shard(old.definitions, old.clock_ms)
        for block in stored_facts(old, self._forgotten, self._forgotten_nodes | unnamed):
            leaving.add(select(block))
        new = Shard(old.definitions, old.clock_ms, self._freeze(leaving))
        kept = ~(self._forgotten_nodes | self._expired | orphaned) & (old.nodes["entry"] != 0)
        for block in stored_facts(old, ~self._forgotten, kept):
            new.add(select(block))
        return new

    def _unnamed_nodes(self) -> tuple[Array, Array]:
        """Forgotten units' outcomes that name no experiment, and those of them that go with the unit.

        They stay if the unit is in another experiment, or if they are recent enough to belong to an
        assignment that is still on its way. `hold` then limits them.
        """
        entries, nodes = self._shard.entries, self._shard.nodes
        units, enrolled = entries["unit_low"], entries["arm"] != ABSENT
        touched = (entries["experiment"] == ABSENT) & (entries["flags"] & MATCHED != 0)
        touched[0] = False
        if not touched.any():
            return np.zeros(len(nodes), bool), np.zeros(len(nodes), bool)
        touched[touched] = np.isin(units[touched], units[enrolled & self._forgotten])
        orphaned = touched.copy()
        orphaned[touched] = ~np.isin(units[touched], units[enrolled & ~self._forgotten])
        experiments = self._shard.definitions.all_experiments
        wait_ms = max(experiment.forget_after_ms or 0 for experiment in experiments)
        old = nodes["time_ms"] < self._shard.clock_ms - wait_ms
        return touched[nodes["entry"]], orphaned[nodes["entry"]] & old

    def _freeze(self, leaving: Shard) -> Frozen:
        old = self._shard
        cells = {name: rows for name, rows, _ in leaving.changes()}
        latest_ms = int(leaving.entries["time_ms"].max())
        experiments, ids = dict(old.frozen.experiments), set[int]()
        for name in {*cells, *self.archives}:
            before = experiments.get(name)
            horizon_ms = int(self._horizons_ms[old.names.codes([name])[0]])
            archived = horizon_ms == NEVER
            parts = [
                cells.get(name, np.zeros((0, WIDTH), np.int64)),
                unpack([before.cells] if before else []),
            ]
            rows = frozen_cells(np.concatenate(parts), old.definitions.experiment(name).planned_units or 0)
            experiments[name] = FrozenExperiment(
                max(latest_ms + 1 if archived else horizon_ms, before.horizon_ms if before else -NEVER),
                archived,
                pack(rows),
            )
            ids.update(rows[:, [METRIC, ARM]].ravel().tolist())
            ids.update(rows[facets(rows) == GROUP, INDEX].tolist())
        names = {*old.frozen.names, *(name for name in leaving.names.names if name_id(name) in ids)}
        return Frozen(experiments, sorted(names))
