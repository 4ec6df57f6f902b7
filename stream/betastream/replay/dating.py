"""Decides each row's fate by its date, and passes the facts that stand on to the engine."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from betastream.model.facts import ABSENT, OUTCOME, SUCCESS, TIMELESS, Block, Facts
from betastream.model.routing import concatenate
from betastream.replay.batch import Batch
from betastream.replay.row_report import COUNTED, LEFT_OUT

# The engine is quicker on large blocks.
_BLOCK_FACTS = 20_000
_UNDATED = (
    "it has no time, while other rows have one (only an outcome that names its experiment may go without)"
)


class Dating:
    """Whether an undated row is bad depends on all the others, so such rows wait for the first dated one."""

    def __init__(self, as_of_ms: int, add: Callable[[Block], None]) -> None:
        self._as_of_ms = as_of_ms
        self._add = add
        self._waiting: list[Batch] = []
        self._standing: list[Block] = []
        self.dated = False
        self._timeless = False
        self._undated: dict[str, tuple[int, str]] = {}
        self._later_outcomes = 0
        self._first_future: str | None = None

    def take(self, batch: Batch) -> None:
        self.dated = (
            self.dated
            or any((block.facts["time_ms"] != TIMELESS).any() for block, _ in batch.blocks)
            or any(rejection.reason == "future_time" for rejection in batch.rejections)
        )
        if self.dated:
            while self._waiting:
                self._date(self._waiting.pop(0))
        if self.dated or not any(len(rows) for _, rows in batch.blocks):
            self._date(batch)
        else:
            self._waiting.append(batch)

    def finish(self, longest_window_ms: int) -> None:
        """With no times at all, everything happens at one instant whose windows have closed."""
        self._timeless = bool(self._waiting)
        while self._waiting:
            batch = self._waiting.pop(0)
            for block, _ in batch.blocks:
                block.facts["time_ms"] = self._as_of_ms - longest_window_ms - 1
            self._date(batch)
        self._pass_on(1)

    def remarks(self) -> list[str]:
        remarks = {
            "no row has a time, so every window is closed and every outcome is within it "
            "(--time-column names a column of times)": self._timeless,
            "outcomes left out of accepted rows, as dated after the as-of time: "
            f"{self._later_outcomes:,}": self._later_outcomes,
            f"some events are dated more than a day ahead of the clock "
            f"(the first is {self._first_future})": self._first_future,
        }
        return [remark for remark, applies in remarks.items() if applies] + [
            f"{result} with no time, taken as within their window whatever the as-of time: {count:,} "
            f"(the first is {first})"
            for result, (count, first) in self._undated.items()
        ]

    def _date(self, batch: Batch) -> None:
        faults: dict[int, str] = {}
        has_event, counted, bad = np.zeros((3, len(batch.lines)), bool)
        for row, reason, detail in batch.rejections:
            has_event[row] = True
            if reason == "future_time":
                self._first_future = self._first_future or batch.report.where(batch.lines[row])
            else:
                faults.setdefault(row, detail)
        lacking = [_needs_time(block.facts) for block, _ in batch.blocks]
        for (_, rows), needs_time in zip(batch.blocks, lacking, strict=True):
            has_event[rows] = True
            faults = dict.fromkeys(rows[needs_time].tolist(), _UNDATED) | faults
        bad[list(faults)] = True
        for index, (block, rows) in enumerate(batch.blocks):
            keep = (block.facts["time_ms"] <= self._as_of_ms) & ~lacking[index]
            if batch.paired:
                standing = counted[rows] if index else ~bad[rows]
                self._later_outcomes += int((standing & ~keep).sum()) if index else 0
                keep &= standing
            counted[rows[keep]] = True
            if keep.any():
                facts = block.facts if keep.all() else block.facts.compress(keep)
                self._note_undated(facts, batch, rows[keep])
                self._standing.append(Block(facts, block.names))
        self._pass_on(_BLOCK_FACTS)
        for row in sorted(faults):
            batch.report.reject(int(batch.lines[row]), faults[row])
        fates = {COUNTED: counted & ~bad, LEFT_OUT: has_event & ~counted & ~bad, batch.factless: ~has_event}
        batch.report.fates.update({fate: int(np.count_nonzero(rows)) for fate, rows in fates.items()})

    def _pass_on(self, fewest: int) -> None:
        if sum(len(block.facts) for block in self._standing) >= fewest:
            self._add(concatenate(self._standing))
            self._standing = []

    def _note_undated(self, facts: Facts, batch: Batch, rows: NDArray[np.int64]) -> None:
        undated = facts["time_ms"] == TIMELESS
        for result, bit in (("successes", SUCCESS), ("failures", 0)) if undated.any() else ():
            if len(found := rows[undated & (facts["kind"] & SUCCESS == bit)]):
                count, first = self._undated.get(result, (0, batch.report.where(batch.lines[found[0]])))
                self._undated[result] = count + len(found), first


def _needs_time(facts: Facts) -> NDArray[np.bool_]:
    undated: NDArray[np.bool_] = facts["time_ms"] == TIMELESS
    if undated.any():
        undated &= (facts["kind"] & OUTCOME == 0) | (facts["experiment"] == ABSENT)
    return undated
