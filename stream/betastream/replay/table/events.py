"""Turns the rows of a table into facts: one event a row, one unit a row, or a row for many units."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from betastream.decode.fields.columns import read_events
from betastream.decode.fields.originals import Originals, take
from betastream.decode.fields.placeholders import without_placeholders
from betastream.decode.fields.repeats import Repeats
from betastream.decode.losses import rejected
from betastream.decode.names import Names
from betastream.definitions.mapping import IDS, Kind
from betastream.model.facts import TIMELESS
from betastream.model.times import NO_TIME, read_times
from betastream.replay.batch import Batch, Part
from betastream.replay.read import cells
from betastream.replay.read.dates import Dates
from betastream.replay.read.headings import TableRows
from betastream.replay.row_report import NO_OUTCOME, RowReport
from betastream.replay.table.counts import Counts, representatives, without_frequencies
from betastream.replay.table.layout import Holds, Layout

_READERS: dict[str, Callable[[pa.Array], Sequence[Any] | Repeats]] = {
    **dict.fromkeys(IDS, cells.units),
    "group": cells.groups,
    "probability": cells.probabilities,
    **dict.fromkeys(["experiment", "arm", "metric", "received"], cells.names),
    **dict.fromkeys(["withdrawn", "erase", "correction"], cells.flags),
}
# The role that fills each field of an event.
_ASSIGNMENT = {field: field for field in ("unit", "experiment", "arm", "group", "probability")} | {
    "timestamp": "time"
}
_LINK = {field: field for field in IDS}
_OUTCOME = {field: field for field in (*IDS, "experiment", "metric", "correction")} | {
    "success": "outcome",
    "timestamp": "outcome_time",
    "arm": "received",
}


class TableReader:
    """Of one file."""

    def __init__(self, holds: Holds, layout: Layout, report: RowReport, names: Names, now_ms: int) -> None:
        self._holds, self._layout, self._report = holds, layout, report
        self._names, self._now_ms = names, now_ms
        self._dates = Dates(layout.dates, report.where)
        self._outcomes = cells.Outcomes(layout.success, layout.failure)
        self._counts = Counts(layout, report)

    def batches(self, table: Iterator[TableRows]) -> Iterator[Batch]:
        roles: set[str] = set()
        not_frequencies: set[str] = set()
        for rows in table:
            rows = without_frequencies(rows, not_frequencies, self._report.name)
            roles.update(rows.columns)
            yield self._batch(rows)
        notes = self._report.notes
        notes += self._dates.notes + (self._outcomes.notes() if "outcome" in roles else [])
        unasked = [each for role, each in self._layout.wanted(self._holds).optional.items() if role in roles]
        if self._holds == "table" and unasked:
            notes.append(f"columns read because of their headings: {', '.join(unasked)}")
        if roles and "unit" not in roles and not self._layout.is_counted:
            notes.append(
                f"with no --unit-column, each row is a unit, named by its {self._report.place} number"
            )

    def _batch(self, rows: TableRows) -> Batch:
        counts, paired = None, self._holds == "table"
        if self._layout.is_counted:
            counted = self._counts.read(rows)
            rows = counted.rows
            columns, owners, counts = representatives(self._columns(rows), counted)
        else:
            columns, owners = self._columns(rows), np.arange(len(rows.lines))
            if "unit" not in columns:
                columns["unit"] = list(map(str, rows.lines.tolist()))
        ids = rows.columns.get("unit") if paired else None
        batch = Batch(self._report, rows.lines, [], [], NO_OUTCOME, paired, ids)
        for kind, fields, chosen in _events(columns, self._holds):
            events = read_events(kind, fields, lambda _: TIMELESS, self._now_ms, self._names)
            if events.rejections and self._holds == "outcomes":
                self._report.lost.append(rejected(fields, events.rejections, [events.block], self._now_ms))
            own, weights = owners[chosen], None if counts is None else counts[chosen[events.rows]]
            if events.links:
                block, places = events.links.ends()
                batch.parts.append(Part(block, own[places], Originals(fields, places)))
            if kind == "outcome" and counts is None:
                block, places = events.echoes()
                batch.parts.append(Part(block, own[places], is_echo=True))
            batch.parts.append(Part(events.block, own[events.rows], Originals(fields, events.rows), weights))
            batch.rejections.extend(each.at(int(own[each.index])) for each in events.rejections)
        return batch

    def _columns(self, rows: TableRows) -> dict[str, Any]:
        """By role, as the field rules take them."""
        columns = self._dates.read(rows)
        for role in rows.columns.keys() - columns.keys():
            column, labels = rows.columns[role].cast(pa.string()), rows.labels.get(role, {})
            if role == "outcome":
                columns[role] = self._outcomes.read(column, labels)
            else:
                columns[role] = _READERS[role](column if role in IDS else cells.labelled(column, labels))
        if self._holds == "table" and "outcome" not in columns and "outcome_time" in columns:
            dated = read_times(columns["outcome_time"]) != NO_TIME
            columns["outcome"] = Repeats([None, True], dated.astype(np.intp))
        for role, constant in (("experiment", self._layout.experiment), ("metric", self._layout.metric)):
            if constant is not None:
                # An erasure is from every experiment, so it takes no name that the file does not give it.
                places = np.zeros(len(rows.lines), np.intp)
                places[columns["erase"].rows_where(bool) if "erase" in columns else []] = 1
                columns.setdefault(role, Repeats([constant, None], places))
        return columns


def _events(columns: dict[str, Any], holds: Holds) -> Iterator[tuple[Kind, dict[str, Any], np.ndarray]]:
    """Each kind of event that the rows hold: its fields, and which rows hold one."""

    def fields(roles: dict[str, str], rows: np.ndarray) -> dict[str, Any]:
        present = {field: columns[role] for field, role in roles.items() if role in columns}
        if len(rows) == len(everyone):
            return present
        return {field: take(column, rows) for field, column in present.items()}

    everyone = np.arange(len(columns["unit"]))
    if holds == "assignments":
        others = {field: field for field in ("same_as", "withdrawn", "erase")}
        yield "assignment", fields(_ASSIGNMENT | others, everyone), everyone
        return
    if holds == "links":
        yield "link", fields(_LINK, everyone), everyone
        return
    if holds == "table":
        yield "assignment", fields(_ASSIGNMENT, everyone), everyone
        if "withdrawn" in columns:  # a withdrawal enrols nobody, so such a row is two events
            withdrawn = columns["withdrawn"].rows_where(bool)
            yield "assignment", fields(_ASSIGNMENT | {"withdrawn": "withdrawn"}, withdrawn), withdrawn
    answered = columns["outcome"].rows_where(lambda answer: answer is not None)
    if "same_as" in columns:  # an outcome brings its own link
        linked = np.setdiff1d(
            np.flatnonzero(list(map(bool, without_placeholders(columns["same_as"])))), answered
        )
        yield "link", fields(_LINK, linked), linked
    yield "outcome", fields(_OUTCOME, answered), answered
