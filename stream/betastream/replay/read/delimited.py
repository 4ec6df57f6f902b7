"""Reads CSV as people save it, and knows the line on which each row starts."""

import csv
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from betastream.errors import BetastreamError
from betastream.model import limits
from betastream.replay.read.headings import Lines, TableRows, Wanted
from betastream.replay.read.opening import Input, count_lines
from betastream.replay.row_report import BLANK, HEADINGS

_SEPARATORS = ",;\t|"
TITLE_LINES = 50
_NOT_TEXT = "\ufffd"


@dataclass(frozen=True)
class _Header:
    headings: list[str]
    separator: str
    line: int
    last_line: int
    spaced: bool = False
    """A space follows the separator."""


@dataclass(frozen=True)
class _Parsed:
    """The rows of a chunk. Lines count from 0."""

    table: pa.Table
    lines: Lines
    misfits: list[tuple[int, pyarrow.csv.InvalidRow]]
    """Rows of the wrong width."""
    spanning: Lines
    """Where the rows of several lines start."""
    unclosed: int | None
    """Where a row starts whose quote is still open at the end. It is in none of the above."""


def read_csv(file: Input, wanted: Wanted) -> Iterator[TableRows]:
    """Every column is text, trimmed. Rows that are blank or broken are accounted for here."""
    chunks = ((lines.start, chunk) for lines, chunk in file.chunks("replace"))
    first_line, chunk = next(chunks, (1, b""))
    if not chunk.strip():
        return
    header = _find_header(chunk, wanted)
    if wanted.absent(header.headings) and (b"\0" in chunk or _NOT_TEXT in "".join(header.headings)):
        raise BetastreamError(f"{file.report.name} is {file.not_text()}")
    positions = wanted.locate(header.headings, file.report.where(header.line))
    if header.line > 1:
        file.report.notes.append(
            f"the header is on {file.report.place} {header.line}; what stands above it was not read"
        )
    body = (first_line + header.last_line, chunk.split(b"\n", header.last_line)[-1])
    spanning = False
    for line, parsed, has_bad_bytes in _parse_all(chain([body], chunks), header, file):
        if len(parsed.spanning) and not spanning:
            spanning = True
            file.report.notes.append(
                f"a quoted cell runs over several lines at line {line + parsed.spanning[0]}: they are one row"
            )
        _reject_misfits(parsed, line, header, file)
        used = {index: _trimmed(parsed.table[index]) for index in positions.values()}
        rows = TableRows({role: used[index] for role, index in positions.items()}, line + parsed.lines)
        every_column = chain(used.values(), map(_trimmed, parsed.table.columns))
        blank = _all_equal((column, "") for column in every_column)
        repeated = _all_equal((column, header.headings[index].strip()) for index, column in used.items())
        file.report.fates.update({BLANK: int(blank.sum()), HEADINGS: int(repeated.sum())})
        rows = rows.keep(~(blank | repeated))
        yield _reject_bad_bytes(rows, file) if has_bad_bytes else rows


def _find_header(chunk: bytes, wanted: Wanted) -> _Header:
    """The line and separator that give the most of the wanted columns, and then the most columns."""
    lines = [line.decode() + "\n" for line in chunk.split(b"\n", TITLE_LINES)[:-1]]
    candidates = []
    for index in range(len(lines)):
        for separator in _SEPARATORS:
            reader = csv.reader(lines[index:], delimiter=separator, skipinitialspace=True)
            try:
                headings, spaced = next(reader), f"{separator} " in lines[index]
                candidates.append(_Header(headings, separator, index + 1, index + reader.line_num, spaced))
            except csv.Error:
                continue  # a cell far too long for a heading
            if not wanted.absent(candidates[-1].headings):
                return candidates[-1]
    return min(
        candidates,
        key=lambda header: (len(wanted.absent(header.headings)), -sum(map(bool, header.headings))),
        default=_Header([], ",", 1, 1),
    )


def _parse_all(
    chunks: Iterator[tuple[int, bytes]], header: _Header, file: Input
) -> Iterator[tuple[int, _Parsed, bool]]:
    """Carries a row that is cut inside its quotes over to the next chunk."""
    line, held = 0, b""
    separator = header.separator.encode()
    for next_line, chunk in chain(chunks, [(0, b"")]):
        line, held = (line, held + chunk) if held else (next_line, chunk)
        if header.spaced:
            held = held.replace(separator + b' "', separator + b'"')  # else the quotes would be text
        if not held.isascii():  # macOS stores accents as characters of their own
            held = unicodedata.normalize("NFC", held.decode()).encode()
        while held:
            parsed = _parse(held, header)
            yield line, parsed, not held.isascii() and _NOT_TEXT.encode() in held
            if parsed.unclosed is None:
                held = b""
                break
            line, held = line + parsed.unclosed, held.split(b"\n", parsed.unclosed)[-1]
            if next_line and len(held) <= limits.RECORD_BYTES:
                break
            file.report.reject(line, "a quote is opened and never closed")
            line, held = line + 1, held.partition(b"\n")[2]


def _parse(chunk: bytes, header: _Header) -> _Parsed:
    misfits: list[pyarrow.csv.InvalidRow] = []

    def skip(row: pyarrow.csv.InvalidRow) -> str:
        misfits.append(row)
        return "skip"

    names = list(map(str, range(len(header.headings))))
    # The blank line added here is a row of its own, unless an open quote swallows it.
    table = pyarrow.csv.read_csv(
        pa.BufferReader(chunk + b"\n"),
        pyarrow.csv.ReadOptions(use_threads=False, block_size=len(chunk) + 2, column_names=names),
        pyarrow.csv.ParseOptions(
            delimiter=header.separator,
            ignore_empty_lines=False,
            invalid_row_handler=skip,
        ),
        pyarrow.csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.string())),
    )
    fits = np.ones(table.num_rows + len(misfits), bool)
    fits[[row.number - 1 for row in misfits]] = False
    heights = np.ones(len(fits), np.int64)
    line_count = count_lines(chunk)
    if len(fits) <= line_count:
        heights[fits] += sum(pc.count_substring(column, "\n").to_numpy() for column in table.columns)
        heights[~fits] += np.array([row.text.count("\n") for row in misfits], np.int64)
    starts = np.cumsum(heights) - heights
    fits, last_start, starts = fits[:-1], int(starts[-1]), starts[:-1]
    return _Parsed(
        table.slice(0, int(fits.sum())),
        starts[fits],
        list(zip(starts[~fits].tolist(), misfits, strict=False)),
        starts[heights[:-1] > 1],
        last_start if last_start < line_count else None,
    )


def _reject_misfits(parsed: _Parsed, first_line: int, header: _Header, file: Input) -> None:
    for line, row in parsed.misfits:
        if not row.text.replace(header.separator, "").strip():
            file.report.fates[BLANK] += 1
            continue
        cause = f"the header has {row.expected_columns} cells and this row has {row.actual_columns}"
        if more := row.text.count("\n"):
            cause += f"; a quote runs on to line {first_line + line + more}"
        file.report.reject(first_line + line, cause)


def _reject_bad_bytes(rows: TableRows, file: Input) -> TableRows:
    damaged = np.any([np.asarray(pc.match_substring(c, _NOT_TEXT)) for c in rows.columns.values()], axis=0)
    for line in rows.lines[damaged].tolist():
        file.report.reject(line, f"a cell is {file.not_text()}")
    return rows.keep(~damaged)


def _all_equal(pairs: Iterator[tuple[pa.Array, str]]) -> NDArray[np.bool_]:
    """Which rows hold each column's text."""
    equal: NDArray[np.bool_] = np.asarray(True)
    for column, text in pairs:
        equal = equal & np.asarray(pc.equal(column, text))
        if not equal.any():
            break
    return equal


def _trimmed(column: pa.ChunkedArray) -> pa.Array:
    cells = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    _, offsets, text = cells.buffers()
    if len(cells) and text:
        # Trimming copies, and few columns have a cell that begins or ends with a blank or a wide character.
        edges = np.frombuffer(offsets, np.int32, len(cells) + 1, 4 * cells.offset)
        outer = np.frombuffer(text, np.int8).take([edges, edges - 1], mode="clip")
        if outer.min() > ord(" "):
            return cells
    return pc.utf8_trim_whitespace(cells)
