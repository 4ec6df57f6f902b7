"""A shard: the facts of its share of the units, and the cells that follow from them."""

from collections.abc import Callable, Iterator

import numpy as np

from betastream.definitions.model import Definitions, Experiment, Metric
from betastream.errors import BetastreamError
from betastream.join.cells import periods
from betastream.join.cells.table import LIMIT, USED, allocate, take_changes, touch, used
from betastream.join.cells.tallying import CELLS_A_METRIC
from betastream.join.counting import FORGOTTEN, add_facts, close_windows, count_uncounted
from betastream.join.hearing import FEW_EXPERIMENTS
from betastream.join.retention.frozen import Frozen
from betastream.join.retention.traces import Traces
from betastream.join.rows import RowTable
from betastream.join.store.index import MAX_ENTRIES, reindex
from betastream.join.store.layout import (
    ENTRIES,
    ENTRY,
    NEVER,
    NO_CLOCK,
    NODE,
    NODES,
    PAGE,
    RULE,
    SPAN,
    UNCOUNTED,
    Array,
    Store,
    blank,
    with_room,
)
from betastream.join.store.names import NameTable
from betastream.model import limits
from betastream.model.facts import ABSENT, Block, apart
from betastream.model.routing import select
from betastream.model.tallies import Rows

_MAX_LOAD = 0.7
_NO_ROWS = np.zeros(0, np.int64)
# Cells are also coarsened once they are this old, so that a small experiment need not wait for a large.
_COARSEN_MS, _COARSEN_MS_A_CELL = 600_000, 1


def counting_rules(experiment: Experiment) -> dict[str, tuple[int, bool, bool, bool]]:
    """The rule for undeclared metrics, under no name, and then those of the metrics that stand apart."""

    def rule_of(metric: Metric) -> tuple[int, bool, bool, bool]:
        return metric.window_ms, metric.missing == "failure", metric.wait, metric.count_by == "assigned"

    other, metrics = rule_of(experiment.other_metrics), experiment.implied | experiment.metrics
    own = {name: rule_of(each) for name, each in metrics.items() if each.guardrail or rule_of(each) != other}
    return {"": other} | own


def _shape(experiment: Experiment) -> object:
    """All of the definitions that the cells depend on."""
    return counting_rules(experiment), experiment.sure_primary, experiment.planned_units


class Shard:
    """Adding a fact twice, or facts in another order, leaves the same counts."""

    def __init__(
        self, definitions: Definitions, clock_ms: int = NO_CLOCK, frozen: Frozen | None = None
    ) -> None:
        self.clock_ms = clock_ms
        self.frozen = frozen or Frozen()
        self.names, self.rows, self.traces = NameTable(), RowTable.empty(), Traces(self.frozen.traces)
        self._store = Store(
            sizes=np.ones(2, np.int64),
            entries=blank(PAGE, ENTRY),
            slots=blank(4 * PAGE, np.uint32),
            due_ms=np.full(2, NEVER),
            nodes=blank(PAGE, NODE),
            names=self.names.rows,
            text=self.names.text,
            rules=np.zeros(1, RULE),
            spans=np.zeros(1, SPAN),
        )
        self._cells, self._coarsened_ms = allocate(1024, 1024), clock_ms
        self.names.codes(self.frozen.names)
        self.definitions = definitions
        self.define(definitions)

    @property
    def store(self) -> Store:
        if self._store.names is not self.names.rows or self._store.text is not self.names.text:
            self._store = self._store._replace(names=self.names.rows, text=self.names.text)
        return self._store

    @property
    def entries(self) -> Array:
        return self._store.entries[: self._store.sizes[ENTRIES]]

    @property
    def nodes(self) -> Array:
        return self._store.nodes[: self._store.sizes[NODES]]

    @property
    def size_facts(self) -> int:
        return int(self.names.used["units"].sum()) + len(self.nodes) - 1

    @property
    def size_bytes(self) -> int:
        arrays = (self.entries, self.nodes, self._store.slots, self.names.used, used(self._cells))
        beside = self.rows.size_bytes + len(self.frozen.traces)
        return beside + sum(array.nbytes for array in (*arrays, self._cells.slots))

    def define(self, definitions: Definitions) -> None:
        """Count again those experiments whose cells the new definitions change."""
        old, self.definitions = self.definitions, definitions
        experiments, other = definitions.experiments, definitions.other_experiments
        rules, firsts, owns = self._rules_of(other), [], []
        self.names.undeclared = {"own_rules": len(rules) - 1, "planned_units": other.planned_units or 0}
        for experiment in experiments.values():
            its_rules = self._rules_of(experiment)
            firsts.append(len(rules))
            owns.append(len(its_rules) - 1)
            rules += its_rules
        self._store = self._store._replace(rules=np.array(rules, RULE))
        self._declared_metrics = max(len(each.all_metrics) for each in definitions.all_experiments)
        leads = self.names.codes([experiment.sure_primary or "" for experiment in experiments.values()])
        declared, either = (
            self.names.codes(list(experiments)),
            list(old.experiments.keys() | experiments.keys()),
        )
        frozen, compared = self.names.codes(list(self.frozen.experiments)), self.names.codes(either)
        self.archived = {
            name
            for name, experiment in self.frozen.experiments.items()
            if experiment.archived and definitions.experiment(name).archived
        }
        names = self.names.used
        names["first_rule"], names["lead_is_open"] = 0, True
        for field, value in self.names.undeclared.items():
            names[field] = value
        names["first_rule"][declared], names["own_rules"][declared] = firsts, owns
        names["planned_units"][declared] = [each.planned_units or 0 for each in experiments.values()]
        names["lead_is_open"][declared], names["lead"][declared[leads > 0]] = leads == 0, leads[leads > 0]
        names["horizon_ms"][frozen] = [each.horizon_ms for each in self.frozen.experiments.values()]
        changed = np.full(len(names), _shape(old.other_experiments) != _shape(other))
        changed[compared] = [
            _shape(old.experiment(name)) != _shape(definitions.experiment(name)) for name in either
        ]
        self._recount(changed)

    def add(self, block: Block) -> Array:
        """Returns each fact's fate: STORED, REPEATED, FORGOTTEN or IGNORED."""
        fates = np.full(len(block.facts), FORGOTTEN, np.uint8)
        if self.archived.isdisjoint(block.names):
            self._add(block, fates)
        else:
            # Left out before their names are taken in, since no limit applies to those any more.
            is_open = np.array([name not in self.archived for name in block.names])
            rows = np.flatnonzero(is_open[block.facts["experiment"]])
            fates[rows] = self._add(select(block, rows), fates[rows])
        return fates

    def _add(self, block: Block, fates: Array) -> Array:
        facts, versions = apart(block.facts)
        codes = self.names.codes(block.names)
        if self.traces and len(barred := self.traces.bar(facts, self.names.rows["id"][codes])):
            rows = np.delete(np.arange(len(facts)), barred)
            fates[rows] = self._add(select(block, rows), fates[rows])
            return fates
        facts = facts.view()
        facts.flags.writeable = False  # as those from Kafka are, so that one compiled kernel serves all
        self._make_room(len(facts))
        if len(versions):
            self.rows = self.rows.with_room(len(versions))
        owed = np.empty(1 + len(facts) + (self.rows.size[0] if len(versions) else 0), np.int64)
        owed[0] = 0

        def step(at: int) -> int:
            store, clock_ms = self.store, self.clock_ms
            return add_facts(store, self.rows, self._cells, facts, versions, codes, clock_ms, fates, owed, at)

        self._run(step, len(facts))
        if owed[0]:
            self._count(owed[1 : 1 + owed[0]])
        return fates

    def advance(self, clock_ms: int) -> None:
        if clock_ms > self.clock_ms:
            old_ms, self.clock_ms = self.clock_ms, clock_ms
            self._run(
                lambda at: close_windows(self.store, self._cells, old_ms, clock_ms, at), len(self.entries)
            )
            if clock_ms - self._coarsened_ms > _COARSEN_MS + _COARSEN_MS_A_CELL * self._cells.sizes[USED]:
                self._coarsen(least_cells=1024)

    def mark_changed(self, wanted: Array) -> None:
        """Have the next `changes` give every cell of these experiments."""
        names = self.names.used
        counted = names["units"] > 0
        counted[self.names.codes(list(self.frozen.experiments))] = True
        names["unreported"] += counted & wanted
        touch(self._cells, wanted, False)

    @property
    def has_changes(self) -> bool:
        return bool(self.names.used["unreported"].any())

    def changes(
        self, owner: int = 0, most: int | None = None
    ) -> Iterator[tuple[str, tuple[Rows, Rows], int]]:
        """Each experiment's totals and other cells that have changed since they were given, and how often.

        Forgotten units are not in them. With `most`, only that many experiments: those that changed most.
        """
        names = self.names.used
        lost_lead = names["lead_is_open"] & (names["lead"] != ABSENT) & (names["lead_units"] == 0)
        self._recount(names["recount"] | lost_lead)
        codes = names["unreported"].nonzero()[0]
        if most is not None and len(codes) > most:
            codes = np.sort(codes[np.argpartition(-names["unreported"][codes], most)[:most]])
        if not len(codes):
            return
        counts, wanted = names["unreported"][codes].tolist(), np.zeros(len(names), bool)
        names["unreported"][codes], wanted[codes] = 0, True
        rows, starts = take_changes(self._cells, self.names.rows, wanted, owner)
        edges = starts[2 * codes[:, None] + np.arange(3)].tolist()
        for code, (start, middle, end), count in zip(codes.tolist(), edges, counts, strict=True):
            yield self.names.names[code], (rows[start:middle], rows[middle:end]), count

    def _rules_of(self, experiment: Experiment) -> list[tuple[int, int, bool, bool, bool]]:
        rules = counting_rules(experiment)
        codes = self.names.codes(list(rules)).tolist()
        return [(rule[0], code, *rule[1:]) for code, rule in zip(codes, rules.values(), strict=True)]

    def _recount(self, wanted: Array) -> None:
        """Make these experiments' cells and spans afresh from their facts."""
        if not np.count_nonzero(wanted) or len(self.entries) == 1:
            return
        names, entries = self.names.used, self.entries
        rows = np.flatnonzero(wanted[entries["experiment"]] & (entries["arm"] != ABSENT))
        entries["flags"][rows] |= UNCOUNTED
        touch(self._cells, wanted, True)
        for field in ("units", "lead_units", "recount"):
            names[field][wanted] = 0
        names["lead"][wanted & names["lead_is_open"]] = ABSENT
        self._store = periods.with_spans(self.store, self._cells, rows)
        self._count(rows, spans_may_change=False)

    def _count(self, rows: Array, spans_may_change: bool = True) -> None:
        self._run(
            lambda at: count_uncounted(self.store, self._cells, rows, self.clock_ms, at),
            len(rows),
            spans_may_change,
        )

    def _run(self, step: Callable[[int], int], end: int, spans_may_change: bool = True) -> None:
        """Run a kernel over a range, making room for cells whenever it stops short."""
        at, sizes = 0, self._cells.sizes
        if len(self._cells.rows) - sizes[LIMIT] < self._cells_a_step:
            self._coarsen(spans_may_change=False)
        while (at := step(at)) < end:
            self._coarsen(spans_may_change)

    def _coarsen(self, spans_may_change: bool = True, least_cells: int = 0) -> None:
        if self._cells.sizes[USED] >= least_cells:
            if spans_may_change:
                self._store = periods.with_spans(self.store, self._cells, _NO_ROWS)
            self._cells = periods.coarsened(self.store, self._cells, self.clock_ms, 2 * self._cells_a_step)
        self._coarsened_ms = self.clock_ms

    @property
    def _cells_a_step(self) -> int:
        """The most that one fact or entry can make. Workers together can pass the limit on metrics."""
        metrics = min(len(self.names.names), 10 * limits.METRICS + self._declared_metrics)
        return 2 * CELLS_A_METRIC * (metrics + FEW_EXPERIMENTS + 1)

    def _make_room(self, facts: int) -> None:
        store, entries, nodes = self._store, len(self.entries), len(self.nodes)
        if entries + facts > MAX_ENTRIES:
            raise BetastreamError(
                f"a shard holds at most {MAX_ENTRIES:,} units: set `forget_after`, archive an experiment, "
                "or run `betastream rebuild` and start the workers with more --shards"
            )
        slots = store.slots
        if entries + facts > _MAX_LOAD * len(slots):
            slots = blank(1 << int((entries + facts) / _MAX_LOAD).bit_length(), np.uint32)
            if entries > 1:
                reindex(slots, store.entries, entries)
        self._store = store._replace(
            entries=with_room(store.entries, entries, entries + facts),
            nodes=with_room(store.nodes, nodes, nodes + facts),
            due_ms=with_room(store.due_ms, len(store.due_ms), (entries + facts) // PAGE + 1),
            slots=slots,
        )
