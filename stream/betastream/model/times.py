"""Reads a column of times from events or definitions, each ISO 8601 or an epoch number, as milliseconds.

The column is first written out as lines of JSON. Text, integers, floats and datetime objects then
all take one path, and a float is read from its shortest decimal form, so 1.001 is not 1.000999.
"""

import re
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from betastream.runtime.interpreting import interpreting
from betastream.runtime.jit import inlined, kernel, read_only

NO_TIME = -(1 << 62)
NOT_A_TIME = NO_TIME + 1

_YEAR_ONE_MS = -62_135_596_800_000
_DAY_MS = 86_400_000
_FAR_AHEAD_MS = 1 << 60
_NEWLINE, _QUOTE, _PLUS, _COMMA, _MINUS, _POINT, _COLON, _SPACE = b'\n"+,-.: '
_ZERO, _NINE, _C, _E, _N, _T, _U, _W, _Z = b"09centuwz"
_LOWER = 32  # the bit that makes a letter lower case

_DAY = re.compile(r"\d{4}(-\d\d-\d\d|-\d{3}|-?[Ww]\d\d-?\d)")

_Text = NDArray[np.uint8]
_encode_lines = msgspec.json.Encoder(enc_hook=lambda _: "").encode_lines


def read_times(column: Sequence[Any] | NDArray[np.int64]) -> NDArray[np.int64]:
    """Rounded down to the millisecond. None gives NO_TIME, and what is no time gives NOT_A_TIME.

    An array holds milliseconds already.
    """
    if isinstance(column, np.ndarray):
        return np.where((column < _YEAR_ONE_MS) & (column != NO_TIME), NOT_A_TIME, column)
    return read_time_lines(np.frombuffer(_encode_lines(column), np.uint8), len(column))


def read_time(value: Any) -> int:
    """One, as from an option, which is not worth compiling for."""
    with interpreting():
        return int(read_times([value])[0])


def read_time_lines(text: _Text, count: int) -> NDArray[np.int64]:
    """The same, from so many lines of JSON."""
    _read_lines(read_only(text), times_ms := np.empty(count, np.int64))
    return times_ms


def are_days(column: Sequence[Any] | NDArray[np.int64], times_ms: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Which times are a day alone. `times_ms` is what `read_times` made of the column."""
    days: NDArray[np.bool_] = (times_ms // _DAY_MS * _DAY_MS == times_ms) & (
        not isinstance(column, np.ndarray)
    )
    if len(midnights := days.nonzero()[0].tolist()):
        values = list(map(list(column).__getitem__, midnights))
        answers = {value: bool(_DAY.fullmatch(str(value))) for value in set(values)}
        days[midnights] = list(map(answers.__getitem__, values))
    return days


@kernel
def _read_lines(text: _Text, times_ms: NDArray[np.int64]) -> None:
    # Each reader stops at the first byte that it cannot use, so none passes its line's end.
    at = np.int64(0)
    for row in range(len(times_ms)):
        if _byte(text, at) == _N:
            time_ms = NO_TIME
        else:
            start = at + (_byte(text, at) == _QUOTE)
            time_ms, at = _iso(text, start) if start > at else (NOT_A_TIME, at)
            if not _is_end(_byte(text, at)) or time_ms == NOT_A_TIME:
                time_ms, at = _epoch(text, start)
            if not _is_end(_byte(text, at)) or time_ms < _YEAR_ONE_MS:
                time_ms = NOT_A_TIME
        times_ms[row] = time_ms
        while _byte(text, at) != _NEWLINE:
            at += 1
        at += 1


@inlined
def _byte(text: _Text, at: Any) -> Any:
    """An unsigned index spares the check for a negative one, which took a third of the time."""
    return text[np.uint64(at)]


@inlined
def _is_end(byte: int) -> bool:
    return (byte == _QUOTE) | (byte == _NEWLINE)


@inlined
def _digits(text: _Text, at: Any, most: int) -> tuple[int, Any]:
    """The number that up to `most` digits spell, and where they end."""
    number, stop = 0, at + most
    while at < stop and _ZERO <= _byte(text, at) <= _NINE:
        number = number * 10 + _byte(text, at) - _ZERO
        at += 1
    return number, at


@inlined
def _first_of(year: int, month: int) -> int:
    """Days since 1970; month 13 is the next January. Hinnant's `days_from_civil`."""
    if month < 3:
        year, month = year - 1, month + 12
    return 365 * year + year // 4 - year // 100 + year // 400 + (153 * (month - 3) + 2) // 5 - 719_468


@inlined
def _iso(text: _Text, start: Any) -> tuple[int, Any]:
    """A calendar, week or ordinal date, then a time of day and a zone if any; separators are optional."""
    year, at = _digits(text, start, 4)
    if at != start + 4:
        return NOT_A_TIME, at
    dash = _byte(text, at) == _MINUS
    by_week = _byte(text, at + dash) | _LOWER == _W
    field = at + dash + by_week
    period, at = _digits(text, field, 2)
    if at != field + 2:
        return NOT_A_TIME, at
    second_dash = _byte(text, at) == _MINUS
    field = at + second_dash
    day, at = _digits(text, field, 2)
    if at == field + 2 and not by_week and dash == second_dash:
        days = _first_of(year, period) + day - 1
        valid = 1 <= period <= 12 and day >= 1 and (day <= 28 or days < _first_of(year, period + 1))
    elif at == field + 1:
        first, following = _first_of(year, 1), _first_of(year + 1, 1)
        if by_week:
            thursday = first + -first % 7 + 7 * (period - 1)  # a week's year is that of its Thursday
            days = thursday + day - 4
            valid = first <= thursday < following and 1 <= day <= 7
        else:
            days = first + period * 10 + day - 1
            valid = first <= days < following and not second_dash
    else:
        return NOT_A_TIME, at
    time_ms = days * _DAY_MS
    if _byte(text, at) | _LOWER == _T or _byte(text, at) == _SPACE:
        clock_ms, at = _clock(text, at + 1)
        zone_ms, at = _zone(text, at)
        valid &= clock_ms >= 0 and abs(zone_ms) < _DAY_MS
        time_ms += clock_ms - zone_ms
    elif not dash and not by_week:
        valid = False  # digits alone are an epoch number
    return (time_ms if valid else NOT_A_TIME), at


@inlined
def _zone(text: _Text, start: Any) -> tuple[int, Any]:
    """How far ahead of UTC it is, or a whole day if it is wrong. Warehouses put a space before it."""
    at = start + (_byte(text, start) == _SPACE)
    first = _byte(text, at)
    if (first == _PLUS) | (first == _MINUS):
        zone_ms, at = _clock(text, at + 1)
        return (_DAY_MS if zone_ms < 0 else zone_ms if first == _PLUS else -zone_ms), at
    if first | _LOWER == _U and _byte(text, at + 1) | _LOWER == _T and _byte(text, at + 2) | _LOWER == _C:
        return 0, at + 3
    return 0, (at + 1 if first | _LOWER == _Z else start)


@inlined
def _clock(text: _Text, at: Any) -> tuple[int, Any]:
    """Hours, then minutes and seconds if any, the last of which may have a fraction. Negative if wrong."""
    total_ms, unit_ms = 0, 3_600_000
    while True:
        field = at
        number, at = _digits(text, field, 2)
        if at != field + 2 or number > (60 if unit_ms == 1_000 else 59):  # 60 is a leap second
            return -1, at
        total_ms += number * unit_ms
        if unit_ms == 1_000 or not _ZERO <= _byte(text, at) <= _COLON:
            break
        at += _byte(text, at) == _COLON
        unit_ms //= 60
    if _byte(text, at) == _POINT or _byte(text, at) == _COMMA:
        field = at + 1
        fraction, at = _digits(text, field, 9)
        if at == field:
            return -1, at
        for _ in range(9 - (at - field)):
            fraction *= 10
        total_ms += fraction * unit_ms // 1_000_000_000
        while _ZERO <= _byte(text, at) <= _NINE:
            at += 1
    return (total_ms if total_ms <= 86_400_999 else -1), at


@inlined
def _epoch(text: _Text, at: Any) -> tuple[int, Any]:
    """Seconds below 1e11, ms below 1e14, µs below 1e17, else ns."""
    negative = _byte(text, at) == _MINUS
    at += negative
    # The number is `leading` * 10 ** `exponent`, plus a little if `inexact`.
    leading = figures = exponent = seen = 0
    inexact = fractional = False
    while _ZERO <= _byte(text, at) <= _NINE or (_byte(text, at) == _POINT and not fractional):
        if _byte(text, at) == _POINT:
            fractional = True
        elif figures < 18:
            leading = leading * 10 + _byte(text, at) - _ZERO
            figures += leading > 0
            exponent -= fractional
            seen += 1
        else:
            inexact |= _byte(text, at) != _ZERO
            exponent += not fractional
        at += 1
    if not seen:
        return NOT_A_TIME, at
    if _byte(text, at) | _LOWER == _E:
        sign = -1 if _byte(text, at + 1) == _MINUS else 1
        field = at + 1 + (sign < 0 or _byte(text, at + 1) == _PLUS)
        power, at = _digits(text, field, 3)
        if at == field:
            return NOT_A_TIME, at
        exponent += sign * power
    whole = figures + exponent
    exponent += 3 if negative or whole <= 11 else 0 if whole <= 14 else -3 if whole <= 17 else -6
    if leading and figures + exponent > 18:
        return (NOT_A_TIME if negative else _FAR_AHEAD_MS), at
    for _ in range(exponent):
        leading *= 10
    for _ in range(-exponent):
        inexact |= leading % 10 != 0
        leading //= 10
    return (-leading - inexact if negative else leading), at
