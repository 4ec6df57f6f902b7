"""Opens an input, plain, gzipped or zipped, and tells which format it holds."""

import codecs
import gzip
import io
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np
import pyarrow as pa

from betastream.errors import BetastreamError
from betastream.model import limits
from betastream.replay.read.progress import progress_bar
from betastream.replay.row_report import RowReport

Format = Literal["jsonl", "csv", "parquet", "workbook", "dta", "sav", "sas7bdat", "xport"]

_ZIP, _GZIP = b"PK\x03\x04", b"\x1f\x8b"
_STARTS: dict[bytes, Format] = {
    b"PAR1": "parquet",
    _ZIP: "workbook",
    b"\xd0\xcf\x11\xe0": "workbook",
    b"<stata_dta>": "dta",
    b"$FL2": "sav",
    b"$FL3": "sav",
    bytes(12) + b"\xc2\xea\x81\x60": "sas7bdat",
    b"HEADER RECORD*******LIB": "xport",
}
_OLD_STATA = re.compile(rb"[\x68-\x73][\x01\x02]\x01")  # its version, byte order and type
_WORKBOOK_PARTS = {"[Content_Types].xml", "mimetype"}
_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_TABLE_SUFFIXES = (
    *(".csv", ".tsv", ".parquet", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
    *(".dta", ".sav", ".zsav", ".sas7bdat", ".xpt", *_JSON_SUFFIXES),
)


@dataclass(frozen=True)
class Input:
    stream: io.BufferedReader
    """Decompressed."""
    format: Format
    encoding: str
    report: RowReport
    seekable: bool

    def not_text(self) -> str:
        return f"not {self.encoding} text: name its encoding, as in --encoding cp1252 or --encoding utf-16"

    def chunks(self, errors: str, characters: int = limits.RECORD_BYTES) -> Iterator[tuple[range, bytes]]:
        """Runs of whole lines as UTF-8, each ended by "\\n" alone, with their numbers.

        `errors` is the codec's policy for bytes that are not text. A line too long is a bad row.
        `characters` is no more than a line may hold, so that only a run's last line can be too long.
        """
        text = io.TextIOWrapper(self.stream, self.encoding, errors)
        line = 1
        while run := text.read(characters):
            run = run.removeprefix("\ufeff")
            last_start = run.rfind("\n") + 1
            run += text.readline(limits.RECORD_BYTES + 1 - (len(run) - last_start))
            last = run[last_start:]
            if too_long := len(last.removesuffix("\n")) > limits.RECORD_BYTES:
                run = run[:last_start]
            elif last and not last.endswith("\n"):
                run += "\n"
            if chunk := run.encode("utf-8", errors):
                lines = range(line, line + count_lines(chunk))
                yield lines, chunk
                line = lines.stop
            if too_long:
                self.report.reject(line, f"the line is longer than {limits.RECORD_BYTES:,} characters")
                line += 1
                while last and not last.endswith("\n"):
                    last = text.readline(limits.RECORD_BYTES)


def count_lines(chunk: bytes) -> int:
    """Several times quicker than `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord("\n")))


@contextmanager
def opened(path: Path, encoding: str, report: RowReport) -> Iterator[Input]:
    """`-` is standard input. A file that turns out damaged while it is read ends the run."""
    try:
        with ExitStack() as stack:
            raw = sys.stdin.buffer if str(path) == "-" else stack.enter_context(path.open("rb"))
            stream = _buffered(stack.enter_context(progress_bar(raw, report.name)))
            name, can_seek = path.name, raw.seekable()
            if stream.peek().startswith(_ZIP):
                stream, can_seek = _buffered(stack.enter_context(seekable(stream, can_seek))), True
                archive = zipfile.ZipFile(stream)
                if _WORKBOOK_PARTS.isdisjoint(archive.namelist()):
                    name = _only_table(archive.namelist(), report.name)
                    stream, can_seek = _buffered(_member(archive, name)), False
                else:
                    stream.seek(0)
            if stream.peek().startswith(_GZIP):
                stream, can_seek = _buffered(gzip.GzipFile(fileobj=stream)), False
            yield Input(stream, _format(name, stream.peek()), encoding, report, can_seek)
    except BrokenPipeError:
        raise
    except (OSError, EOFError, UnicodeError, zlib.error, zipfile.BadZipFile, pa.ArrowException) as error:
        cause = getattr(error, "strerror", None) or error
        raise BetastreamError(f"cannot read {report.name}: {cause}") from error


def _buffered(stream: Any) -> io.BufferedReader:
    """So that its start can be looked at, even if it is a pipe."""
    return io.BufferedReader(stream)


@contextmanager
def seekable(stream: IO[bytes], can_seek: bool) -> Iterator[IO[bytes]]:
    """For formats that keep their index at the end: the stream itself, or else a copy on disk."""
    if can_seek:
        yield stream
        return
    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(stream, copy)
        copy.seek(0)
        yield copy


def _only_table(members: list[str], archive: str) -> str:
    """Beside it may be folders, what macOS adds, and notes such as a README."""
    files = [each for each in members if not re.search(r"/$|(^|/)(\.[^/.]|__MACOSX/)", each)]
    tables = [each for each in files if each.lower().removesuffix(".gz").endswith(_TABLE_SUFFIXES)] or files
    if len(tables) != 1:
        held = f"{len(tables):,} tables, such as {tables[0]!r} and {tables[1]!r}" if tables else "no table"
        raise BetastreamError(f"{archive} holds {held}: unzip it, and name the file to read")
    return tables[0]


def _member(archive: zipfile.ZipFile, name: str) -> IO[bytes]:
    try:
        return archive.open(name)
    except RuntimeError as error:  # it has a password, or is compressed in a way that Python lacks
        raise zipfile.BadZipFile(f"{error}: unzip it first") from error


def _format(name: str, head: bytes) -> Format:
    for start, format in _STARTS.items():
        if head.startswith(start):
            return format
    if _OLD_STATA.match(head):
        return "dta"
    is_named_json = name.lower().removesuffix(".gz").endswith(_JSON_SUFFIXES)
    return "jsonl" if is_named_json or head.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"{") else "csv"
