"""The engine over files."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from betastream.decode.decoder import Decoder
from betastream.decode.names import Names
from betastream.definitions.model import Definitions
from betastream.engine import Engine
from betastream.errors import BetastreamError
from betastream.replay.batch import Batch
from betastream.replay.dating import Dating
from betastream.replay.layout import Holds, Layout
from betastream.replay.lookalikes import lookalikes
from betastream.replay.read.delimited import read_csv
from betastream.replay.read.json_lines import read_json_table, record_batches
from betastream.replay.read.opening import Input, opened
from betastream.replay.read.parquet import read_parquet
from betastream.replay.row_report import BAD, RowReport
from betastream.replay.tables import table_batches

_TABLE_READERS = {"csv": read_csv, "parquet": read_parquet, "jsonl": read_json_table}
_LAST_READ_MS = (2**32 - 1) * 1000  # the latest that a fact's `read_s` can hold


@dataclass(frozen=True)
class Files:
    tables: list[tuple[Holds, Path]] = field(default_factory=list)
    dumps: list[tuple[str, Path]] = field(default_factory=list)
    """Topics that `[[sources]]` map, each with a file of its values."""
    layout: Layout = field(default_factory=Layout)
    encoding: str = "utf-8"


@dataclass(frozen=True)
class Replayed:
    engine: Engine
    dated: bool
    bad_rows: int


def replay(
    files: Files, definitions: Definitions, as_of_ms: int, now_ms: int, say: Callable[[str], None]
) -> Replayed:
    """`say` is given each bad row as it is met, and then what became of all rows."""
    names = Names(definitions)
    engine = Engine(definitions, names)
    engine.advance(as_of_ms)
    dating = Dating(as_of_ms, engine.add)
    reader = _Reader(files, names, min(max(now_ms, as_of_ms), _LAST_READ_MS), say)
    for batch in reader.batches():
        dating.take(batch)
    dating.finish(
        max(metric.window_ms for each in definitions.all_experiments for metric in each.all_metrics)
    )
    for report in reader.reports:
        for line in report.summary():
            say(line)
    for warning in reader.warnings:
        say(f"Warning: {warning}")
    for remark in [*dating.remarks(), *_engine_remarks(engine), *lookalikes(names)]:
        say(f"Note: {remark}")
    return Replayed(engine, dating.dated, sum(report.fates[BAD] for report in reader.reports))


def _engine_remarks(engine: Engine) -> list[str]:
    counts = {
        "outcomes that match no enrolment, and count nowhere": engine.unmatched,
        "events that repeat another, and count once": engine.repeated,
    }
    return [f"{what}: {count:,}" for what, count in counts.items() if count]


class _Reader:
    def __init__(self, files: Files, names: Names, now_ms: int, say: Callable[[str], None]) -> None:
        self._files, self._names, self._now_ms, self._say = files, names, now_ms, say
        self.reports: list[RowReport] = []
        self.warnings: list[str] = []

    def batches(self) -> Iterator[Batch]:
        layout = self._files.layout
        own_format = Decoder(Definitions(), self._names, "assignments", "outcomes")
        for holds, path in self._files.tables:
            with self._opened(path) as file:
                if file.format == "jsonl" and holds != "table" and layout == Layout():
                    yield from record_batches(file, own_format, holds, self._now_ms)
                else:
                    rows = _TABLE_READERS[file.format](file, layout.wanted(holds))
                    yield from table_batches(rows, holds, layout, file.report, self._names, self._now_ms)
        # A file holds plain JSON, even if its topic's records go through a registry.
        sources = tuple(replace(source, registry=None) for source in self._names.definitions.sources)
        mapped = Decoder(Definitions(sources=sources), self._names, "", "", self.warnings.append)
        for topic, path in self._files.dumps:
            with self._opened(path) as file:
                if file.format == "parquet":
                    raise BetastreamError(f"{path}: --events reads JSON Lines, and this is Parquet")
                yield from record_batches(file, mapped, topic, self._now_ms)

    def _opened(self, path: Path) -> AbstractContextManager[Input]:
        self.reports.append(RowReport("standard input" if str(path) == "-" else str(path), self._say))
        return opened(path, self._files.encoding, self.reports[-1])
