"""Reads SAS, Stata and SPSS files."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from betastream.errors import BetastreamError
from betastream.replay.read.arrow import plain, typed_rows
from betastream.replay.read.headings import TableRows, Wanted
from betastream.replay.read.opening import Input, seekable

_DAY_MS = 86_400_000
_MOST_DAYS = 2_000_000
# The display formats of dates and times, what they count from, and the milliseconds in each step.
# SAS counts days or seconds, under hundreds of formats, and only the size of the numbers tells surely which.
_SAS = [(r".*(DAT|DT|YY|8601|JULIAN|AMPM).*", "1960-01-01", None)]
_CALENDARS: dict[str, Sequence[tuple[str, str, int | None]]] = {
    "sas7bdat": _SAS,
    "xport": _SAS,
    "dta": [(r"%-?t[cC].*", "1960-01-01", 1), (r"%-?t?d.*", "1960-01-01", _DAY_MS)],
    "sav": [(r".*(DATE|YMDHMS|YR).*", "1582-10-14", 1_000)],
}


def read_statistical(file: Input, wanted: Wanted) -> Iterator[TableRows]:
    """The columns that are wanted are read whole. Values that the file declares missing are absent."""
    try:
        import pyreadstat
    except ImportError:
        cause = "is a SAS, Stata or SPSS file, which needs an extra: pip install 'betastream[stats]'"
        raise BetastreamError(f"{file.report.name} {cause}") from None

    def read(**options: Any) -> Any:
        source.seek(0)
        encoding = None if file.encoding == "utf-8" else file.encoding  # the file names its own
        return getattr(pyreadstat, f"read_{file.format}")(
            source, encoding=encoding, output_format="dict", disable_datetime_conversion=True, **options
        )

    try:
        with seekable(file.stream, file.seekable) as source:
            names = wanted.headings_in(read(metadataonly=True)[1].column_names, file.report.name)
            columns, metadata = read(usecols=list(set(names.values())))
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise BetastreamError(f"cannot read {file.report.name}: {error}") from error
    labels = {role: _labels(metadata.variable_value_labels.get(name, {})) for role, name in names.items()}
    shown = metadata.original_variable_types
    table = pa.table({name: _column(cells, shown.get(name) or "", file) for name, cells in columns.items()})
    for rows in typed_rows(table.to_batches(32_768), names, file.report):
        yield replace(rows, labels=labels)


def _column(cells: Any, shown_as: str, file: Input) -> pa.Array:
    """The library knows only some date formats. It leaves the rest as numbers that pass for epoch times."""
    column = pa.array(cells, from_pandas=True)
    for pattern, origin, step_ms in () if pa.types.is_string(column.type) else _CALENDARS[file.format]:
        if re.fullmatch(pattern, shown_as, re.IGNORECASE):
            steps = column.cast(pa.float64()).to_numpy(zero_copy_only=False)
            step_ms = step_ms or (1_000 if (abs(steps) > _MOST_DAYS).any() else _DAY_MS)
            times = np.datetime64(origin, "ms") + (steps * step_ms).round().astype("timedelta64[ms]")
            return pa.array(times.astype("datetime64[D]") if step_ms == _DAY_MS else times)
    return column


def _labels(by_code: dict[Any, str]) -> dict[str, str]:
    """By each code as a cell would spell it."""
    return {plain(pa.array([code]))[0].as_py(): label for code, label in by_code.items()}
