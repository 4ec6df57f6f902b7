"""Respells the dates of spreadsheets and statistics packages as ISO 8601. It never guesses."""

import re
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from betastream.decode.fields.times import NO_TIME, NOT_A_TIME, read_times
from betastream.errors import BetastreamError
from betastream.replay.read import cells
from betastream.replay.read.headings import TableRows

Style = Literal["day-first", "month-first", "year-first", "serial", "epoch"]

_ROLES = {"time", "outcome_time"}
_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_PART = r"(\d+|[a-z]{3,9})(?:st|nd|rd|th)?"
_SPELLED = re.compile(
    rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?{_PART}(?:([-/., ]+)|(?<=\d)(?=[a-z]{{3}}\d))"
    rf"{_PART}(?:[-/., ]+|(?<=[a-z])){_PART}"
    r"(?:[t:, ]+(\d\d?)(:\d\d(?::\d\d(?:[.,]\d+)?)?) ?([ap]m)? ?(?:utc|gmt|z)? ?([-+]\d\d(?::?\d\d)?)?)?",
    re.ASCII,
)
_NUMBER = re.compile(r"\d{1,8}([.,]\d+)?", re.ASCII)
_SERIAL_ORIGIN = datetime(1899, 12, 30)
# Numbers that are epoch seconds by the rules, but in 1970, and far more likely something else.
_SUSPECT_SECONDS = {
    "serial": (15_000, 80_000, "a spreadsheet's serial date"),
    "year-first": (19_000_101, 21_001_231, "a year, month and day"),
}


class Dates:
    """Reads the time columns of one file, in which day and month keep one order."""

    def __init__(self, style: Style | None, where: Callable[[int], str]) -> None:
        self._style = style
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
                columns[role] = _milliseconds(rows.columns[role])
                continue
            texts, times_ms = self._read_texts(role, rows)
            unread = np.flatnonzero(times_ms == NOT_A_TIME).tolist()
            columns[role] = texts if unread else times_ms
            odd += [(role, row) for row in unread]
        lines = {columns[role][row]: rows.lines[row] for role, row in reversed(odd)}
        matches = {
            text: match for text in lines if (match := _SPELLED.fullmatch(" ".join(text.lower().split())))
        }
        if self._style is None:
            self._settle_order({text: (lines[text], match) for text, match in matches.items()})
        respelled = {text: self._iso(match) or text for text, match in matches.items()}
        for role, row in odd:
            columns[role][row] = respelled.get(columns[role][row], columns[role][row])
        return columns

    def _read_texts(self, role: str, rows: TableRows) -> tuple[list[Any], NDArray[np.int64]]:
        texts = cells.values(rows.columns[role]).to_pylist()
        if self._style in ("serial", "year-first"):
            respelled = {text: self._from_number(text) for text in set(texts) if text}
            texts = list(map(respelled.get, texts))
        times_ms = read_times(texts)
        if role in self._unchecked and len(read := np.flatnonzero(times_ms > NOT_A_TIME)):
            self._unchecked.remove(role)
            earliest = read[times_ms[read].argmin()]
            self._check_number(texts[earliest], rows.lines[earliest])
        return texts, times_ms

    def _check_number(self, text: str, line: int) -> None:
        if self._style is not None or not _NUMBER.fullmatch(text):
            return
        for style, (least, most, meaning) in _SUSPECT_SECONDS.items():
            if least <= float(text.replace(",", ".")) <= most:
                raise BetastreamError(
                    f"{self._where(line)}: the time {text} may be {meaning} or seconds since 1970: "
                    f"say which with --dates {style} or --dates epoch"
                )

    def _from_number(self, text: str) -> str:
        if not _NUMBER.fullmatch(text):
            return text
        if self._style == "year-first":
            return f"{text[:4]}-{text[4:6]}-{text[6:]}"
        if (days := float(text.replace(",", "."))) > 2_000_000:
            return text
        # Serial dates are exported with too few digits to hold more than the second.
        return (_SERIAL_ORIGIN + timedelta(seconds=round(days * 86_400))).isoformat()

    def _settle_order(self, spelled: dict[str, tuple[int, re.Match[str]]]) -> None:
        """A day past the 12th shows the order. So do dots, which are only written day first."""
        proofs: dict[Style | None, str] = {}
        for text, (line, match) in sorted(spelled.items(), key=lambda item: item[1][0]):
            first, separator, second, third = match.group(1, 2, 3, 4)
            if separator == "-" and (first + second + third).isdigit() and len(first + second + third) <= 6:
                raise BetastreamError(
                    f"{self._where(line)}: any part of {text!r} may be the year: "
                    "say which with --dates day-first, --dates month-first or --dates year-first"
                )
            if (
                not (first.isdigit() and second.isdigit())
                or len(first + second) > 4
                or int(first) == int(second)
            ):
                continue
            if int(first) > 31 or int(second) > 31 or min(int(first), int(second)) > 12:
                continue
            order: Style | None = "month-first" if int(second) > 12 else None
            order = order or ("day-first" if int(first) > 12 or "." in separator else None)
            proofs.setdefault(order, f"{text!r} ({self._where(line)})")
        orders = [order for order in proofs if order]
        if len(orders) == 1:
            self._style = orders[0]
            self.notes.append(f"dates are read {self._style}, as {proofs[self._style]} shows")
        elif proofs:
            doubt = "the dates disagree: " + " and ".join(proofs[order] for order in orders)
            raise BetastreamError(
                f"{doubt if orders else f'day and month are ambiguous in {proofs[None]}'}: "
                "say which comes first with --dates day-first or --dates month-first"
            )

    def _iso(self, match: re.Match[str]) -> str | None:
        first, _, second, third, hour, rest, half, zone = match.groups()
        if first.isdigit() and (len(first) == 4 or self._style == "year-first"):
            year, month, day = first, second, third
        elif first.isalpha() or (second.isdigit() and self._style == "month-first"):
            month, day, year = first, second, third
        else:
            day, month, year = first, second, third
        named = [number for number, name in enumerate(_MONTHS, 1) if name.startswith(month)]
        if len(year) == 2:
            year = ("19" if year >= "69" else "20") + year  # as strptime has it
        iso = f"{year}-{named[0] if named else month:0>2}-{day:0>2}"
        if hour is not None:
            hours = int(hour) % 12 + 12 * (half == "pm") if half else int(hour)
            iso += f"T{hours:02}{rest}{zone or ''}"
        return iso if _is_time(iso) else None


def _is_time(iso: str) -> bool:
    """If not, the cell is left as it was, so that its rejection quotes what the user wrote."""
    try:
        return bool(datetime.fromisoformat(iso))
    except ValueError:
        return False


def _milliseconds(column: pa.Array) -> NDArray[np.int64]:
    times = column.to_numpy(zero_copy_only=False).astype("datetime64[ms]")  # in UTC, and rounded down
    return np.where(np.isnat(times), NO_TIME, times.view(np.int64))
