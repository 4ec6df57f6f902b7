"""Lets go of state under `hold`, `forget_after` and `archived`, by building a smaller shard."""

from itertools import chain
from typing import NamedTuple

import numpy as np

from betastream.definitions.model import Experiment
from betastream.join.retention.frozen import Frozen, FrozenExperiment, frozen_cells
from betastream.join.retention.traces import pack_traces
from betastream.join.saving import assignments, chosen_facts, last_assigned_ms
from betastream.join.shard import Shard
from betastream.join.store.layout import MATCHED, NEVER, Array
from betastream.model.facts import ABSENT, WITHDRAWN
from betastream.model.routing import select
from betastream.model.tallies import ARM, GROUP, INDEX, METRIC, WIDTH, facets, name_id, pack, unpack
from betastream.runtime.jit import kernel, widened


class Unmatched(NamedTuple):
    """A shard's outcomes that match no enrolment."""

    outcomes: int
    first_read_s: int
    """Of those, and of the voids that rows have left."""


def unmatched(shard: Shard) -> Unmatched:
    return Unmatched(*_unmatched(shard.entries, shard.nodes))


@kernel
def _unmatched(entries: Array, nodes: Array) -> tuple[int, int]:
    count, first_read_s = 0, NEVER
    for node in nodes[1:]:
        if not entries[node["entry"]]["flags"] & MATCHED:
            count, first_read_s = (
                count + (node["metric"] != ABSENT),
                min(first_read_s, widened(node["read_s"])),
            )
    return count, first_read_s


def _held_from_s(shard: Shard) -> int:
    """Whole seconds are rounded down, so one more makes it at least `hold`."""
    return (shard.clock_ms - shard.definitions.hold_ms) // 1000 - 1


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
        self._traces = _, codes, until_ms = shard.traces.unpacked(shard.names.used["id"])
        self.facts = int(np.count_nonzero(until_ms < self._horizons_ms[codes])) + int(
            np.count_nonzero(self._forgotten) + np.count_nonzero(self._forgotten_nodes | self._expired)
        )
        self.archives = [
            name
            for name, experiment in definitions.experiments.items()
            if experiment.archived and name not in shard.archived
        ]

    @classmethod
    def of(cls, shard: Shard, held: Unmatched) -> Sweep | None:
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
        for block in chosen_facts(old, self._forgotten, self._forgotten_nodes | unnamed):
            leaving.add(select(block))
        last_ms, enrolled = last_assigned_ms(old), old.entries["arm"] != ABSENT
        new = Shard(old.definitions, old.clock_ms, self._freeze(leaving, enrolled & self._forgotten, last_ms))
        again = assignments(old, enrolled & ~self._forgotten & (last_ms > old.entries["time_ms"]), last_ms)
        kept = ~(self._forgotten_nodes | self._expired | orphaned) & (old.nodes["entry"] != 0)
        for block in chain(chosen_facts(old, ~self._forgotten, kept), again):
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

    def _freeze(self, leaving: Shard, gone: Array, last_ms: Array) -> Frozen:
        old = self._shard
        cells = {name: np.concatenate(parts) for name, parts, _ in leaving.changes()}
        found = old.entries["unit_low"][gone], old.entries["experiment"][gone], last_ms[gone]
        units, codes, last_ms = map(np.concatenate, zip(found, self._traces, strict=True))
        latest_ms = np.zeros(len(old.names.names), np.int64)
        np.maximum.at(latest_ms, codes, last_ms)
        experiments, ids = dict(old.frozen.experiments), set[int]()
        for name in {*cells, *self.archives, *(old.names.names[code] for code in np.unique(codes))}:
            before = experiments.get(name)
            code = old.names.codes([name])[0]
            horizon_ms = int(self._horizons_ms[code])
            archived = horizon_ms == NEVER
            parts = [
                cells.get(name, np.zeros((0, WIDTH), np.int64)),
                unpack([before.cells] if before else []),
            ]
            rows = frozen_cells(np.concatenate(parts), old.definitions.experiment(name).planned_units or 0)
            experiments[name] = FrozenExperiment(
                max(
                    int(latest_ms[code]) + 1 if archived else horizon_ms,
                    before.horizon_ms if before else -NEVER,
                ),
                archived,
                pack(rows),
            )
            ids.update(rows[:, [METRIC, ARM]].ravel().tolist())
            ids.update(rows[facets(rows) == GROUP, INDEX].tolist())
        names = {*old.frozen.names, *(name for name in leaving.names.names if name_id(name) in ids)}
        ahead = last_ms >= self._horizons_ms[codes]
        traces = pack_traces(units[ahead], old.names.used["id"][codes[ahead]], last_ms[ahead])
        return Frozen(experiments, sorted(names), traces)
