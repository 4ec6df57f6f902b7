"""Reads a sheet of a workbook as the CSV that it would be saved as, with no digit or date lost."""

import csv
import io
from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from functools import partial
from itertools import islice
from typing import Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum

from betastream.errors import BetastreamError
from betastream.replay.read.delimited import TITLE_LINES, read_csv
from betastream.replay.read.headings import TableRows, Wanted
from betastream.replay.read.opening import Input, seekable

_MOST_EXACT = 10**15  # a spreadsheet keeps 15 digits


def read_workbook(file: Input, wanted: Wanted) -> Iterator[TableRows]:
    file.report.place = "row"
    try:
        with seekable(file.stream, file.seekable) as source:
            sheet = _choose(CalamineWorkbook.from_filelike(source), wanted, file)
    except CalamineError as error:
        raise BetastreamError(f"cannot read {file.report.name} as a workbook: {error}") from error
    text = io.StringIO()
    csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_ALL).writerows(_rows(sheet))
    stream: Any = io.BytesIO(text.getvalue().encode())
    yield from read_csv(replace(file, stream=stream, encoding="utf-8"), wanted)


def _choose(workbook: CalamineWorkbook, wanted: Wanted, file: Input) -> CalamineSheet:
    """The one that is named, else the only one with the required columns."""
    names = [each.name for each in workbook.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    sheet = partial(workbook.get_sheet_by_name, load_merged_cells=False)
    listed = ", ".join(map(repr, names))
    if wanted.sheet is not None:
        if wanted.sheet not in names:
            raise BetastreamError(
                f"{file.report.name} has no sheet {wanted.sheet!r}. Its sheets are {listed}"
            )
        return sheet(wanted.sheet)
    lacking = {name: _lacking(sheet(name), wanted) for name in names}
    if not lacking:
        raise BetastreamError(f"{file.report.name} has no sheet of cells")
    if len(fitting := [name for name in names if not lacking[name]]) > 1:
        raise BetastreamError(
            f"{file.report.name}: the sheets {', '.join(map(repr, fitting))} each hold such a table: "
            "name one with --sheet"
        )
    chosen = min(names, key=lacking.__getitem__)
    if len(names) > 1:
        file.report.name += f", sheet {chosen!r}"
    return sheet(chosen)


def _lacking(sheet: CalamineSheet, wanted: Wanted) -> int:
    """How many required columns its best header lacks. An empty sheet is the worst."""
    absent = (len(wanted.absent(row)) for row in islice(_rows(sheet), TITLE_LINES))
    return min(absent, default=len(wanted.required) + 1)


def _rows(sheet: CalamineSheet) -> Iterator[list[str]]:
    for row in sheet.iter_rows(preserve_errors=True) if sheet.start else ():
        yield list(map(_text, row))


def _text(cell: Any) -> str:
    match cell:
        case str():
            return " ".join(cell.splitlines())  # so that a row is a line
        case float() if abs(cell) >= _MOST_EXACT:
            return f"{cell:.14E}"
        case float():
            return repr(cell).removesuffix(".0")
        case date():
            return cell.isoformat()
        case CellError():
            return cell.value
    return str(cell)
