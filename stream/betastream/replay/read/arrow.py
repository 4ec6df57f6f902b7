"""Reads tables whose columns have types: Parquet, and data frames. Rows are numbered from 1."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from betastream.errors import BetastreamError
from betastream.replay.read.headings import TableRows, Wanted
from betastream.replay.read.opening import Input, seekable
from betastream.replay.row_report import RowReport

_BATCH_ROWS = 32_768


def read_parquet(file: Input, wanted: Wanted) -> Iterator[TableRows]:
    with seekable(file.stream, file.seekable) as source:
        parquet = pyarrow.parquet.ParquetFile(source, buffer_size=1 << 20, pre_buffer=False)
        names = wanted.headings_in(parquet.schema_arrow.names, file.report.name)
        batches = parquet.iter_batches(_BATCH_ROWS, columns=list(set(names.values())), use_threads=False)
        yield from typed_rows(batches, names, file.report)


def read_frame(frame: Any, wanted: Wanted, report: RowReport) -> Iterator[TableRows]:
    """Anything that `pyarrow.table` takes."""
    if (pandas := sys.modules.get("pandas")) and isinstance(frame, pandas.DataFrame):
        frame = frame.reset_index([name for name in frame.index.names if name and name not in frame])
        names = wanted.headings_in(list(map(str, frame.columns)), report.name)
        frame = frame.rename(columns=str)[list(set(names.values()))]
        # Arrow refuses a column of objects that are not all of one type.
        frame = frame.astype({name: "string" for name in frame if frame[name].dtype == object})
    try:
        table = pa.table(frame)
    except (TypeError, ValueError, pa.ArrowException) as error:
        raise BetastreamError(
            f"expected a path, or an Arrow, pandas or Polars table, not this {type(frame).__name__}: {error}"
        ) from error
    names = wanted.headings_in(table.column_names, report.name)
    yield from typed_rows(table.to_batches(_BATCH_ROWS), names, report)


def typed_rows(
    batches: Iterable[pa.RecordBatch], names: dict[str, str], report: RowReport
) -> Iterator[TableRows]:
    """`names` gives each role's column."""
    report.place, row = "row", 1
    for batch in batches:
        for name in names.values():
            if pa.types.is_nested(kind := batch[name].type):
                raise BetastreamError(f"{report.name}: column {name!r} holds {kind}, not single values")
        yield TableRows(
            {role: plain(batch[name]) for role, name in names.items()}, row + np.arange(len(batch))
        )
        row += len(batch)


def plain(column: pa.Array) -> pa.Array:
    """Times stay times. The rest becomes text, to be read like the cells of any other table."""
    if pa.types.is_dictionary(column.type):
        return plain(column.dictionary).take(column.indices)
    if pa.types.is_timestamp(column.type):
        return column
    if pa.types.is_floating(column.type):
        # Whole numbers with gaps among them are stored as floats, whose text may have an exponent.
        known = pc.if_else(pc.is_nan(column), None, column)
        with suppress(pa.ArrowInvalid):
            column = known.cast(pa.int64())
    return column.cast(pa.string())
