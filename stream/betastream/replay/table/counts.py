"""Reads how many units a row stands for, and gives the row its representatives."""

import re
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from betastream.decode.fields.originals import take
from betastream.decode.fields.repeats import Repeats
from betastream.decode.rejections import quote
from betastream.errors import BetastreamError
from betastream.replay.read import cells
from betastream.replay.read.headings import TableRows
from betastream.replay.row_report import RowReport
from betastream.replay.table.layout import COUNT_ROLES, FREQUENCY_ROLES, Layout

MOST_UNITS = 10**12

_GROUPED = re.compile(r"[1-9]\d{0,2}([,.\s'\u2019])\d{3}(?:\1\d{3})*")
_PLAIN = re.compile(r"\d{1,20}(?:([.,])\d{1,20})?(?:[eE]\+?\d\d?)?", re.ASCII)
_SUMS = ("total", "totals", "grand total", "sum")


class Counted(NamedTuple):
    rows: TableRows
    """Those that are sound."""
    units: NDArray[np.int64]
    successes: NDArray[np.int64] | None


class Counts:
    """Reads the columns of counts of one file."""

    def __init__(self, layout: Layout, report: RowReport) -> None:
        self._headings, self._report = layout.headings, report
        self._decimal_marks: set[str] = set()
        self._dots_group = False

    def read(self, rows: TableRows) -> Counted:
        texts = {
            role: cells.distinct(cells.values(rows.columns[role].cast(pa.string())))
            for role in COUNT_ROLES
            if role in rows.columns
        }
        self._settle_marks([cell for column in texts.values() for cell in column.distinct if cell])
        faults: dict[int, str] = {}
        arms = cells.names(rows.columns["arm"].cast(pa.string()))
        for row in arms.rows_where(lambda arm: cells.likeness(arm or "") in _SUMS).tolist():
            faults[row] = f"{quote(arms[row])} looks like a sum of other rows: if it is an arm, rename it"
        numbers = {}
        for role, column in texts.items():
            numbers[role] = np.array(list(map(self._number, column.distinct)), np.int64)[column.places]
            expected = f"`{self._headings[role]}` must be a whole number from 0 to {MOST_UNITS:,}"
            for row in np.flatnonzero(numbers[role] < 0).tolist():
                faults.setdefault(row, f"{expected}, not {quote(column[row]) if column[row] else 'absent'}")
        units, successes = numbers["count" if "count" in numbers else "units"], numbers.get("successes")
        if successes is not None:
            for row in np.flatnonzero(successes > units).tolist():
                faults.setdefault(row, f"it has {successes[row]} successes, and only {units[row]} units")
        sound = np.ones(len(units), bool)
        for row in sorted(faults):
            self._report.reject(int(rows.lines[row]), faults[row])
            sound[row] = False
        others = {role: column for role, column in rows.columns.items() if role not in texts}
        kept = TableRows(others, rows.lines, rows.labels).keep(sound)
        return Counted(kept, units[sound], None if successes is None else successes[sound])

    def _settle_marks(self, texts: list[str]) -> None:
        """A mark before three digits parts thousands, unless another cell shows it to be a decimal mark."""
        grouped = {text for text in texts if _GROUPED.fullmatch(text)}
        plain = [match for text in texts if text not in grouped and (match := _PLAIN.fullmatch(text))]
        self._decimal_marks.update(match[1] for match in plain if match[1] and "e" not in match[0].lower())
        dotted = sorted(text for text in grouped if "." in text and "." not in self._decimal_marks)
        if self._dots_group or not dotted:
            return
        if not plain and all(text[-4:] == ".000" and text.count(".") == 1 for text in dotted):
            raise BetastreamError(
                f"{self._report.name}: the count {dotted[0]} may be {dotted[0][:-4]} or "
                f"{dotted[0].replace('.', '')}: save the counts with no marks"
            )
        self._dots_group = True
        self._report.notes.append(f"a count such as {dotted[0]} is read as {dotted[0].replace('.', '')}")

    def _number(self, text: str | None) -> int:
        """-1 for what is no count."""
        if text and (match := _GROUPED.fullmatch(text)) and match[1] not in self._decimal_marks:
            text = text.replace(match[1], "")
        if not (text and _PLAIN.fullmatch(text)):
            return -1
        number = Decimal(text.replace(",", "."))
        return int(number) if number == int(number) and number <= MOST_UNITS else -1


def representatives(
    columns: dict[str, Any], counted: Counted
) -> tuple[dict[str, Any], NDArray[np.int64], NDArray[np.int64]]:
    """Columns with a row for each, the row that each came from, and how many units it stands for.

    A total has two: one for its successes and one for its failures.
    """
    owners, counts = np.arange(len(counted.units)), counted.units
    if counted.successes is not None:
        owners = owners.repeat(2)
        counts = np.column_stack([counted.successes, counted.units - counted.successes]).ravel()
        columns = {role: take(column, owners) for role, column in columns.items()}
        columns["outcome"] = Repeats([True, False], np.arange(len(owners)) % 2)
    return columns | {"unit": list(map(str, range(len(owners))))}, owners, counts


def without_frequencies(rows: TableRows, cleared: set[str], name: str) -> TableRows:
    """Raises if a column looks as if each row stood for many. `cleared` gathers those that do not."""
    for role in sorted(rows.columns.keys() & FREQUENCY_ROLES.keys() - cleared):
        texts = [
            cell
            for cell in cells.distinct(cells.values(rows.columns[role].cast(pa.string()))).distinct
            if cell
        ]
        # A footer, or a header that is repeated, does not make it a column of words.
        numbers = [text for text in texts if _GROUPED.fullmatch(text) or _PLAIN.fullmatch(text)]
        is_whole = all(
            _GROUPED.fullmatch(text) or float(text.replace(",", ".")).is_integer() for text in numbers
        )
        if is_whole and 2 * len(numbers) > len(texts):
            heading = FREQUENCY_ROLES[role]
            raise BetastreamError(
                f"{name}: the column {heading!r} holds whole numbers, and no column names the units. If each "
                f"row stands for that many, give --count-column {heading}. If it is one unit, give "
                "--count-column none"
            )
        if texts:
            cleared.add(role)
    columns = {role: column for role, column in rows.columns.items() if role not in FREQUENCY_ROLES}
    return TableRows(columns, rows.lines, rows.labels)
