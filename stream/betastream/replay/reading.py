"""Files in, the facts that stand out. `replay` counts them, and `send` writes them to Kafka."""

import math
from collections.abc import Callable, Iterator, Sized
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec

from betastream.decode.decoder import Decoder
from betastream.decode.mismatches import IdSample
from betastream.decode.names import Names
from betastream.definitions.model import Definitions
from betastream.errors import BetastreamError
from betastream.model.census import Cells, joined
from betastream.replay.batch import Batch
from betastream.replay.dating import Dating
from betastream.replay.lookalikes import lookalikes
from betastream.replay.read.arrow import read_frame, read_parquet
from betastream.replay.read.delimited import read_csv
from betastream.replay.read.json_lines import read_json_table, record_batches
from betastream.replay.read.opening import Input, opened
from betastream.replay.read.statistical import read_statistical
from betastream.replay.read.workbook import read_workbook
from betastream.replay.row_report import BAD, RowReport
from betastream.replay.table.events import TableReader
from betastream.replay.table.layout import Holds, Layout
from betastream.replay.table.repeats import settled

_SMALL_BYTES, _ROW_BYTES = 50_000, 50
_TABLE_READERS = {
    "csv": read_csv,
    "parquet": read_parquet,
    "jsonl": read_json_table,
    "workbook": read_workbook,
    **dict.fromkeys(["dta", "sav", "sas7bdat", "xport"], read_statistical),
}


@dataclass(frozen=True)
class Files:
    tables: list[tuple[Holds, Path]] = field(default_factory=list)
    dumps: list[tuple[str, Path]] = field(default_factory=list)
    """Topics that `[[sources]]` map, each with a file of its values."""
    layout: Layout = field(default_factory=Layout)
    encoding: str = "utf-8"
    frames: list[Any] = field(default_factory=list)
    """Tables that are in memory: Arrow's, pandas's or Polars's."""

    @property
    def are_small(self) -> bool:
        paths = [path for _, path in (*self.tables, *self.dumps)]
        sizes = [path.stat().st_size if path.is_file() else math.inf for path in paths]
        sizes += [_ROW_BYTES * len(each) if isinstance(each, Sized) else math.inf for each in self.frames]
        return sum(sizes) <= _SMALL_BYTES


class Reading:
    def __init__(
        self, files: Files, definitions: Definitions, dating: Dating, now_ms: int, say: Callable[[str], None]
    ) -> None:
        """`say` is given bad rows as they are met."""
        self._files, self._dating, self._now_ms, self._say = files, dating, now_ms, say
        self.names = Names(definitions)
        self._ids = IdSample()
        self._reports: list[RowReport] = []
        self._warnings: list[str] = []

    def batches(self, with_originals: bool = False) -> Iterator[Batch]:
        standing = self._dating.standing(self._sampled(with_originals))
        return settled(standing, self._files.layout.repeats, self.names.definitions)

    @property
    def bad_rows(self) -> int:
        return sum(report.fates[BAD] for report in self._reports)

    @property
    def lost(self) -> Cells:
        """The outcomes among those."""
        return joined([cells for report in self._reports for cells in report.lost])

    def summary(self, remarks: list[str], ids_may_differ: bool = True) -> list[str]:
        """What became of all rows, once they are read, with the caller's own remarks."""
        warnings = self._warnings + (self._ids.causes() if ids_may_differ else [])
        return [
            *(line for report in self._reports for line in report.summary()),
            *(f"Warning: {warning}" for warning in warnings),
            *(f"Note: {each}" for each in (*self._dating.remarks(), *remarks, *lookalikes(self.names))),
        ]

    def _sampled(self, with_originals: bool) -> Iterator[Batch]:
        for batch in self._read():
            for part in batch.parts:
                self._ids.see(part.block, part.originals)
            # Later steps may hold a whole file, and its ids as text take more room than its facts.
            bare = [replace(part, originals=None) for part in batch.parts]
            yield batch if with_originals else replace(batch, parts=bare)

    def _read(self) -> Iterator[Batch]:
        layout, names, now_ms = self._files.layout, self.names, self._now_ms
        own_format = Decoder(Definitions(), names, "assignments", "outcomes")
        for holds, path in self._files.tables:
            with self._opened(path) as file:
                if file.format == "jsonl" and holds in ("assignments", "outcomes") and layout == Layout():
                    yield from record_batches(file, own_format, holds, now_ms)
                else:
                    rows = _TABLE_READERS[file.format](file, layout.wanted(holds))
                    yield from TableReader(holds, layout, file.report, names, now_ms).batches(rows)
        for frame in self._files.frames:
            report = self._report("the table")
            rows = read_frame(frame, layout.wanted("table"), report)
            yield from TableReader("table", layout, report, names, now_ms).batches(rows)
        # A file holds plain JSON, even if its topic's records go through a registry.
        sources = tuple(msgspec.structs.replace(each, registry=None) for each in names.definitions.sources)
        mapped = Decoder(Definitions(sources=sources), names, "", "", self._warnings.append)
        for topic, path in self._files.dumps:
            with self._opened(path) as file:
                if file.format not in ("jsonl", "csv"):
                    raise BetastreamError(f"{path}: --events reads JSON Lines, and this is a table")
                yield from record_batches(file, mapped, topic, now_ms)

    @contextmanager
    def _opened(self, path: Path) -> Iterator[Input]:
        report = self._report("standard input" if str(path) == "-" else str(path))
        with opened(path, self._files.encoding, report) as file:
            yield file

    def _report(self, name: str) -> RowReport:
        self._reports.append(RowReport(name, self._say))
        return self._reports[-1]
