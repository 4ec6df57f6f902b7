"""Opens an input, plain or gzipped, and tells which format it holds."""

import codecs
import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from betastream.errors import BetastreamError
from betastream.model import limits
from betastream.replay.read.progress import progress_bar
from betastream.replay.row_report import RowReport

Format = Literal["jsonl", "csv", "parquet"]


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
            if gzipped := stream.peek().startswith(b"\x1f\x8b"):
                stream = _buffered(gzip.GzipFile(fileobj=stream))
            format = _format(path, stream.peek(), report.name)
            yield Input(stream, format, encoding, report, raw.seekable() and not gzipped)
    except BrokenPipeError:
        raise
    except (OSError, EOFError, UnicodeError, zlib.error, pa.ArrowException) as error:
        cause = getattr(error, "strerror", None) or error
        raise BetastreamError(f"cannot read {report.name}: {cause}") from error


def _buffered(stream: Any) -> io.BufferedReader:
    """So that its start can be looked at, even if it is a pipe."""
    return io.BufferedReader(stream)


def _format(path: Path, head: bytes, name: str) -> Format:
    if head.startswith(b"PAR1"):
        return "parquet"
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise BetastreamError(f"{name} is a workbook or a zip archive: save the table as CSV")
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".jsonl", ".ndjson", ".json") or head.removeprefix(codecs.BOM_UTF8).lstrip().startswith(
        b"{"
    ):
        return "jsonl"
    return "csv"
