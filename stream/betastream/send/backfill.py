"""What some files hold, as events in our own format that wait on disk until they are sent."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import IO, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from betastream.decode.fields.originals import Originals
from betastream.definitions.mapping import FIELDS, IDS, Kind
from betastream.errors import BetastreamError
from betastream.model.facts import OUTCOME, ROW, TIMELESS, apart
from betastream.model.times import are_days
from betastream.replay.batch import Batch, Part
from betastream.send.enrolments import Enrolments

_encode_lines = msgspec.json.Encoder(enc_hook=lambda _: None).encode_lines


@dataclass
class Spool:
    """The events of one kind."""

    file: IO[bytes]
    """One a line."""
    events: int = 0
    example: bytes = b""
    by_names: Counter[tuple[str, str, str, int]] = field(default_factory=Counter)
    """By experiment, arm, label and a fact's kind."""
    edges_ms: list[int] = field(default_factory=list)
    """The first time and the last."""
    undated: int = 0
    links: int = 0
    """Those of `events` that are only a link."""

    def write(self, kind: Kind, part: Part) -> None:
        facts, names = part.block.facts, part.block.names
        if not (part.originals and len(facts)):
            return
        times_ms = facts["time_ms"]
        columns = {
            name: part.originals.values(name) for name in FIELDS[kind] if name in part.originals.columns
        }
        if "same_as" in columns and kind == "assignment":
            del columns["same_as"]  # its link is sent by itself
        columns["timestamp"] = _spelt(times_ms, part.originals.values("timestamp"))
        rows = zip(*columns.values(), strict=True)
        events = [
            {name: value for name, value in zip(columns, row, strict=True) if value is not None}
            for row in rows
        ]
        self.file.write(_encode_lines(events))
        self.events += len(events)
        self.example = self.example or _encode_lines(events[:1]).rstrip()
        for (*codes, bits), count in Counter(facts[["experiment", "arm", "label", "kind"]].tolist()).items():
            self.by_names[names[codes[0]], names[codes[1]], names[codes[2]], bits] += count
        stated = [*self.edges_ms, *times_ms[times_ms != TIMELESS].tolist()]
        self.edges_ms = [min(stated), max(stated)] if stated else []
        self.undated += int(np.count_nonzero(times_ms == TIMELESS) * (kind == "outcome"))

    def write_links(self, originals: Originals) -> None:
        pairs = dict.fromkeys(zip(*map(originals.values, IDS), strict=True))
        self.file.write(_encode_lines([dict(zip(IDS, pair, strict=True)) for pair in pairs]))
        self.events += len(pairs)
        self.links += len(pairs)


def gather(batches: Iterable[Batch], spools: dict[Kind, Spool]) -> None:
    """Workers date an event with no time by its record, and our format cannot state a row's version.

    So an undated outcome takes its enrolment's time, which keeps it within its window, and of a row only the
    latest version is kept.
    """
    enrolments, held = Enrolments(), []
    for batch in batches:
        if batch.paired and batch.ids is None:
            raise BetastreamError(
                f"{batch.report.name} has no ids, and workers could not tell its rows from another file's: "
                "name a column with --unit-column"
            )
        for part in batch.parts:
            facts = part.block.facts
            if part.is_links and part.originals:
                spools["assignment"].write_links(part.originals)
                enrolments.add_links(part.block)
            elif not (facts["kind"] & OUTCOME).any():
                spools["assignment"].write("assignment", part)
                enrolments.add_assignments(part.block)
            elif (facts["kind"] & ROW).any() or (facts["time_ms"] == TIMELESS).any():
                held.append(part)
            else:
                spools["outcome"].write("outcome", part)
    for part in _latest(held):
        enrolments.date(part.block)
        spools["outcome"].write("outcome", part)


def _latest(parts: list[Part]) -> Iterator[Part]:
    are_rows = [part.block.facts["kind"] & ROW != 0 for part in parts]
    if not any(map(np.any, are_rows)):
        yield from parts
        return
    versions = [apart(part.block.facts[rows])[1] for part, rows in zip(parts, are_rows, strict=True)]
    ordered = np.sort(np.concatenate(versions))
    latest = ordered[np.append(ordered["row"][1:] != ordered["row"][:-1], True)]
    for part, rows, own in zip(parts, are_rows, versions, strict=True):
        keep = ~rows
        keep[rows] = latest[latest["row"].searchsorted(own["row"])] == own
        yield part.keep(keep)


def _spelt(times_ms: NDArray[np.int64], written: list[Any]) -> list[str | None]:
    """A day alone stays so, since that says more than its midnight does."""
    times = times_ms.astype("datetime64[ms]")
    texts = np.where(
        are_days(written, times_ms),
        np.datetime_as_string(times, "D"),
        np.datetime_as_string(times, timezone="UTC"),
    ).astype(object)
    texts[times_ms == TIMELESS] = None
    return list(texts)
