"""Turns the rows of a table into facts: one event a row, or one unit a row."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from betastream.decode.fields.columns import build_block
from betastream.decode.fields.repeats import Repeats
from betastream.decode.fields.times import NO_TIME, read_times
from betastream.decode.names import Names
from betastream.definitions.mapping import Kind
from betastream.model.facts import TIMELESS
from betastream.replay.batch import Batch
from betastream.replay.layout import Holds, Layout
from betastream.replay.read import cells
from betastream.replay.read.dates import Dates
from betastream.replay.read.headings import TableRows
from betastream.replay.row_report import NO_OUTCOME, RowReport

_READERS: dict[str, Callable[[pa.Array], list[Any] | Repeats]] = {
    "unit": cells.units,
    "group": cells.groups,
    "probability": cells.probabilities,
    **dict.fromkeys(["experiment", "arm", "metric", "received"], cells.names),
    **dict.fromkeys(["withdrawn", "correction"], cells.flags),
}
# The role that fills each field of an event.
_ASSIGNMENT = {field: field for field in ("unit", "experiment", "arm", "group", "probability")} | {
    "timestamp": "time"
}
_OUTCOME = {field: field for field in ("unit", "experiment", "metric", "correction")} | {
    "success": "outcome",
    "timestamp": "outcome_time",
    "arm": "received",
}


def table_batches(
    table: Iterator[TableRows], holds: Holds, layout: Layout, report: RowReport, names: Names, now_ms: int
) -> Iterator[Batch]:
    dates, outcomes = Dates(layout.dates, report.where), cells.Outcomes(layout.success, layout.failure)
    roles: set[str] = set()
    for rows in table:
        roles.update(rows.columns)
        columns = dates.read(rows)
        texts = {
            role: column.cast(pa.string()) for role, column in rows.columns.items() if role not in columns
        }
        columns |= {role: _READERS[role](column) for role, column in texts.items() if role != "outcome"}
        if "outcome" in texts:
            columns["outcome"] = outcomes.read(texts["outcome"])
        elif holds == "table":
            dated = read_times(columns["outcome_time"]) != NO_TIME
            columns["outcome"] = Repeats([None, True], dated.astype(np.intp))
        if "unit" not in columns:
            columns["unit"] = list(map(str, rows.lines.tolist()))
        for role, constant in (("experiment", layout.experiment), ("metric", layout.metric)):
            if constant is not None:
                columns.setdefault(role, Repeats([constant], np.zeros(len(rows.lines), np.intp)))
        batch = Batch(report, rows.lines, [], [], NO_OUTCOME, paired=holds == "table")
        for event in _events(columns, holds):
            _add(batch, *event, names, now_ms)
        yield batch
    report.notes += dates.notes + (outcomes.notes() if "outcome" in roles else [])
    unasked = [heading for role, heading in layout.wanted(holds).optional.items() if role in roles]
    if holds == "table" and unasked:
        report.notes.append(f"columns read because of their headings: {', '.join(unasked)}")
    if roles and "unit" not in roles:
        report.notes.append(f"with no --unit-column, each row is a unit, named by its {report.place} number")


def _events(columns: dict[str, Any], holds: Holds) -> Iterator[tuple[Kind, dict[str, Any], np.ndarray]]:
    """Each kind of event that the rows hold: its fields, and which rows hold one."""

    def fields(roles: dict[str, str], rows: np.ndarray) -> dict[str, Any]:
        present = {field: columns[role] for field, role in roles.items() if role in columns}
        if len(rows) == len(everyone):
            return present
        return {field: _take(column, rows) for field, column in present.items()}

    everyone = np.arange(len(columns["unit"]))
    if holds == "assignments":
        yield "assignment", fields(_ASSIGNMENT | {"withdrawn": "withdrawn"}, everyone), everyone
        return
    if holds == "table":
        yield "assignment", fields(_ASSIGNMENT, everyone), everyone
        if "withdrawn" in columns:  # a withdrawal enrols nobody, so such a row is two events
            withdrawn = columns["withdrawn"].rows_where(bool)
            yield "assignment", fields(_ASSIGNMENT | {"withdrawn": "withdrawn"}, withdrawn), withdrawn
    answered = columns["outcome"].rows_where(lambda answer: answer is not None)
    yield "outcome", fields(_OUTCOME, answered), answered


def _take(column: Any, rows: np.ndarray) -> Any:
    if isinstance(column, Repeats):
        return Repeats(column.distinct, column.places[rows])
    return column[rows] if isinstance(column, np.ndarray) else list(map(column.__getitem__, rows.tolist()))


def _add(
    batch: Batch, kind: Kind, fields: dict[str, Any], rows: np.ndarray, names: Names, now_ms: int
) -> None:
    block, rejections = build_block(kind, fields, lambda _: TIMELESS, now_ms, names)
    batch.blocks.append(
        (block, np.delete(rows, [rejection.index for rejection in rejections]) if rejections else rows)
    )
    batch.rejections.extend(rejection._replace(index=int(rows[rejection.index])) for rejection in rejections)
