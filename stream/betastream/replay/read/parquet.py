"""Reads Parquet, a batch at a time."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from betastream.errors import BetastreamError
from betastream.replay.read.headings import TableRows, Wanted
from betastream.replay.read.opening import Input

_BATCH_ROWS = 32_768


def read_parquet(file: Input, wanted: Wanted) -> Iterator[TableRows]:
    """Rows are numbered from 1."""
    file.report.place = "row"
    with ExitStack() as stack:
        source: IO[bytes] = file.stream
        if not file.seekable:  # Parquet keeps its index at the end
            source = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(file.stream, source)
        parquet = pyarrow.parquet.ParquetFile(source, buffer_size=1 << 20, pre_buffer=False)
        schema = parquet.schema_arrow
        names = {
            role: schema.names[index] for role, index in wanted.locate(schema.names, file.report.name).items()
        }
        for name in names.values():
            if pa.types.is_nested(kind := schema.field(name).type):
                raise BetastreamError(f"{file.report.name}: column {name!r} holds {kind}, not single values")
        row = 1
        for batch in parquet.iter_batches(_BATCH_ROWS, columns=list(set(names.values())), use_threads=False):
            columns = {role: _plain(batch[name]) for role, name in names.items()}
            yield TableRows(columns, np.arange(row, row + len(batch)))
            row += len(batch)


def _plain(column: pa.Array) -> pa.Array:
    """Times stay times. The rest becomes text, to be read like the cells of any other table."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_timestamp(column.type):
        return column
    if pa.types.is_floating(column.type):
        # Whole numbers with gaps among them are stored as floats, whose text may have an exponent.
        known = pc.if_else(pc.is_nan(column), None, column)
        with suppress(pa.ArrowInvalid):
            column = known.cast(pa.int64())
    return column.cast(pa.string())
