"""Reads SAS, Stata and SPSS files."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa

from betastream.errors import BetastreamError
from betastream.replay.read.arrow import plain, typed_rows
from betastream.replay.read.headings import TableRows, Wanted
from betastream.replay.read.opening import Input, seekable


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
            source, encoding=encoding, output_format="dict", **options
        )

    try:
        with seekable(file.stream, file.seekable) as source:
            names = wanted.headings_in(read(metadataonly=True)[1].column_names, file.report.name)
            columns, metadata = read(usecols=list(set(names.values())))
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise BetastreamError(f"cannot read {file.report.name}: {error}") from error
    labels = {role: _labels(metadata.variable_value_labels.get(name, {})) for role, name in names.items()}
    table = pa.table({name: pa.array(column, from_pandas=True) for name, column in columns.items()})
    for rows in typed_rows(table.to_batches(32_768), names, file.report):
        yield replace(rows, labels=labels)


def _labels(by_code: dict[Any, str]) -> dict[str, str]:
    """By each code as a cell would spell it."""
    return {plain(pa.array([code]))[0].as_py(): label for code, label in by_code.items()}
