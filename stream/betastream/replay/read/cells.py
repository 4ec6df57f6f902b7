"""Reads cells as people type them, into the plain values that the field rules take.

What cannot be read is passed on as it stands, for those rules to reject.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from betastream.decode.fields.repeats import Repeats
from betastream.decode.rejections import quote
from betastream.replay.read.texts import compact

_ABSENT = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "NULL", "\\N"]
# These could be real names, but not real times, numbers or answers.
_NO_VALUE = [*_ABSENT, "na", "<NA>", "nan", "null", "NaT", "."]
_ANSWERS = dict.fromkeys(["1", "true", "yes", "y", "t", "success"], True) | dict.fromkeys(
    ["0", "false", "no", "n", "f", "failure"], False
)
_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]|###+")
_EXPONENT = re.compile(r"\d([.,]\d+)?[eE]\+\d\d?", re.ASCII)
_LEAST_ROUNDED = 10**11  # spreadsheets show shorter numbers whole
_VALUES_SHOWN = 12


def likeness(text: str) -> str:
    """Equal for texts that differ only in case, width, spacing, a final full stop or a number's spelling."""
    plain = " ".join(unicodedata.normalize("NFKC", text).casefold().replace("_", " ").split())
    try:
        return str(Decimal(plain).normalize()) if len(plain) < 20 else plain.removesuffix(".")
    except ArithmeticError:
        return plain.removesuffix(".")


def values(column: pa.Array) -> pa.Array:
    """With null for each cell that says that it has no value."""
    return _without(column, _NO_VALUE)


def distinct(column: pa.Array) -> Repeats:
    return _each(column, str)


def labelled(column: pa.Array, labels: dict[str, str]) -> pa.Array:
    """With its label in place of each code that has one."""
    if not labels:
        return column
    return pc.coalesce(pa.array(labels.values()).take(pc.index_in(column, pa.array(labels.keys()))), column)


def names(column: pa.Array) -> Repeats:
    return _each(column, lambda cell: None if cell in _ABSENT else cell)


def groups(column: pa.Array) -> Repeats:
    """Here "NA" is a name: a region, or a country's code."""
    return _each(column, lambda cell: cell or None)


def units(column: pa.Array) -> Sequence[Any]:
    """Ids that were exported as numbers, such as 42.0 and 1e+05, get their digits back."""
    column = _without(column, _ABSENT)
    if pc.any(pc.ends_with(column, ".0")).as_py():
        column = pc.replace_substring_regex(column, r"^(-?\d+)\.0$", r"\1")
    if b"+" in bytes(column.buffers()[2] or b""):
        return [_digits(unit) if unit and _EXPONENT.fullmatch(unit) else unit for unit in column.to_pylist()]
    return compact(column)


def flags(column: pa.Array) -> Repeats:
    return _each(column, lambda cell: None if cell in _NO_VALUE else _ANSWERS.get(likeness(cell), cell))


def probabilities(column: pa.Array) -> Repeats:
    cells, places = _distinct(column)
    try:
        return Repeats(values(cells).cast(pa.float64()).to_pylist(), places)
    except pa.ArrowInvalid:
        return _each(values(column), _probability)


class Outcomes:
    """Reads one file's outcomes as True, False or None for no outcome, and keeps count of how.

    With `success` alone, every other value is a failure. With `failure` too, every other is no outcome.
    """

    def __init__(self, success: tuple[str, ...], failure: tuple[str, ...]) -> None:
        self._named = {value: value in success for value in (*success, *failure)}
        self._meanings = {likeness(value): meaning for value, meaning in self._named.items()}
        self._other = None if success and failure else not success
        # "--success 1" also finds Yes, unless the values are codes among which N or 0 may mean anything.
        self._answers = all(key in _ANSWERS and key not in ("t", "f") for key in self._meanings)
        self._seen: dict[bool | str | None, Counter[str]] = {}
        self._met: set[str] = set()

    def read(self, column: pa.Array, labels: dict[str, str]) -> Repeats:
        """Codes go by their labels if an option names one or, with no option, if they say yes and no."""
        words = set(map(likeness, labels.values()))
        says_both = {_ANSWERS.get(word) for word in words} >= {True, False}
        if words & self._meanings.keys() if self._named else says_both:
            column = labelled(column, labels)
        cells, places = _distinct(column.fill_null(""))
        meanings = []
        for cell, count in zip(cells.to_pylist(), np.bincount(places).tolist(), strict=True):
            meanings.append(meaning := self._meaning(cell))
            seen = self._seen.setdefault("unread" if isinstance(meaning, str) else meaning, Counter())
            seen[quote(cell) if quote(cell) in seen or len(seen) < _VALUES_SHOWN else "others"] += count
        return Repeats(meanings, places)

    def notes(self) -> list[str]:
        """How each value was read, unless all were plain answers."""
        notes = [
            f"read as {title}: " + ", ".join(f"{cell} ({count:,})" for cell, count in seen.most_common())
            for meaning, title in ((True, "success"), (False, "failure"), (None, "no outcome"))
            if (seen := self._seen.get(meaning)) and (self._named or meaning is None)
        ]
        notes += [
            f"no outcome cell holds {quote(value)}"
            for value in self._named
            if likeness(value) not in self._met
        ]
        if "unread" in self._seen and not self._named:
            notes.append("some outcomes are neither yes nor no: name the values with --success and --failure")
        return notes

    def _meaning(self, cell: str) -> bool | str | None:
        key = likeness(cell)
        if key not in self._meanings and self._answers and key in _ANSWERS:
            key = next((named for named in self._meanings if _ANSWERS[named] == _ANSWERS[key]), key)
        if key in self._meanings:
            self._met.add(key)
            return self._meanings[key]
        if cell.strip() in _NO_VALUE:
            return None
        if not self._named:
            return _ANSWERS.get(key, cell)
        return cell if _SPREADSHEET_ERROR.fullmatch(cell) else self._other


@dataclass(repr=False)
class _Rounded:
    """An id that has lost digits, and may now equal another. The field rules reject it, and quote this."""

    text: str

    def __repr__(self) -> str:
        return f"{self.text}, which is rounded: export ids as text"


def _digits(text: str) -> str | _Rounded:
    number = Decimal(text.replace(",", "."))
    complete = number < _LEAST_ROUNDED or len(number.as_tuple().digits) > number.adjusted()
    return str(int(number)) if complete and number == int(number) else _Rounded(text)


def _probability(cell: str) -> float | str:
    try:
        return float(cell.replace(",", ".").removesuffix("%")) / (100 if cell.endswith("%") else 1)
    except ValueError:
        return cell


def _without(column: pa.Array, texts: list[str]) -> pa.Array:
    if (pc.min(pc.binary_length(column)).as_py() or 0) > max(map(len, texts)):
        return column
    absent = pc.is_in(column, pa.array(texts))
    return pc.if_else(absent, None, column) if absent.true_count else column


def _each(column: pa.Array, read: Callable[[str], Any]) -> Repeats:
    """Calls `read` once for each distinct cell."""
    cells, places = _distinct(column)
    return Repeats([None if cell is None else read(cell) for cell in cells.to_pylist()], places)


def _distinct(column: pa.Array) -> tuple[pa.Array, NDArray[np.int32]]:
    encoded = column.dictionary_encode(null_encoding="encode")
    return encoded.dictionary, np.asarray(encoded.indices)
