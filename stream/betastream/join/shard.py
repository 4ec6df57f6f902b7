"""A shard: the facts of its share of the units, in memory or on disk, and the cells that follow from them."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import BinaryIO

import numpy as np

from betastream.definitions.model import Definitions
from betastream.join.cells import periods
from betastream.join.cells.survey import Survey
from betastream.join.cells.table import LIMIT, USED, allocate, take_changes, touch, used
from betastream.join.cells.tallying import CELLS_A_METRIC
from betastream.join.counting import (
    FORGOTTEN,
    add_facts,
    catch_up,
    close_windows,
    count_uncounted,
    uncount_units,
)
from betastream.join.defining import lay_rules, reshaped, shapes_of
from betastream.join.disk.pages import PAGE_RECORDS
from betastream.join.disk.records import Records, decode, encode
from betastream.join.disk.run import Pages, read_pages
from betastream.join.disk.runs import STEP_PAGES, Runs
from betastream.join.enrolling import settle_all
from betastream.join.hearing import FEW_EXPERIMENTS
from betastream.join.links.notes import about_whole_ids
from betastream.join.links.passing import no_news
from betastream.join.links.taking import send_news, take_whole_ids
from betastream.join.retention.frozen import Frozen
from betastream.join.retention.traces import Traces
from betastream.join.store.index import absent_units
from betastream.join.store.layout import NEVER, NO_CLOCK, SPAN, UNCOUNTED, UNDECIDED, Array, Store
from betastream.join.store.names import NameTable
from betastream.join.units import Units, Unmatched
from betastream.model import limits
from betastream.model.facts import ABSENT, ROW, Block, apart
from betastream.model.routing import select
from betastream.model.tallies import Rows
from betastream.runtime.jit import read_only

# Cells are also coarsened once they are this old, so that a small experiment need not wait for a large.
_COARSEN_MS, _COARSEN_MS_A_CELL = 600_000, 1
# Every run is asked about every new unit. With more than this, merging them can be put off no longer.
_MOST_RUNS = 24


def _temporary_file() -> BinaryIO:
    return tempfile.TemporaryFile(buffering=0)


@dataclass
class Room:
    """What a shard may use."""

    most_bytes: int = 256 << 20
    """Once its units take more memory than this, they all go to disk."""
    new_file: Callable[[], BinaryIO] = _temporary_file
    in_background: bool = False
    """Whatever has to go through its files is left to calls of `Shard.work`."""


class Shard:
    """Adding a fact twice, or facts in another order, leaves the same counts."""

    def __init__(
        self,
        definitions: Definitions,
        clock_ms: int = NO_CLOCK,
        frozen: Frozen | None = None,
        room: Room | None = None,
    ) -> None:
        self.clock_ms, self.frozen, self.room = clock_ms, frozen or Frozen(), room or Room()
        self.names, self.traces = NameTable(), Traces(self.frozen.traces)
        self.units, self.runs = Units(), Runs(self.room.new_file)
        self.cells, self.spans, self._coarsened_ms = allocate(1024, 1024), np.zeros(1, SPAN), clock_ms
        self.is_recounting = False
        self._survey: Survey | None = None
        self.names.codes(self.frozen.names)
        self.shapes = {"": ""}
        """Of the definitions that it counts by."""
        self.define(definitions)

    @property
    def store(self) -> Store:
        return self._store_of(self.units)

    @property
    def size_facts(self) -> int:
        return int(self.names.used["held"].sum()) + len(self.units.nodes) - 1 + self.runs.held.nodes

    @property
    def size_bytes(self) -> int:
        """In memory."""
        beside = self.units.size_bytes + self.runs.memory_bytes + len(self.frozen.traces)
        return beside + sum(array.nbytes for array in (self.names.used, used(self.cells), self.cells.slots))

    @property
    def is_over_its_room(self) -> bool:
        return self.units.size_bytes > self.room.most_bytes

    @property
    def closed_ms(self) -> int:
        """Windows are closed up to here, which is short of the clock while some on disk await `work`."""
        return min(self.clock_ms, self.runs.due_ms)

    @property
    def erased_s(self) -> int:
        """When the first erasure was read whose facts may still be in its files or saves, or 0."""
        return int(self.names.rows[ABSENT]["erased_s"])

    @property
    def unmatched(self) -> Unmatched:
        """Its `first_read_s` may be too early."""
        here, held = self.units.unmatched(), self.runs.held
        return Unmatched(here.outcomes + held.unmatched, min(here.first_read_s, held.first_read_s))

    def define(self, definitions: Definitions, counted: Records | None = None) -> None:
        """Count again those experiments whose cells the new definitions change.

        `counted` are units that the cells have and the shard still lacks, as an image holds them.
        """
        self.definitions = definitions
        self._rules, self._stretches = lay_rules(self.names, definitions)
        self._declared_metrics = max(len(each.all_metrics) for each in definitions.all_experiments)
        self.archived = {
            name
            for name, experiment in self.frozen.experiments.items()
            if experiment.archived and definitions.experiment(name).archived
        }
        frozen = self.names.codes(list(self.frozen.experiments))
        old, self.shapes = self.shapes, shapes_of(definitions)
        changed, names = reshaped(self.names, old, self.shapes), self.names.used
        names["horizon_ms"][frozen] = [each.horizon_ms for each in self.frozen.experiments.values()]
        names["recount"] |= changed & ((names["held"] > 0) | names["recounting"])
        if changed.any() and len(self.units.entries) > 1:
            settle_all(self.store, changed)
        if counted:
            self._catch_up(self.units, counted)
        self._begin_recount()
        self._finish()

    def add(self, block: Block, outbox: list[Block] | None = None) -> Array:
        """Returns each fact's fate: STORED, REPEATED, FORGOTTEN or IGNORED.

        `outbox` gets the facts that follow for the other ends of links, which must reach their shards.
        Leave it out only when giving a shard facts that it, or one before it, has stored.
        """
        if self.is_over_its_room:
            self.spill()
        fates = np.full(len(block.facts), FORGOTTEN, np.uint8)
        if self.archived.isdisjoint(block.names):
            self._add(block, fates, outbox)
        else:
            # Left out before their names are taken in, since no limit applies to those any more.
            is_open = np.array([name not in self.archived for name in block.names])
            rows = np.flatnonzero(is_open[block.facts["experiment"]])
            fates[rows] = self._add(select(block, rows), fates[rows], outbox)
        return fates

    def _add(self, block: Block, fates: Array, outbox: list[Block] | None) -> Array:
        facts, versions = apart(block.facts)
        codes = self.names.codes(block.names)
        if self.traces and len(barred := self.traces.bar(facts, self.names.rows["id"][codes])):
            rest = np.delete(np.arange(len(facts)), barred)
            fates[rest] = self._add(select(block, rest), fates[rest], outbox)
            return fates
        facts = read_only(facts)
        if self.runs:
            keys, store = np.empty(len(facts), np.int64), self.store
            self.load(keys[: absent_units(store.slots, store.entries, facts, keys)])
            if len(versions):
                self.load(versions["row"][facts["kind"] & ROW != 0].view(np.int64))
        chosen, rows = about_whole_ids(facts), len(versions) and int(np.count_nonzero(facts["kind"] & ROW))
        self.units.make_room(len(facts) + len(chosen), rows)
        fates[:], table = UNDECIDED, self.units.rows
        if len(chosen):
            take_whole_ids(self, facts, versions, chosen, fates, outbox)
        most_changes = len(facts) + (rows and rows + int(table.size[0]))
        owed, news = np.empty(1 + most_changes, np.int64), no_news(most_changes)
        owed[0] = 0

        def step(at: int) -> int:
            store, cells, clock_ms = self.store, self.cells, self.clock_ms
            return add_facts(store, table, cells, facts, versions, codes, clock_ms, fates, owed, news, at)

        self._run(step, len(facts))
        if owed[0]:
            self.count(owed[1 : 1 + owed[0]])
        send_news(self, news, facts, outbox)
        return fates

    def advance(self, clock_ms: int) -> None:
        if clock_ms > self.clock_ms:
            old_ms, self.clock_ms = self.clock_ms, clock_ms
            entries = len(self.units.entries)
            self._run(lambda at: close_windows(self.store, self.cells, old_ms, clock_ms, at), entries)
            self._finish()
            if old_ms == NO_CLOCK:  # until now the timeline went by when facts were read, which is as good
                self._coarsened_ms = clock_ms
            elif clock_ms - self._coarsened_ms > _COARSEN_MS + _COARSEN_MS_A_CELL * self.cells.sizes[USED]:
                self._coarsen(least_cells=1024)

    def mark_changed(self, wanted: Array) -> None:
        """Have the next `changes` give every cell of these experiments."""
        names = self.names.used
        counted = names["first_ms"] != NEVER
        counted[self.names.codes(list(self.frozen.experiments))] = True
        names["unreported"] += counted & wanted
        touch(self.cells, wanted, False)

    @property
    def withheld(self) -> Array:
        """The experiments whose cells mean nothing until their recount is done."""
        names = self.names.used
        return np.asarray(names["recount"] | names["recounting"])

    @property
    def has_changes(self) -> bool:
        return bool((self.names.used["unreported"] * ~self.withheld).any())

    def look_for_recounts(self) -> None:
        """Begin any that facts have made necessary, by overfilling a span or taking back the lead metric."""
        names = self.names.used
        lost_lead = names["lead_is_open"] & (names["lead"] != ABSENT) & (names["lead_units"] == 0)
        names["recount"] |= lost_lead & ~names["recounting"]
        self._begin_recount()
        self._finish()

    def changes(
        self, owner: int = 0, most: int | None = None
    ) -> Iterator[tuple[str, tuple[Rows, Rows], int]]:
        """Each experiment's totals and other cells that have changed since they were given, and how often.

        Forgotten units are not in them. With `most`, only that many experiments: those that changed most.
        """
        self.look_for_recounts()
        names = self.names.used
        codes = (names["unreported"] * ~self.withheld).nonzero()[0]
        if most is not None and len(codes) > most:
            codes = np.sort(codes[np.argpartition(-names["unreported"][codes], most)[:most]])
        if not len(codes):
            return
        counts, wanted = names["unreported"][codes].tolist(), np.zeros(len(names), bool)
        names["unreported"][codes], wanted[codes] = 0, True
        rows, starts = take_changes(self.cells, self.names.rows, wanted, owner)
        edges = starts[2 * codes[:, None] + np.arange(3)].tolist()
        for code, (start, middle, end), count in zip(codes.tolist(), edges, counts, strict=True):
            yield self.names.names[code], (rows[start:middle], rows[middle:end]), count

    def spill(self) -> None:
        """Move every unit that is in memory to disk. If the disk takes no more, nothing is lost."""
        if len(self.units.entries) > 1:
            experiments = set(np.bincount(self.units.entries["experiment"]).nonzero()[0].tolist())
            self.runs.add(encode(self.store, self.units.rows, self.clock_ms), experiments)
            self.runs.held.note(self.units, 1, 1)
            self.units = Units()
            self._finish()
            while len(self.runs.all) > _MOST_RUNS and self.has_work:
                self.work()

    def load(self, keys: Array) -> None:
        """Bring back the units with these `unit_low`, or that have a version of these rows.

        All the units that share a row come together, so a row is wholly in memory or wholly on disk.
        """
        while len(keys) and (records := self.runs.take(keys)):
            first_node, first_version = len(self.units.nodes), len(self.units.rows.nodes)
            self._catch_up(self.units, records)
            self.runs.held.note(self.units, first_node, -1)
            rows = self.units.rows.versions["row"][first_version : len(self.units.rows.nodes)]
            keys = np.concatenate([records.pointed_to, rows.view(np.int64)])

    def parts(
        self, most_pages: int | None = None, wanted: Array | None = None
    ) -> Iterator[tuple[Units, float]]:
        """Every unit once: those in memory, and then copies of the rest, as `Runs.walk` has them.

        The shard may change once the first part has been used.
        """
        on_disk = self.runs.walk(most_pages, wanted)
        return chain([(self.units, 1.0)], ((self._copy(records), weight) for records, weight in on_disk))

    def copies(self, count: int) -> list[Iterator[Units]]:
        """So many walks over every unit as it is now, a few at a time. The shard may change meanwhile."""
        table, *data = encode(self.store, self.units.rows, self.clock_ms)
        step = STEP_PAGES * PAGE_RECORDS
        in_memory = [(Records(table[at : at + step], *data), 1.0) for at in range(0, len(table), step)]
        walks = [chain(in_memory, self.runs.walk(None, None)) for _ in range(count)]
        return [(self._copy(records) for records, _ in walk) for walk in walks]

    def _copy(self, records: Records) -> Units:
        self._decode(units := Units(), records)
        return units

    @property
    def has_work(self) -> bool:
        return self.is_recounting or self.runs.due_ms < self.clock_ms or self.runs.needs_merging

    def work(self) -> None:
        """A short step of closing windows on disk, of a recount or of a merge."""
        if pages := self.runs.next_behind(self.clock_ms):
            self._visit(pages)
        elif self._survey:
            if not self._survey.step():
                self._count_afresh(self._survey)
        elif self.is_recounting:
            self.is_recounting = self.names.used["recounting"] = False
            self._begin_recount()
        elif self.runs.needs_merging:
            self.runs.merge_some()

    def _finish(self) -> None:
        while not (self.room.in_background and self.runs) and self.has_work:
            self.work()

    def _visit(self, pages: Pages) -> None:
        records, due_ms = read_pages([pages])[0], np.full(len(pages.numbers), NEVER)
        if len(records.table):
            places = pages.numbers.searchsorted(records.table["page"])
            np.minimum.at(due_ms, places, self._catch_up(Units(), records))
        pages.run.settle(pages.numbers, due_ms)

    def _catch_up(self, units: Units, records: Records) -> Array:
        """Add these to the units, and bring their cells up to date. Returns when each is next due."""
        owners, due_ms = self._decode(units, records), np.full(len(records.table), NEVER)

        def step(at: int) -> int:
            return catch_up(
                self._store_of(units), self.cells, records.table, owners, due_ms, self.clock_ms, at
            )

        self._run(step, len(owners))
        return due_ms

    def _decode(self, units: Units, records: Records) -> Array:
        items, first = int(records.table["items"].sum()), len(units.entries)
        units.make_room(items, items * (self.runs.held.has_rows or len(self.units.rows.nodes) > 1))
        decode(records, self._store_of(units), units.rows, owners := np.empty(items, np.int64))
        return owners[: len(units.entries) - first]

    def _begin_recount(self) -> None:
        names = self.names.used
        if not self.is_recounting and names["recount"].any():
            self._survey = Survey(names, (units.entries for units, _ in self.parts(wanted=names["recount"])))
            self.is_recounting, names["recounting"] = True, self._survey.wanted

    def _count_afresh(self, survey: Survey) -> None:
        """Empty these experiments' cells, lay their spans, and count their units: those on disk later."""
        names, entries = self.names.used, self.units.entries
        wanted = names["recounting"].copy()
        rows = np.flatnonzero(wanted[entries["experiment"]] & (entries["arm"] != ABSENT))
        entries["flags"][rows] |= UNCOUNTED
        touch(self.cells, wanted, True)
        for field in ("units", "lead_units", "recount"):
            names[field][wanted] = 0
        names["lead"][wanted & names["lead_is_open"]] = ABSENT
        self._survey, self.spans = None, periods.fresh_spans(names, self.cells, survey.sample)
        for run in self.runs.holding(wanted):
            run.owe()
        self.count(rows)

    def uncount(self, rows: Array) -> None:
        """Take these entries' units out of the cells, until `count` puts them back."""
        self._run(lambda at: uncount_units(self.store, self.cells, rows, self.clock_ms, at), len(rows))

    def count(self, rows: Array) -> None:
        self._run(lambda at: count_uncounted(self.store, self.cells, rows, self.clock_ms, at), len(rows))

    def _run(self, step: Callable[[int], int], end: int) -> None:
        """Run a kernel over a range, making room for cells whenever it stops short."""
        at, sizes = 0, self.cells.sizes
        if len(self.cells.rows) - sizes[LIMIT] < self._cells_a_step:
            self._coarsen(spans_may_change=False)
        while (at := step(at)) < end:
            self._coarsen()

    def _coarsen(self, spans_may_change: bool = True, least_cells: int = 0) -> None:
        if self.cells.sizes[USED] >= least_cells:
            if spans_may_change and not self.is_recounting:
                self.spans = periods.fresh_spans(self.names.used, self.cells)
            self.cells = periods.coarsened(self.store, self.cells, self.clock_ms, 2 * self._cells_a_step)
        self._coarsened_ms = self.clock_ms

    @property
    def _cells_a_step(self) -> int:
        """The most that one fact or entry can make. Workers together can pass the limit on metrics."""
        metrics = min(len(self.names.names), 10 * limits.METRICS + self._declared_metrics)
        return 2 * CELLS_A_METRIC * (metrics + FEW_EXPERIMENTS + 1)

    def _store_of(self, units: Units) -> Store:
        return units.store(self.names, self._rules, self._stretches, self.spans)
