"""Records in, blocks out. Our own format is the default source, and takes the same path as any other."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from betastream.definitions.mapping import Source, own_format
from betastream.definitions.model import Definitions
from betastream.events import decimals
from betastream.events.columns import RecordTimes, build_block
from betastream.events.doubts import Doubts
from betastream.events.facts import TIMELESS, Block
from betastream.events.lines import count_joined
from betastream.events.names import Names
from betastream.events.parsing import Parsed, parse, parse_joined, screen
from betastream.events.records import Record, record_time_ms
from betastream.events.rejections import Rejection, quote
from betastream.events.schemas import Schemas, SchemasNeeded
from betastream.events.selection import Candidates, paths_of
from betastream.events.shapes import Shape

__all__ = ["Decoded", "Decoder", "SchemasNeeded"]

log = logging.getLogger(__name__)


@dataclass
class Decoded:
    blocks: list[Block] = field(default_factory=list)
    origins: list[Sequence[int]] = field(default_factory=list)
    """For each block, the index of the record that each fact came from."""
    rejections: list[Rejection] = field(default_factory=list)
    """In order, and one for a record however many of its events are bad. Its good events still count."""
    tally: Counter[tuple[str, str]] = field(default_factory=Counter)
    """Events by kind and fate."""
    skips: Counter[str] = field(default_factory=Counter)
    """Why events matched no source, if that was asked for."""

    def count(self, kind: str, fate: str, events: int) -> None:
        if events:
            self.tally[kind, fate] += events

    def reject(self, kind: str, rejections: list[Rejection]) -> None:
        self.count(kind, "rejected", len(rejections))
        self.rejections += rejections

    def add(self, kind: str, block: Block, bad: list[Rejection], owners: Sequence[int]) -> None:
        """Take in what `build_block` made of rows that came from the records `owners`."""
        if bad:
            self.reject(kind, [Rejection(owners[row], reason, detail) for row, reason, detail in bad])
            owners = list(owners)
            for rejection in reversed(bad):
                del owners[rejection.index]
        if owners:
            self.count(kind, "accepted", len(owners))
            self.blocks.append(block)
            self.origins.append(owners)


class _Topic:
    """The sources of one topic, which share one parse of each record."""

    def __init__(self, sources: list[Source], warn: Callable[[str], None]) -> None:
        self.sources = sources
        self.connect = any(source.connect for source in sources)
        paths = [keys for source in sources for keys in paths_of(source)]
        self.shape = Shape(paths, [decimals.SCHEMA] * self.connect)
        self.doubts = Doubts(warn)
        self.arrays = any(source.arrays for source in sources)
        self.registry = next((source.registry for source in sources if source.registry), None)
        kinds = {source.kind for source in sources}
        self.kind = kinds.pop() if len(kinds) == 1 else "unknown"


class Decoder:
    """Pure and synchronous, but for the names that it admits."""

    def __init__(
        self,
        definitions: Definitions,
        names: Names,
        assignments_topic: str,
        outcomes_topic: str,
        warn: Callable[[str], None] = log.warning,
    ) -> None:
        """`warn` is told, once each, of signs that a source's events are valid but not what was meant."""
        sources = defaultdict(list)
        for source in definitions.sources:
            sources[source.topic].append(source)
        sources.setdefault(assignments_topic, [own_format(assignments_topic, "assignment")])
        sources.setdefault(outcomes_topic, [own_format(outcomes_topic, "outcome")])
        self._topics = {topic: _Topic(of_topic, warn) for topic, of_topic in sources.items()}
        self._names = names
        self.topics = set(sources)
        self.schemas = Schemas()

    def decode(
        self,
        topic: str,
        records: Sequence[Record],
        now_ms: int,
        explain: bool = False,
        joined: tuple[bytearray, int] | None = None,
    ) -> Decoded:
        """Raises SchemasNeeded, before it has changed anything. `explain` fills in `skips`, and is slow.

        `joined` is the records' values as one text, and their number. With it, `records` is touched only
        if a header or a record's time is needed, or something is wrong.
        """
        decoded = Decoded()
        if topic not in self._topics:
            detail = f"no source reads the topic {quote(topic)}"
            decoded.reject("unknown", [Rejection(i, "unknown_source", detail) for i in range(len(records))])
            return decoded
        sources = self._topics[topic]
        values = None
        if not (parsed := joined and parse_joined(*joined, sources.shape)):
            values, parsed = self._parse(sources, [record.value for record in records], decoded)
        return self._select(sources, parsed, values, records, now_ms, explain, decoded)

    def decode_lines(self, topic: str, lines: Sequence[bytes], now_ms: int) -> Decoded:
        """For values that come with no record. Events that state no time are TIMELESS."""
        decoded = Decoded()
        values, parsed = self._parse(self._topics[topic], lines, decoded)
        return self._select(self._topics[topic], parsed, values, None, now_ms, False, decoded)

    def decode_text(self, topic: str, text: bytes, now_ms: int) -> Decoded | None:
        """As `decode_lines`, for lines not yet split. None unless each is a plain, sound object."""
        sources, count = self._topics[topic], count_joined(text)
        parsed = parse_joined(text, count, sources.shape) if count else None
        return self._select(sources, parsed, None, None, now_ms, False, Decoded()) if parsed else None

    def _parse(
        self, topic: _Topic, values: Sequence[bytes | None], decoded: Decoded
    ) -> tuple[Sequence[bytes | None], Parsed]:
        unreadable: list[Rejection] = []
        if topic.registry:
            values, unreadable = self.schemas.unwrap(topic.registry, values)
        parsed = parse(values, topic.shape, topic.arrays)
        decoded.count(topic.kind, "tombstone", parsed.valueless - len(unreadable))
        decoded.reject(topic.kind, unreadable + parsed.rejections)
        return values, parsed

    def _select(
        self,
        topic: _Topic,
        parsed: Parsed,
        unscreened: Sequence[bytes | None] | None,
        records: Sequence[Record] | None,
        now_ms: int,
        explain: bool,
        decoded: Decoded,
    ) -> Decoded:
        found = topic.shape.columns(parsed.objects)
        candidates = Candidates(decimals.read_all(found) if topic.connect else found, parsed.owners, records)
        matches = [candidates.matching(source) for source in topic.sources]
        matched = len(matches[0]) if len(matches) == 1 else len(set().union(*matches))
        decoded.count("unknown", "skipped", len(parsed.objects) - matched + parsed.empty_arrays)
        if explain:
            skipped = set(range(len(parsed.objects))).difference(*matches)
            decoded.skips.update(candidates.why_skipped(topic.sources, row) for row in skipped)

        for source, rows in zip(topic.sources, matches, strict=True):
            owners = _pick(parsed.owners, rows)
            if unscreened and (faults := screen(unscreened, owners)):
                decoded.reject(source.kind, [faults[owner] for owner in owners if owner in faults])
                rows = [row for row, owner in zip(rows, owners, strict=True) if owner not in faults]
                owners = _pick(parsed.owners, rows)
            if rows:
                columns = candidates.fields(source, rows)
                if source.project:
                    topic.doubts.see_projects(source, candidates.column(source.project, rows))
                if source.connect:
                    columns = decimals.with_numbers(columns)
                    topic.doubts.see_units(source, columns["unit"])
                times = _times_of(records, owners)
                block, bad = build_block(source.kind, columns, times, now_ms, self._names)
                decoded.add(source.kind, block, decimals.advised(bad) if source.connect else bad, owners)

        if decoded.rejections:
            firsts = {rejection.index: rejection for rejection in reversed(decoded.rejections)}
            decoded.rejections = sorted(firsts.values())
        return decoded


def _pick(owners: Sequence[int], rows: Sequence[int]) -> Sequence[int]:
    if len(rows) == len(owners):
        return owners
    return rows if isinstance(owners, range) else [owners[row] for row in rows]


def _times_of(records: Sequence[Record] | None, owners: Sequence[int]) -> RecordTimes:
    if records is None:
        return lambda _: TIMELESS
    return lambda rows: np.array([record_time_ms(records[owners[row]]) for row in rows], np.int64)
