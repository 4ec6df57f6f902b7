"""Lets go of state under `hold`, `forget_after` and `archived`, by building a smaller shard."""

from collections.abc import Generator, Iterable, Iterator
from itertools import chain

import numpy as np

from betastream.definitions.model import Experiment
from betastream.join.restating import chosen_facts, repeats
from betastream.join.retention.frozen import Frozen, FrozenExperiment, frozen_cells
from betastream.join.retention.links import are_notes, kept_by_links, lapses
from betastream.join.retention.traces import pack_traces
from betastream.join.retention.witnesses import fewest
from betastream.join.saving import last_assigned_ms
from betastream.join.shard import Shard
from betastream.join.store.layout import MATCHED, NEVER, WIPED, Array
from betastream.join.units import Units, Unmatched
from betastream.model.facts import ABSENT, LINKED, WITHDRAWN, Block
from betastream.model.routing import select
from betastream.model.tallies import ARM, GROUP, INDEX, METRIC, WIDTH, facets, name_id, pack, unpack

_SAMPLED_PAGES = 128


def _held_from_s(shard: Shard) -> int:
    """Whole seconds are rounded down, so one more makes it at least `hold`."""
    return (shard.clock_ms - shard.definitions.hold_ms) // 1000 - 1


class Sweep:
    """What a shard may let go of at its clock. Begin it before the shard changes."""

    def __init__(self, shard: Shard) -> None:
        self._shard, self._clock_ms, self._held_from_s = shard, shard.clock_ms, _held_from_s(shard)
        definitions = shard.definitions
        self._horizons_ms = np.full(len(shard.names.names), self._horizon_ms(definitions.other_experiments))
        self._horizons_ms[shard.names.codes(list(definitions.experiments))] = [
            self._horizon_ms(experiment) for experiment in definitions.experiments.values()
        ]
        self._horizons_ms[ABSENT] = -NEVER
        self._traces = _, codes, until_ms = shard.traces.unpacked(shard.names.used["id"])
        self.facts = int(np.count_nonzero(until_ms < self._horizons_ms[codes]))
        """How many can go. For those on disk it is an estimate."""
        for units, weight in shard.parts(_SAMPLED_PAGES):
            entries, nodes = self._forgotten(units)
            going = np.count_nonzero(entries) + np.count_nonzero(nodes | self._expired(units, entries))
            self.facts += int(weight * going)
        self.outbox: list[Block] = []
        """As `Shard.add` has it, once it is carried out."""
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
        return cls(shard) if forgets or shard.erased_s or held.first_read_s < _held_from_s(shard) else None

    def _horizon_ms(self, experiment: Experiment) -> int:
        if experiment.archived:
            return NEVER
        if experiment.forget_after_ms is None:
            return -NEVER
        window_ms = max(metric.window_ms for metric in experiment.all_metrics)
        return self._clock_ms - window_ms - experiment.forget_after_ms

    def _forgotten(self, units: Units) -> tuple[Array, Array]:
        """Which entries, and which nodes."""
        entries = units.entries
        horizons_ms = self._horizons_ms[entries["experiment"]]
        enrolled_or_withdrawn = (entries["arm"] != ABSENT) | (entries["flags"] & WITHDRAWN != 0)
        forgotten = (horizons_ms == NEVER) | enrolled_or_withdrawn & (entries["time_ms"] < horizons_ms)
        forgotten &= entries["flags"] & WIPED == 0
        return forgotten, forgotten[units.nodes["entry"]]

    def _expired(self, units: Units, forgotten: Array) -> Array:
        nodes = units.nodes
        matchless = units.entries["flags"][nodes["entry"]] & MATCHED == 0
        if len(linked := np.flatnonzero(nodes["kind"] & LINKED)):
            matchless[linked] |= ~kept_by_links(units, nodes.take(linked), forgotten)
        return np.asarray(matchless & (nodes["read_s"] < self._held_from_s) & (nodes["entry"] != 0))

    def carry_out(self) -> Shard:
        """A new shard with the same counts, and no trace of what was erased. The old one is unchanged."""
        *_, new = self.steps()
        assert new
        return new

    def steps(self) -> Iterator[Shard | None]:
        """The same in short steps, of which the last gives the new shard.

        That is made of what the old one has now. It may take more facts meanwhile, but no new definitions.
        """
        return self._steps(*self._shard.copies(2))

    def _steps(self, first_walk: Iterator[Units], second_walk: Iterator[Units]) -> Iterator[Shard | None]:
        old, frozen = self._shard, (yield from self._freeze(first_walk))
        new = Shard(old.definitions, self._clock_ms, frozen, old.room)
        for units in second_walk:
            (forgotten, going), entries = self._forgotten(units), units.entries
            going |= self._expired(units, forgotten) | self._unnamed_nodes(units, forgotten)[1]
            last_ms, kept = last_assigned_ms(old, entries), ~going & (units.nodes["entry"] != 0)
            repeated = (entries["arm"] != ABSENT) & ~forgotten & (last_ms > entries["time_ms"])
            self.outbox += lapses(units, forgotten, self._clock_ms // 1000)
            facts = chain(chosen_facts(units, ~forgotten, kept), repeats(units, repeated, last_ms))
            yield from self._pour(facts, new)
        yield new

    def _pour(self, parts: Iterable[Array], shard: Shard) -> Iterator[None]:
        yield
        for facts in parts:
            shard.add(select(Block(facts, self._shard.names.names)))
            yield
            while shard.has_work:
                shard.work()
                yield

    def _unnamed_nodes(self, part: Units, forgotten: Array) -> tuple[Array, Array]:
        """Forgotten units' outcomes that name no experiment, and those of them that go with the unit.

        They stay if the unit is in another experiment, or if they are recent enough to belong to an
        assignment that is still on its way. `hold` then limits them.
        """
        entries, nodes = part.entries, part.nodes
        units, enrolled = entries["unit_low"], entries["arm"] != ABSENT
        touched = (entries["experiment"] == ABSENT) & (entries["flags"] & MATCHED != 0)
        touched[0] = False
        if not touched.any():
            return np.zeros(len(nodes), bool), np.zeros(len(nodes), bool)
        touched[touched] = np.isin(units[touched], units[enrolled & forgotten])
        orphaned = touched.copy()
        orphaned[touched] = ~np.isin(units[touched], units[enrolled & ~forgotten])
        experiments = self._shard.definitions.all_experiments
        wait_ms = max(experiment.forget_after_ms or 0 for experiment in experiments)
        old = (nodes["time_ms"] < self._clock_ms - wait_ms) & ~are_notes(nodes)
        return touched[nodes["entry"]], orphaned[nodes["entry"]] & old

    def _freeze(self, walk: Iterator[Units]) -> Generator[None, None, Frozen]:
        old = self._shard
        leaving = Shard(old.definitions, self._clock_ms, room=old.room)
        latest_ms, touched = np.zeros(len(old.names.names), np.int64), np.zeros(len(old.names.names), bool)
        traces = []

        def trace(units: Array, codes: Array, last_ms: Array) -> None:
            np.maximum.at(latest_ms, codes, last_ms)
            touched[codes], ahead = True, last_ms >= self._horizons_ms[codes]
            traces.append((units[ahead], old.names.used["id"][codes[ahead]], last_ms[ahead]))

        trace(*self._traces)
        witnesses = np.zeros(0, np.int64), np.zeros(0, np.int64)
        for units in walk:
            forgotten, nodes = self._forgotten(units)
            yield from self._pour(
                chosen_facts(units, forgotten, nodes | self._unnamed_nodes(units, forgotten)[0]), leaving
            )
            gone = units.entries.compress(forgotten & (units.entries["arm"] != ABSENT))
            trace(gone["unit_low"], gone["experiment"], last_assigned_ms(old, gone))
            witnesses = fewest(
                np.append(witnesses[0], gone["experiment"]), np.append(witnesses[1], gone["unit_low"])
            )
        leaving.look_for_recounts()
        while leaving.has_work:
            leaving.work()
            leaving.look_for_recounts()
            yield
        cells = {name: np.concatenate(parts) for name, parts, _ in leaving.changes()}
        experiments, ids = dict(old.frozen.experiments), set[int]()
        for name in {*cells, *self.archives, *(old.names.names[code] for code in touched.nonzero()[0])}:
            before = experiments.get(name)
            code = old.names.codes([name])[0]
            horizon_ms = int(self._horizons_ms[code])
            archived = horizon_ms == NEVER
            parts = [
                cells.get(name, np.zeros((0, WIDTH), np.int64)),
                unpack([before.cells] if before else []),
            ]
            rows = frozen_cells(np.concatenate(parts), old.definitions.experiment(name).planned_units or 0)
            earlier = np.frombuffer(before.witnesses if before else b"", "<i8")
            sampled = np.append(earlier, witnesses[1][slice(*witnesses[0].searchsorted([code, code + 1]))])
            experiments[name] = FrozenExperiment(
                max(
                    int(latest_ms[code]) + 1 if archived else horizon_ms,
                    before.horizon_ms if before else -NEVER,
                ),
                archived,
                pack(rows),
                witnesses=b""
                if archived
                else fewest(np.zeros_like(sampled), sampled)[1].astype("<i8").tobytes(),
            )
            ids.update(rows[:, [METRIC, ARM]].ravel().tolist())
            ids.update(rows[facets(rows) == GROUP, INDEX].tolist())
        names = {*old.frozen.names, *(name for name in leaving.names.names if name_id(name) in ids)}
        return Frozen(
            experiments, sorted(names), pack_traces(*map(np.concatenate, zip(*traces, strict=True)))
        )
