"""Decides each row's fate by its date, and passes on the facts that stand."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from betastream.model.facts import ABSENT, OUTCOME, SUCCESS, TIMELESS, WITHDRAWN, Facts
from betastream.replay.batch import Batch, Part
from betastream.replay.row_report import COUNTED, LEFT_OUT

_UNDATED = (
    "it has no time, while other rows have one "
    "(only a link, a withdrawal or an outcome that names its experiment may go without)"
)


class Dating:
    """Whether an undated row is bad depends on all the others, so such rows wait for the first dated one."""

    def __init__(self, as_of_ms: int, timeless_ms: int) -> None:
        """If no row has a time, everything happens at `timeless_ms`."""
        self._as_of_ms, self._timeless_ms = as_of_ms, timeless_ms
        self.dated = False
        self.timeless = False
        """There were facts, and none had a time."""
        self.undated: dict[str, tuple[int, str]] = {}
        """For "successes" and "failures" with no time among dated rows: how many, and where the first is."""
        self._later_outcomes = 0
        self._first_future: str | None = None

    def standing(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        waiting: list[Batch] = []
        for batch in batches:
            self.dated = (
                self.dated
                or any((facts["time_ms"] != TIMELESS).any() for facts in _timed(batch))
                or any(rejection.reason == "future_time" for rejection in batch.rejections)
            )
            while self.dated and waiting:
                yield self._date(waiting.pop(0))
            if self.dated or not any(map(len, _timed(batch))):
                yield self._date(batch)
            else:
                waiting.append(batch)
        self.timeless = bool(waiting)
        while waiting:
            batch = waiting.pop(0)
            for facts in _timed(batch):
                facts["time_ms"] = self._timeless_ms
            yield self._date(batch)

    def remarks(self) -> list[str]:
        remarks = {
            "outcomes left out of accepted rows, as dated after the as-of time: "
            f"{self._later_outcomes:,}": self._later_outcomes,
            f"some events are dated more than a day ahead of the clock "
            f"(the first is {self._first_future})": self._first_future,
        }
        return [remark for remark, applies in remarks.items() if applies]

    def _date(self, batch: Batch) -> Batch:
        faults: dict[int, str] = {}
        has_event, counted, bad = np.zeros((3, len(batch.lines)), bool)
        for row, reason, detail in batch.rejections:
            has_event[row] = True
            if reason == "future_time":
                self._first_future = self._first_future or batch.report.where(batch.lines[row])
            else:
                faults.setdefault(row, detail)
        lacking = [_needs_time(part.block.facts) for part in batch.parts]
        for part, needs_time in zip(batch.parts, lacking, strict=True):
            has_event[part.rows] = True
            faults = dict.fromkeys(part.rows[needs_time].tolist(), _UNDATED) | faults
        bad[list(faults)] = True
        parts = []
        for index, part in enumerate(batch.parts):
            keep = ((part.block.facts["time_ms"] <= self._as_of_ms) & ~lacking[index]) | part.is_links
            if batch.paired:
                standing = counted[part.rows] if index else ~bad[part.rows]
                self._later_outcomes += int((standing & ~keep).sum()) if part is batch.parts[-1] else 0
                keep &= standing
            parts.append(part.keep(keep))
            counted[parts[-1].rows] = True
            if not (part.is_links or part.is_echo):
                self._note_undated(parts[-1], batch)
        for row in sorted(faults):
            batch.report.reject(int(batch.lines[row]), faults[row])
        fates = {COUNTED: counted & ~bad, LEFT_OUT: has_event & ~counted & ~bad, batch.factless: ~has_event}
        batch.report.fates.update({fate: int(np.count_nonzero(rows)) for fate, rows in fates.items()})
        return replace(batch, parts=parts, rejections=[])

    def _note_undated(self, part: Part, batch: Batch) -> None:
        facts = part.block.facts
        undated = (facts["time_ms"] == TIMELESS) & (facts["kind"] & OUTCOME != 0)
        for result, bit in (("successes", SUCCESS), ("failures", 0)) if undated.any() else ():
            if len((found := part.keep(undated & (facts["kind"] & SUCCESS == bit))).rows):
                count, first = self.undated.get(result, (0, batch.report.where(batch.lines[found.rows[0]])))
                count += len(found.rows) if found.counts is None else int(found.counts.sum())
                self.undated[result] = count, first


def _timed(batch: Batch) -> list[Facts]:
    return [part.block.facts for part in batch.parts if not part.is_links]


def _needs_time(facts: Facts) -> NDArray[np.bool_]:
    undated: NDArray[np.bool_] = facts["time_ms"] == TIMELESS
    if undated.any():
        undated &= (facts["kind"] & OUTCOME == 0) | (facts["experiment"] == ABSENT)
        undated &= facts["kind"] & WITHDRAWN == 0
    return undated
