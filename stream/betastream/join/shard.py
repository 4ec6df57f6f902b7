"""A shard: the facts of its share of the units, and the totals that follow from them."""

from collections.abc import Iterator

import numpy as np

from betastream.definitions.model import Definitions, Experiment, Metric
from betastream.errors import BetastreamError
from betastream.events.facts import Block
from betastream.events.routing import select
from betastream.join.cells import Counters
from betastream.join.counting import FORGOTTEN, add_facts, close_windows
from betastream.join.frozen import Frozen
from betastream.join.index import MAX_ENTRIES, reindex
from betastream.join.layout import (
    ENTRIES,
    ENTRY,
    NEVER,
    NO_CLOCK,
    NODE,
    NODES,
    PAGE,
    RULE,
    Array,
    Store,
    blank,
    with_room,
)
from betastream.join.names import NameTable
from betastream.tallies import Tally, pack

_MAX_LOAD = 0.7


def counting_rules(experiment: Experiment) -> dict[str, tuple[int, bool, bool, bool]]:
    """The rule for undeclared metrics, under no name, and then those of the metrics that differ from it."""

    def rule_of(metric: Metric) -> tuple[int, bool, bool, bool]:
        return metric.window_ms, metric.missing == "failure", metric.wait, metric.count_by == "assigned"

    other = rule_of(experiment.other_metrics)
    own = {name: rule for name, metric in experiment.metrics.items() if (rule := rule_of(metric)) != other}
    return {"": other} | own


class Shard:
    """Adding a fact twice, or facts in another order, leaves the same totals."""

    def __init__(
        self, definitions: Definitions, clock_ms: int = NO_CLOCK, frozen: Frozen | None = None
    ) -> None:
        self.clock_ms = clock_ms
        self.frozen = frozen or Frozen()
        self.names = NameTable()
        self._store = Store(
            sizes=np.ones(2, np.int64),
            entries=blank(PAGE, ENTRY),
            slots=blank(4 * PAGE, np.uint32),
            due_ms=np.full(2, NEVER),
            nodes=blank(PAGE, NODE),
            names=self.names.rows,
            text=self.names.text,
            rules=np.zeros(1, RULE),
        )
        self.names.codes(self.frozen.names)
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
        arrays = (self.entries, self.nodes, self._store.slots, self.names.used, self._totals.used)
        return sum(array.nbytes for array in arrays)

    @property
    def cells_a_step(self) -> int:
        """The most cells that one fact or entry can add: a few for each metric or each experiment."""
        return 8 * len(self.names.names) + 8

    def define(self, definitions: Definitions) -> None:
        """Count everything again under new definitions."""
        self.definitions = definitions
        rules = self._rules_of(definitions.other_experiments)
        firsts, owns = [], []
        for experiment in definitions.experiments.values():
            its_rules = self._rules_of(experiment)
            firsts.append(len(rules))
            owns.append(len(its_rules) - 1)
            rules += its_rules
        self._store = self._store._replace(rules=np.array(rules, RULE))
        declared = self.names.codes(list(definitions.experiments))
        frozen = self.names.codes(list(self.frozen.experiments))
        self.archived = {
            name
            for name, experiment in self.frozen.experiments.items()
            if experiment.archived and definitions.experiment(name).archived
        }
        names = self.names.used
        names["first_rule"] = names["own_rules"] = names["units"] = 0
        names["first_rule"][declared], names["own_rules"][declared] = firsts, owns
        names["horizon_ms"][frozen] = [
            experiment.horizon_ms for experiment in self.frozen.experiments.values()
        ]
        names["unreported"][frozen] += 1
        self._totals = Counters()
        self._close_windows(NEVER)

    def add(self, block: Block) -> Array:
        """Returns each fact's fate: STORED, REPEATED or FORGOTTEN."""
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
        facts = block.facts.view()
        facts.flags.writeable = False  # as those from Kafka are, so that one compiled kernel serves all
        codes = self.names.codes(block.names)
        self._make_room(len(facts))
        self._totals.fill(
            lambda cells, start: add_facts(self.store, cells, facts, codes, self.clock_ms, fates, start),
            0,
            len(facts),
            self.cells_a_step,
        )
        return fates

    def advance(self, clock_ms: int) -> None:
        if clock_ms > self.clock_ms:
            old_ms, self.clock_ms = self.clock_ms, clock_ms
            self._close_windows(old_ms)

    def mark_changed(self, wanted: Array) -> None:
        """Have the next `changed_totals`, and the scans after it, give these experiments again."""
        names = self.names.used
        counted = names["units"] > 0
        counted[self.names.codes(list(self.frozen.experiments))] = True
        names["unreported"] += counted & wanted

    @property
    def has_changes(self) -> bool:
        return bool(self.names.used["unreported"].any())

    def changed_totals(self, most: int | None = None) -> Iterator[tuple[str, Tally, int]]:
        """The totals of experiments that have changed since they were last given, and how many times.

        With `most`, only that many: those that have changed most.
        """
        names = self.names.used
        codes = names["unreported"].nonzero()[0]
        if most is not None and len(codes) > most:
            codes = np.sort(codes[np.argpartition(-names["unreported"][codes], most)[:most]])
        if not len(codes):
            return
        changes, wanted = names["unreported"][codes], np.zeros(len(names), bool)
        names["unscanned"][codes] = np.minimum(names["unscanned"][codes] + changes, 1 << 30)
        names["unreported"][codes], wanted[codes] = 0, True
        totals = self.tallies(self._totals, wanted, detail=False)
        for (name, tally), count in zip(totals, changes.tolist(), strict=True):
            yield name, tally, count

    def tallies(self, counters: Counters, wanted: Array, detail: bool) -> Iterator[tuple[str, Tally]]:
        """Each wanted experiment's rows in `counters`, with those of its forgotten units."""
        rows, starts = counters.by_experiment(self.names.rows, wanted)
        codes, names, forgotten = wanted.nonzero()[0], self.names.names, self.frozen.experiments
        for code, start, end in zip(
            codes.tolist(), starts[codes].tolist(), starts[codes + 1].tolist(), strict=True
        ):
            name = names[code]
            tally = [pack(rows[start:end])] if end > start else []
            if forgotten and (frozen := forgotten.get(name)):
                tally.append(frozen.detail if detail else frozen.totals)
            yield name, tally

    def _rules_of(self, experiment: Experiment) -> list[tuple[int, int, bool, bool, bool]]:
        rules = counting_rules(experiment)
        codes = self.names.codes(list(rules)).tolist()
        return [(rule[0], code, *rule[1:]) for code, rule in zip(codes, rules.values(), strict=True)]

    def _close_windows(self, old_ms: int) -> None:
        if len(self.entries) > 1:
            self._totals.fill(
                lambda cells, start: close_windows(self.store, cells, old_ms, self.clock_ms, start),
                0,
                len(self.entries),
                self.cells_a_step,
            )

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
