"""Records in, blocks out. Our own format is the default source, and takes the same path as any other."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from betastream.decode.binary.schemas import SchemasNeeded
from betastream.decode.changes import Changes
from betastream.decode.decoded import Decoded
from betastream.decode.fields import decimals
from betastream.decode.fields.columns import read_events
from betastream.decode.fields.draft import RecordTimes
from betastream.decode.json.lines import count_joined
from betastream.decode.json.parsing import screen
from betastream.decode.losses import rejected
from betastream.decode.names import Names
from betastream.decode.packed import Packed
from betastream.decode.records import Record, record_time_ms
from betastream.decode.rejections import Rejection, quote
from betastream.decode.selection import Candidates, with_paths
from betastream.decode.topic import Found, Topic
from betastream.definitions.mapping import own_format
from betastream.definitions.model import Definitions
from betastream.model.facts import TIMELESS

__all__ = ["Decoded", "Decoder", "SchemasNeeded"]

log = logging.getLogger(__name__)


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
        self._topics = {topic: Topic(of_topic, warn) for topic, of_topic in sources.items()}
        self._names = names
        self._lines = 0
        """How many have been decoded, so that later lines are later versions of a row."""
        self.topics = set(sources)
        self.schemas = {name: topic.schemas for name, topic in self._topics.items() if topic.schemas}

    def decode(
        self,
        topic: str,
        records: Sequence[Record],
        now_ms: int,
        explain: bool = False,
    ) -> Decoded:
        """Raises SchemasNeeded, before it has changed anything. `explain` fills in `skips` and `filters`,
        and is slow. It leaves out the versions of rows that hold no outcome, which only the join can use.
        """
        decoded = Decoded()
        if topic not in self._topics:
            detail = f"no source reads the topic {quote(topic)}"
            decoded.reject("unknown", [Rejection(i, "unknown_source", detail) for i in range(len(records))])
            return decoded
        sources = self._topics[topic]
        found = sources.read_records(records, decoded)
        return self._take(sources, found, records, now_ms, explain, decoded)

    def decode_lines(self, topic: str, lines: Sequence[bytes], now_ms: int) -> Decoded:
        """For values that come with no record. Events that state no time are TIMELESS."""
        sources, decoded = self._topics[topic], Decoded()
        return self._take_lines(sources, sources.read(lines, None, decoded), len(lines), now_ms, decoded)

    def decode_text(self, topic: str, text: bytes, now_ms: int) -> Decoded | None:
        """As `decode_lines`, for lines not yet split. None unless each is a plain, sound object."""
        sources, count = self._topics[topic], count_joined(text)
        found = sources.read_joined(text, count) if count else None
        return self._take_lines(sources, found, count, now_ms, Decoded()) if found else None

    def _take_lines(
        self, topic: Topic, found: list[Found], count: int, now_ms: int, decoded: Decoded
    ) -> Decoded:
        self._take(topic, found, None, now_ms, False, decoded)
        self._lines += count
        return decoded

    def _take(
        self,
        topic: Topic,
        found: list[Found],
        records: Sequence[Record] | None,
        now_ms: int,
        explain: bool,
        decoded: Decoded,
    ) -> Decoded:
        unread = list(decoded.rejections)
        for each in found:
            self._select(topic, each, records, now_ms, explain, decoded)
        if unread and topic.kind == "outcome" and not any(source.conditions for source in topic.sources):
            decoded.lost.append(
                ([each.index for each in unread], rejected({}, unread, decoded.blocks, now_ms))
            )
        if decoded.rejections:
            firsts = {rejection.index: rejection for rejection in reversed(decoded.rejections)}
            decoded.rejections = sorted(firsts.values())
        return decoded

    def _select(
        self,
        topic: Topic,
        found: Found,
        records: Sequence[Record] | None,
        now_ms: int,
        explain: bool,
        decoded: Decoded,
    ) -> None:
        if topic.connect:
            decimals.read_all(found.columns)
        candidates = Candidates(found.columns, found.owners, records)
        matches = [candidates.matching(source.conditions) for source in topic.sources]
        matched = len(matches[0]) if len(matches) == 1 else len(set().union(*matches))
        decoded.count("unknown", "skipped", len(found.owners) - matched)
        if explain:
            skipped = set(range(len(found.owners))).difference(*matches)
            decoded.skips.update(candidates.why_skipped(topic.foremost, row) for row in skipped)
            for source in topic.sources:
                decoded.filters.update(
                    {words: len(candidates.matching([test])) for words, test in source.filters.items()}
                )

        for source, rows in zip(topic.sources, matches, strict=True):
            owners = _pick(found.owners, rows)
            if found.unscreened and (faults := screen(found.unscreened, owners)):
                decoded.reject(source.kind, [faults[owner] for owner in owners if owner in faults])
                rows = [row for row, owner in zip(rows, owners, strict=True) if owner not in faults]
                owners = _pick(found.owners, rows)
            changed = candidates.matching([source.changes]) if source.changes else []
            changes = None
            if changed:
                columns = candidates.fields(source, changed)
                changes = Changes(source, columns, _pick(found.owners, changed), records, self._lines)
            if rows:
                columns = candidates.fields(source, rows)
                if source.project:
                    topic.doubts.see_projects(source, list(candidates.column(source.project, rows)))
                if source.connect:
                    columns = decimals.with_numbers(columns)
                    topic.doubts.see_units(source, columns["unit"])
                times = _times_of(records, owners)
                events = read_events(source.kind, columns, times, now_ms, self._names)
                if changes:
                    events = changes.versioned(events, np.searchsorted(changed, rows))
                if bad := events.rejections:
                    bad = with_paths(decimals.advised(bad) if source.connect else bad, source)
                    events = replace(events, rejections=bad)
                if bad and source.kind == "outcome":
                    cells = rejected(columns, bad, [events.block], now_ms)
                    decoded.lost.append(([owners[each.index] for each in bad], cells))
                decoded.add(source.kind, events, owners, columns if explain or records is None else None)
            for block, places in changes.voids(now_ms) if changes and not explain else ():
                decoded.append(block, places, _pick(found.owners, changed))


def _pick(owners: Sequence[int], rows: Sequence[int]) -> Sequence[int]:
    if len(rows) == len(owners):
        return owners
    return rows if isinstance(owners, range) else [owners[row] for row in rows]


def _times_of(records: Sequence[Record] | None, owners: Sequence[int]) -> RecordTimes:
    if records is None:
        return lambda _: TIMELESS
    if isinstance(records, Packed):
        return lambda rows: records.times_ms()[rows if isinstance(owners, range) else np.take(owners, rows)]
    return lambda rows: np.array([record_time_ms(records[owners[row]]) for row in rows.tolist()], np.int64)
