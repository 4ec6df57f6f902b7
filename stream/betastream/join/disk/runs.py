"""All of a shard's runs: writes them, takes units back from them, and merges them so that they stay few."""

from collections.abc import Callable, Iterator
from typing import BinaryIO

import msgspec
import numpy as np

from betastream.join.disk.records import Records
from betastream.join.disk.run import Pages, Run, read_pages, writing
from betastream.join.store.layout import NEVER, Array
from betastream.join.units import Units

STEP_PAGES = 512
"""As many as a few milliseconds will deal with."""
# To rewrite a record costs about as much as to ask a dozen filters about its unit.
_FAN_IN = 8
_LEAST_LIVE = 2 / 3


class Held(msgspec.Struct):
    """What the runs hold between them."""

    nodes: int = 0
    unmatched: int = 0
    first_read_s: int = NEVER
    """As in `Unmatched`, of all that they have ever held."""
    has_rows: bool = False

    def note(self, units: Units, first_node: int, sign: int) -> None:
        """The units' nodes from this one on have come to the runs, or with a `sign` of -1 left them."""
        outcomes, first_read_s = units.unmatched(first_node)
        self.nodes += sign * int(np.count_nonzero(units.nodes["entry"][first_node:]))
        self.unmatched += sign * outcomes
        self.first_read_s = min(self.first_read_s, first_read_s)
        self.has_rows |= len(units.rows.nodes) > 1


class Runs:
    def __init__(self, new_file: Callable[[], BinaryIO]) -> None:
        self._new_file, self.held = new_file, Held()
        self.all: list[Run] = []
        """Oldest first."""
        self._sources: dict[Run, int] = {}
        """Those that are being merged, each with the first page that it has yet to give up."""
        self._target: Run | None = None

    def __bool__(self) -> bool:
        return bool(self.all)

    @property
    def due_ms(self) -> int:
        return min((run.due_ms for run in self.all), default=NEVER)

    @property
    def disk_bytes(self) -> int:
        return sum(run.size_bytes for run in self.all)

    @property
    def memory_bytes(self) -> int:
        return sum(run.sieve.nbytes + run.index.nbytes for run in self.all)

    def holding(self, wanted: Array) -> list[Run]:
        """Those that may have units in the experiments that are true in `wanted`."""
        codes = wanted.nonzero()[0].tolist()
        return [run for run in self.all if not run.experiments.isdisjoint(codes)]

    def add(self, records: Records, experiments: set[int]) -> None:
        run = self._new_run(len(records.table), experiments)
        run.append(records, records.table["key"].argsort())
        self.all.append(run)

    def take(self, keys: Array) -> Records | None:
        """The records under these keys, which the runs then no longer hold."""
        keys = np.sort(keys)
        if not (chosen := [pages for run in self.all if (pages := run.find(keys))]):
            return None
        records, parts = read_pages(chosen)
        for pages, part in zip(chosen, parts, strict=True):
            pages.run.strike_out(part)
        return records if len(records.table) else None

    def walk(self, most_pages: int | None, wanted: Array | None) -> Iterator[tuple[Records, float]]:
        """What they hold now, a step at a time, whatever moves meanwhile.

        With `most_pages` it reads only so many of each. Those are a fair sample, since keys are hashes, and
        beside the records is how many each stands for. With `wanted` it reads only the runs `holding` those.
        """
        live = [
            (run, run.index["live"].copy()) for run in (self.all if wanted is None else self.holding(wanted))
        ]

        def steps() -> Iterator[tuple[Records, float]]:
            for run, bits in live:
                numbers = np.flatnonzero(bits)
                sample = numbers[:most_pages]
                for start in range(0, len(sample), STEP_PAGES):
                    part = sample[start : start + STEP_PAGES]
                    pages = run.pages(part)._replace(live=bits[part])
                    yield read_pages([pages])[0], len(numbers) / len(sample)

        return steps()

    def next_behind(self, clock_ms: int) -> Pages | None:
        for run in self.all:
            if run.is_owed or run.due_ms < clock_ms:
                return run.next_behind(clock_ms, STEP_PAGES)
        return None

    @property
    def needs_merging(self) -> bool:
        return bool(self._sources or self._worth_merging())

    def _worth_merging(self) -> list[Run]:
        """A run and all after it, once those outweigh it. So a record is rewritten a few times in all."""
        newer = sum(run.live for run in self.all)
        for place, run in enumerate(self.all):
            newer -= run.live
            if run.live < _LEAST_LIVE * run.written:
                return [run]
            if run.live * (_FAN_IN - 1.25) <= newer:
                return self.all[place:]
        return []

    def merge_some(self) -> None:
        """Move the lowest keys of some runs to one that will replace them. No page may be due or owed."""
        if self._target is None:
            sources = self._worth_merging()
            experiments = {code for run in sources for code in run.experiments}
            self._target = self._new_run(sum(run.live for run in sources), experiments)
            self._sources = dict.fromkeys(sources, 1)
            self.all.insert(self.all.index(sources[0]), self._target)
        total, chosen, last_key = sum(len(run.index) for run in self._sources), [], np.iinfo(np.int64).max
        for run, first in self._sources.items():
            end = min(first + 1 + STEP_PAGES * len(run.index) // total, len(run.index))
            chosen.append(run.pages(np.arange(first, end)))
            if end < len(run.index):
                last_key = min(last_key, run.index[end - 1]["last_key"])
        records, parts = read_pages(chosen)
        keys = records.table["key"]
        self._target.append(records, keys.argsort(kind="stable")[: np.count_nonzero(keys <= last_key)])
        for (run, numbers, _, _), part in zip(chosen, parts, strict=True):
            run.strike_out(part[: np.count_nonzero(part["key"] <= last_key)])
            self._sources[run] += int(np.count_nonzero(run.index["last_key"][numbers] <= last_key))
        if not any(run.live for run in self._sources):
            self.all = [run for run in self.all if run.live]
            self._sources, self._target = {}, None

    def _new_run(self, most_records: int, experiments: set[int]) -> Run:
        with writing():
            return Run.new(self._new_file(), most_records, experiments)
