"""A run: one file of records in order of key. What has been written to it never changes."""

import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, NamedTuple

import numpy as np

from betastream.errors import BetastreamError
from betastream.join.disk.pages import (
    INDEX,
    MOST_OVERHEAD_BYTES,
    PAGE_RECORDS,
    behind,
    filter_words,
    lay_out,
    pages_of,
    read,
    sift,
    strike_out,
)
from betastream.join.disk.records import RECORD, SLACK_BYTES, Records
from betastream.join.store.layout import NEVER, Array, blank, with_room
from betastream.model import stored

HEADER = b"betastream units, format %d\n" % stored.FORMAT
_ANY_KEY = np.zeros(0, np.int64)
_WRITTEN_AT_ONCE = 1 << 15


class Unwritable(BetastreamError):
    """The disk took no more. Nothing has changed, so the same may be tried again."""


class Damaged(BetastreamError):
    """A file is not as it was written. Its shard is of no more use."""

    def __init__(self, run: Run) -> None:
        super().__init__("a file of units on disk cannot be read, or has been cut or altered")
        self.run = run


@contextmanager
def writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Unwritable(f"units cannot be written to disk: {error.strerror}") from error


class Run:
    def __init__(self, file: BinaryIO, sieve: Array, index: Array, experiments: set[int]) -> None:
        """It closes the file, which must have no buffer, when nothing refers to it any more."""
        weakref.finalize(self, file.close)
        self.file, self.sieve, self.index, self._room = file, sieve, index, index
        self.experiments = experiments
        """The codes of all that its units may be in."""
        self.live = self.written = int(np.bitwise_count(index["live"]).sum())
        self.due_ms = int(index["due_ms"][1:].min(initial=NEVER))
        """No page is due before this."""
        self.is_owed = False
        self._scanned, self._scanned_due_ms = 1, NEVER

    @classmethod
    def new(cls, file: BinaryIO, most_records: int, experiments: set[int]) -> Run:
        run = cls(file, blank(filter_words(most_records), np.int64), blank(1, INDEX), experiments)
        run._write(memoryview(HEADER))
        run.index[0]["end"] = len(HEADER)
        return run

    @property
    def size_bytes(self) -> int:
        return int(self.index[-1]["end"])

    def append(self, records: Records, order: Array) -> None:
        """`order` gives the records to write, by key. None may come before one that is written already."""
        for start in range(0, len(order), _WRITTEN_AT_ONCE):
            part, pages = order[start : start + _WRITTEN_AT_ONCE], len(self.index)
            size = int((records.table["end"][part] - records.table["start"][part]).sum())
            data = np.empty(size + len(part) * MOST_OVERHEAD_BYTES + SLACK_BYTES, np.uint8)
            self._room = with_room(self._room, pages, pages + len(part))
            self.index = self._room[:pages]
            last = lay_out(
                records, part, Records.over(records.table, data), self._room, pages - 1, self.sieve
            )
            self._write(data[: self._room[last]["end"] - self.size_bytes].data)
            self.index = self._room[: last + 1]
            self.live, self.written = self.live + len(part), self.written + len(part)
            self.due_ms = min(self.due_ms, int(self.index["due_ms"][pages:].min()))

    def check(self) -> None:
        """What is quick to see. Each page is checked whenever it is read."""
        file = self.file.fileno()
        if os.fstat(file).st_size < self.size_bytes or os.pread(file, len(HEADER), 0) != HEADER:
            raise Damaged(self)

    def _write(self, data: memoryview) -> None:
        with writing():
            self.file.seek(self.size_bytes)
            while data:
                data = data[self.file.write(data) :]

    def find(self, keys: Array) -> Pages | None:
        """The pages that may hold any of these ascending keys."""
        passed = np.empty(len(keys), np.int64)
        if not (count := sift(self.sieve, keys, passed)):
            return None
        pages = np.empty(2 * count, np.int64)
        while (found := pages_of(self.index, passed[:count], pages)) > len(pages):
            pages = np.empty(found, np.int64)
        return self.pages(pages[:found], passed[:count])

    def pages(self, numbers: Array, keys: Array = _ANY_KEY) -> Pages:
        return Pages(self, numbers, self.index["live"][numbers], keys)

    def strike_out(self, table: Array) -> None:
        """These records, which were read from it, have moved elsewhere."""
        strike_out(self.index, table)
        self.live -= len(table)

    def owe(self) -> None:
        self.index["owed"], self.is_owed = self.index["live"] != 0, True
        self._scanned, self._scanned_due_ms = 1, NEVER

    def next_behind(self, clock_ms: int, most: int) -> Pages:
        """Some pages that are due or owed. Each call goes on from the last, so `settle` them first."""
        numbers = np.empty(most, np.int64)
        count, due_ms = behind(self.index, self._scanned, clock_ms, numbers)
        self._scanned = int(numbers[-1]) + 1 if count == most else len(self.index)
        self._scanned_due_ms = min(self._scanned_due_ms, due_ms)
        return self.pages(numbers[:count])

    def settle(self, numbers: Array, due_ms: Array) -> None:
        """These pages have been brought up to date."""
        self.index["due_ms"][numbers], self.index["owed"][numbers] = due_ms, False
        self._scanned_due_ms = min(self._scanned_due_ms, int(due_ms.min(initial=NEVER)))
        if self._scanned == len(self.index):
            self.due_ms, self.is_owed = self._scanned_due_ms, False
            self._scanned, self._scanned_due_ms = 1, NEVER


class Pages(NamedTuple):
    """Some of a run's pages, and the records that were live in them when they were chosen."""

    run: Run
    numbers: Array
    live: Array
    keys: Array
    """If there are any, only the records under these are wanted."""

    def part(self, start: int, count: int) -> Pages:
        return self._replace(
            numbers=self.numbers[start : start + count], live=self.live[start : start + count]
        )


def read_pages(chosen: list[Pages]) -> tuple[Records, list[Array]]:
    """Their records, and the part of the table that came from each."""
    size = sum(int((run.index["end"][at] - run.index["end"][at - 1]).sum()) for run, at, _, _ in chosen)
    table = np.empty(PAGE_RECORDS * sum(len(pages.numbers) for pages in chosen), RECORD)
    records, parts, count = Records.over(table, np.empty(size + SLACK_BYTES, np.uint8)), [], 0
    for run, numbers, live, keys in chosen:
        start, count = count, read(run.file.fileno(), run.index, numbers, live, keys, records, count)
        if count < 0:
            raise Damaged(run)
        parts.append(table[start:count])
    return records._replace(table=table[:count]), parts
