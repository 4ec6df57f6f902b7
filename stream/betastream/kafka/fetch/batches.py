"""A fetch as a broker sends it. Its records are unpacked only if someone asks, and a chunk at a time."""

import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from betastream.decode.packed import Packed, Values
from betastream.decode.records import NO_RECORD_TIME
from betastream.errors import BetastreamError
from betastream.kafka.admin.faults import REBUILD
from betastream.kafka.fetch.compression import decompress_small
from betastream.kafka.fetch.unpacking import (
    CODEC,
    HEAD_BYTES,
    HELD_BYTES,
    Head,
    Run,
    Unreadable,
    first_offset,
    is_old,
    old_records,
    runs,
    unreadable,
)
from betastream.kafka.fetch.values import record_places, sound_records, values_as_lines

# Base offset, attributes, last offset delta, producer and count.
_HEAD = struct.Struct(">q13xhi16xq6xi")
_TRANSACTIONAL, _CONTROL = 0x10, 0x20
_CHUNK_BYTES, _MOST_RECORDS = 3 << 19, 20_000


_Batch = tuple[memoryview, int, int | None]
"""Its bytes, its codec, and its number of records if it is of today's format and all of them are wanted."""


@dataclass
class Chunk(Packed):
    part: Run | list[Any]
    unreadable: list[Unreadable] = field(default_factory=list)
    """What stood in the place of records."""

    def lines(self) -> bytearray | None:
        return values_as_lines(self.part.body, self.part.length) if isinstance(self.part, Run) else None

    def only(self, indexes: list[int]) -> list[Any]:
        if not isinstance(self.part, Run):
            return super().only(indexes)
        edges = np.append(self._places[:, 0], len(self.part.body))
        return self.part.only(edges[indexes].tolist(), edges[1:][indexes].tolist()).records()

    def times_ms(self) -> NDArray[np.int64]:
        return self.part.times_ms(self._places) if isinstance(self.part, Run) else super().times_ms()

    def values(self) -> Values:
        if not isinstance(self.part, Run):
            return super().values()
        return Values(np.frombuffer(self.part.body, np.uint8), self._places[:, 2:4].copy())

    def may_have_headers(self) -> bool:
        return not isinstance(self.part, Run) or bool(self._places[:, 4].any())

    @cached_property
    def _places(self) -> NDArray[np.int64]:
        assert isinstance(self.part, Run)
        return record_places(self.part.body, self.part.length)

    @cached_property
    def _records(self) -> list[Any]:
        return self.part.records() if isinstance(self.part, Run) else self.part

    def __getitem__(self, index: Any) -> Any:
        return self._records[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._records)

    def __len__(self) -> int:
        return self.part.length if isinstance(self.part, Run) else len(self.part)


@dataclass
class Fetch:
    """What one fetch gave for one partition, less aborted transactions and markers."""

    batches: list[_Batch | Unreadable]
    start: int
    end: int
    """The offset to read next."""

    def add(self, data: memoryview, intact: bool, is_committed: Callable[[int, int, bool], bool]) -> None:
        """Take in the next batch.

        `is_committed` is given a transactional batch's offset, its producer, and whether it is a marker.
        """
        if not intact:
            # Where it ends is in doubt too, so a broker may give it again for each of its offsets.
            if first_offset(data) >= self.end:
                self.batches.append(unreadable(data, "its checksum is wrong"))
            self.end = max(self.end, first_offset(data)) + 1
        elif is_old(data):
            self.end = max(self.end, first_offset(data) + 1)
            self.batches.append((data, 0, None))
        else:
            first, attributes, last, producer, count = _HEAD.unpack_from(data)
            self.end, is_marker = max(self.end, first + last + 1), attributes & _CONTROL != 0
            is_kept = not attributes & _TRANSACTIONAL or is_committed(first, producer, is_marker)
            if is_kept and not is_marker:
                self.batches.append((data, attributes & CODEC, count if first >= self.start else None))

    @property
    def times_ms(self) -> list[int]:
        """Of the first batch and the last, where they say."""
        ends = [
            batch[0] for batch in self.batches[:1] + self.batches[-1:] if not isinstance(batch, Unreadable)
        ]
        times_ms = [Head.of(data).latest_ms for data in ends if not is_old(data)]
        return [time_ms for time_ms in times_ms if time_ms != NO_RECORD_TIME]

    def chunks(self, size: int) -> Iterator[Chunk]:
        """Each ends with the batch that takes it to `size` records, or to 1.5 MiB once decompressed.

        A batch that is large or at fault is cut into chunks of its own.
        """
        gathered: list[tuple[memoryview, Any]] = []
        records = size_bytes = 0
        for batch in self.batches:
            body = None
            if not isinstance(batch, Unreadable):
                data, codec, count = batch
                if count is not None and 0 < count <= _MOST_RECORDS:
                    body = decompress_small(codec, data[HEAD_BYTES:]) if codec else data[HEAD_BYTES:]
                    if body is not None:
                        gathered.append((data, body))
                        records, size_bytes = records + count, size_bytes + len(body)
                        if records < size and size_bytes < _CHUNK_BYTES:
                            continue
            yield from self._together(gathered, records, size)
            gathered, records, size_bytes = [], 0, 0
            if body is None:
                yield from [Chunk([], [batch])] if isinstance(batch, Unreadable) else self._apart(data, size)
        yield from self._together(gathered, records, size)

    def _together(self, gathered: list[tuple[memoryview, Any]], records: int, size: int) -> Iterator[Chunk]:
        body = gathered[0][1] if len(gathered) == 1 else b"".join([body for _, body in gathered])
        count, size_bytes, attributes = sound_records(body, records, HELD_BYTES)
        if count and (count, size_bytes) == (records, len(body)):
            yield Chunk(Run(body, count, gathered, attributes))
        else:
            for data, _ in gathered:
                yield from self._apart(data, size)

    def _apart(self, data: memoryview, size: int) -> Iterator[Chunk]:
        for part in old_records(data) if is_old(data) else runs(data, size):
            if isinstance(part, Unreadable):
                yield Chunk([], [part])
            elif isinstance(part, Run) and first_offset(data) >= self.start:
                yield Chunk(part)
            else:
                records = part.records() if isinstance(part, Run) else part
                yield Chunk([record for record in records if record.offset >= self.start])

    def records(self) -> Iterator[Any]:
        """For our own topics, where nothing may be passed over."""
        for chunk in self.chunks(1_000):
            for record, _, detail, _ in chunk.unreadable:
                raise BetastreamError(
                    f"stored state is damaged at offset {record.offset} ({detail}): {REBUILD}"
                )
            yield from chunk
