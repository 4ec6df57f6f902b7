"""Decides where each input partition is read from. It does no I/O, and is told the time.

A record that is read again adds nothing, so where it is unclear what was counted, the answer is to go back.
"""

from collections.abc import Iterable

import msgspec
from msgspec.structs import astuple, replace
from xxhash import xxh3_64_hexdigest

from betastream.definitions.mapping import Source
from betastream.definitions.model import DAY_MS

# Sources that are replaced within this time may have been a mistake, and what they read is read again.
DOUBT_MS = 3_600_000
# That waits until the sources have stood for this long, so as not to read again under a half-written file.
AGREED_MS = 15_000
# For as long as a worker's sources are not the latest that were announced, it announces them this often.
INSIST_MS = 2_000
_TRAIL_DAYS = 10


class Sources(msgspec.Struct, tag=True, frozen=True):
    """The sources that a worker announced last. While workers disagree, they keep taking turns."""

    stamp: str
    topics: list[str]
    changed_ms: int

    def are_agreed(self, now_ms: int) -> bool:
        return abs(now_ms - self.changed_ms) > AGREED_MS


class Reread(msgspec.Struct, tag=True, frozen=True):
    """Asks for every input to be read again, from its first record that is dated `since_ms` or later."""

    since_ms: int
    asked_ms: int


class Bookmark(msgspec.Struct, tag=True, frozen=True):
    """How far a partition has been read. Each is true by itself, so a stale one costs only repeats."""

    topic: str
    partition: int
    offset: int
    partitions: int
    """How many its topic had when it was first read."""
    mapping: str
    """The stamp of the sources that read it last."""
    reread: int
    """The latest request that it has gone back for, as an offset of the `control` topic."""
    furthest: int = 0
    doubted_from: int | None = None
    """Where it stood when the sources began to change."""
    mixed: bool = False
    """Some of what follows `doubted_from` was read under other sources."""
    trail: tuple[tuple[int, int], ...] = ()
    """Times, a day or more apart, each with how far it had been read by then."""

    def at(self, offset: int, now_ms: int) -> Bookmark:
        furthest, trail = max(offset, self.furthest), self.trail
        if not trail or (now_ms - trail[-1][0] >= DAY_MS and furthest > trail[-1][1]):
            trail = (*trail, (now_ms, furthest))[-_TRAIL_DAYS:]
        return replace(self, offset=offset, furthest=furthest, trail=trail)

    def under(self, mapping: str, position: int, in_doubt: bool) -> Bookmark:
        """Call it before reading on from `position`."""
        doubted_from = position if self.doubted_from is None else self.doubted_from
        mixed = self.mixed or (mapping != self.mapping and doubted_from < position)
        kept = doubted_from if in_doubt or mixed else None
        if (mapping, kept, mixed) == (self.mapping, self.doubted_from, self.mixed):
            return self
        return replace(self, mapping=mapping, doubted_from=kept, mixed=mixed)

    def asked_back(self, offset: int, request: int) -> Bookmark:
        """What is read on request is in doubt too: the edit that it is for may not have reached us yet."""
        doubted_from = offset if self.doubted_from is None else min(offset, self.doubted_from)
        return replace(self, reread=request, doubted_from=doubted_from)

    def had_passed(self, offset: int, time_ms: int) -> bool:
        """Whether all before `offset` is known to have been read, and so written, before that time."""
        return any(read_ms < time_ms and offset <= read_to for read_ms, read_to in self.trail)


def is_in_doubt(sources: Sources | None, requests: Iterable[Reread], now_ms: int) -> bool:
    times_ms = [request.asked_ms for request in requests] + [sources.changed_ms if sources else 0]
    return now_ms - max(times_ms) < DOUBT_MS


def resume_at(bookmark: Bookmark | None, committed: int | None, start: int, is_added: bool) -> int:
    """An offset below `start`, where the partition now begins, means that records were lost unread.

    The group's offset counts if it is the lower, so that Kafka's tools can rewind. Kafka drops it when it
    expires and when its topic is deleted, and in the second case all that the topic holds is new.
    `is_added` says that the topic was being read before it had this partition.
    """
    if bookmark is not None:
        return min(bookmark.offset, max(committed or 0, start))
    if committed is not None:
        return committed
    return 0 if is_added else start


def stamp_of(sources: Iterable[Source]) -> str:
    """Without the filters as the user worded them, which only `doctor` reads."""
    unworded = [msgspec.structs.replace(source, filters={}) for source in sources]
    return xxh3_64_hexdigest(repr(_ordered(unworded)).encode())


def _ordered(value: object) -> object:
    """With sets and tables in one order, which differs between processes and files."""
    match value:
        case msgspec.Struct():
            return _ordered(astuple(value))
        case tuple() | list():
            return [_ordered(item) for item in value]
        case dict():
            return _ordered(frozenset(repr(_ordered(item)) for item in value.items()))
        case frozenset():
            return sorted(map(repr, value))
    return value
