"""Respells the dates of spreadsheets and statistics packages as ISO 8601. It never guesses."""

import re
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from betastream.decode.fields.draft import times_of
from betastream.errors import BetastreamError
from betastream.model.times import NO_TIME, NOT_A_TIME, are_days
from betastream.replay.read import cells
from betastream.replay.read.headings import TableRows
from betastream.replay.read.spellings import Order, Spelling, read_day, spelling_of
from betastream.replay.read.texts import compact

Style = Order | Literal["serial", "sas", "epoch"]

_ROLES = {"time", "outcome_time"}
_SHORT_DASHED = re.compile(r"\d\d?-\d\d?-\d\d?")
_NUMBER = re.compile(r"\d{1,10}([.,]\d+)?", re.ASCII)
_ORIGINS = {"serial": datetime(1899, 12, 30), "sas": datetime(1960, 1, 1)}
_MOST_DAYS = 2_000_000
# Numbers that come out around 1970 under a style, or under none, and are far more likely something else.
_SUSPECTS = (
    (
        None,
        15_000,
        80_000,
        "may be a spreadsheet's serial date, a SAS or Stata day, or seconds since 1970: "
        "say which with --dates serial, --dates sas or --dates epoch",
    ),
    (
        None,
        19_000_101,
        21_001_231,
        "may be a year, month and day, or seconds since 1970: "
        "say which with --dates year-first or --dates epoch",
    ),
    (
        "serial",
        7_305,
        25_568,
        "is before 1970 as a spreadsheet's serial date. If it is a SAS or Stata day, "
        "give --dates sas. If not, save the cells as dates",
    ),
)


class Dates:
    """Reads the time columns of one file, in which day and month keep one order."""

    def __init__(self, style: Style | None, where: Callable[[int], str]) -> None:
        self._style = style
        self._order: Order | None = style if style in ("day-first", "month-first", "year-first") else None
        self._where = where
        self._unchecked = set(_ROLES)
        self.notes: list[str] = []

    def read(self, rows: TableRows) -> dict[str, Any]:
        """The rows' time columns by role, each as milliseconds or, if any cell needs it, as respelled text.

        Raises if the first dates met can be read in two ways.
        """
        columns: dict[str, Any] = {}
        odd: list[tuple[str, int]] = []
        for role in sorted(rows.columns.keys() & _ROLES):
            if pa.types.is_timestamp(rows.columns[role].type):
                columns[role] = _milliseconds(rows.columns[role], may_be_days=role == "outcome_time")
                continue
            texts, times_ms = self._read_texts(role, rows)
            unread = np.flatnonzero(times_ms == NOT_A_TIME).tolist()
            has_days = role == "outcome_time" and are_days(texts, times_ms).any()
            columns[role] = list(texts) if unread or has_days else times_ms
            odd += [(role, row) for row in unread]
        lines = {columns[role][row]: rows.lines[row] for role, row in reversed(odd)}
        spelled = {text: spelling for text in lines if (spelling := spelling_of(text))}
        if self._order is None:
            self._settle_order(sorted((lines[text], text, each) for text, each in spelled.items()))
        # A cell that is no time is left as it was, so that its rejection quotes what the user wrote.
        respelled = {text: spelling.iso(self._order) or text for text, spelling in spelled.items()}
        for role, row in odd:
            columns[role][row] = respelled.get(columns[role][row], columns[role][row])
        return columns

    def _read_texts(self, role: str, rows: TableRows) -> tuple[Sequence[Any], NDArray[np.int64]]:
        texts: Sequence[Any]
        texts = written = compact(cells.values(rows.columns[role]))
        if self._style in (*_ORIGINS, "year-first"):
            respelled = {text: self._from_number(text) for text in set(texts) if text}
            texts = list(map(respelled.get, texts))
        times_ms = times_of(texts)
        if role in self._unchecked and len(read := np.flatnonzero(times_ms > NOT_A_TIME)):
            self._unchecked.remove(role)
            earliest = read[times_ms[read].argmin()]
            self._check_number(written[earliest], rows.lines[earliest])
        return texts, times_ms

    def _check_number(self, text: str, line: int) -> None:
        for style, least, most, doubt in _SUSPECTS if _NUMBER.fullmatch(text) else ():
            if style == self._style and least <= float(text.replace(",", ".")) <= most:
                raise BetastreamError(f"{self._where(line)}: the time {text} {doubt}")

    def _from_number(self, text: str) -> str:
        if not _NUMBER.fullmatch(text):
            return text
        if self._style not in _ORIGINS:
            return f"{text[:4]}-{text[4:6]}-{text[6:]}" if len(text) == 8 else text
        origin, number = _ORIGINS[self._style], float(text.replace(",", "."))
        if number > _MOST_DAYS:  # SAS counts a time of day in seconds
            return (origin + timedelta(seconds=number)).isoformat() if self._style == "sas" else text
        # Serial dates are exported with too few digits to hold more than the second.
        moment = origin + timedelta(seconds=round(number * 86_400))
        return (moment.date() if number.is_integer() else moment).isoformat()

    def _settle_order(self, spelled: list[tuple[int, str, Spelling]]) -> None:
        """A day past the 12th shows the order. So do dots, which are only written day first."""
        proofs: dict[Order | None, str] = {}
        for line, text, (day, _) in spelled:
            if _SHORT_DASHED.fullmatch(day):
                raise BetastreamError(
                    f"{self._where(line)}: any part of {text!r} may be the year: "
                    "say which with --dates day-first, --dates month-first or --dates year-first"
                )
            day_first, month_first = read_day(day, "day-first"), read_day(day, "month-first")
            if day_first != month_first:
                order: Order | None = "day-first" if not month_first or "." in day else None
                proofs.setdefault(order if day_first else "month-first", f"{text!r} ({self._where(line)})")
        orders = [order for order in proofs if order]
        if len(orders) == 1:
            self._order = orders[0]
            self.notes.append(f"dates are read {self._order}, as {proofs[self._order]} shows")
        elif proofs:
            doubt = "the dates disagree: " + " and ".join(proofs[order] for order in orders)
            raise BetastreamError(
                f"{doubt if orders else f'day and month are ambiguous in {proofs[None]}'}: "
                "say which comes first with --dates day-first or --dates month-first"
            )


def _milliseconds(column: pa.Array, may_be_days: bool) -> NDArray[np.int64] | list[str | None]:
    """pandas, SAS and SPSS keep a date as its midnight, so a column of nothing else is given as dates."""
    times = column.to_numpy(zero_copy_only=False).astype("datetime64[ms]")  # in UTC, and rounded down
    days = times.astype("datetime64[D]")
    if may_be_days and np.array_equal(days, times, equal_nan=True):
        texts: list[str | None] = pa.array(days).cast(pa.string()).to_pylist()
        return texts
    return np.where(np.isnat(times), NO_TIME, times.view(np.int64))
