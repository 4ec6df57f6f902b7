"""A fetch as a broker sends it. Its records are unpacked only if someone asks, and a chunk at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from betastream.errors import BetastreamError
from betastream.kafka.faults import REBUILD
from betastream.kafka.unpacking import (
    Head,
    Run,
    Unpacked,
    Unreadable,
    first_offset,
    is_old,
    old_records,
    runs,
    unreadable,
)
from betastream.kafka.values import join_objects

_TRANSACTIONAL, _CONTROL = 0x10, 0x20
_CHUNK_BYTES = 1 << 20


@dataclass
class Chunk(Sequence[Any]):
    """Some records, from an offset on."""

    start: int
    parts: list[Run | Unpacked] = field(default_factory=list)
    unreadable: list[Unreadable] = field(default_factory=list)
    """What lay among them and is not one of them."""

    def joined(self) -> tuple[bytearray, int] | None:
        """As `join_objects` gives them, without unpacking any."""
        whole = [
            part for part in self.parts if isinstance(part, Run) and part.head.first_offset >= self.start
        ]
        if not whole or len(whole) < len(self.parts):
            return None
        count = sum(run.length for run in whole)
        text = join_objects(
            whole[0].body if len(whole) == 1 else b"".join([run.body for run in whole]), count
        )
        return None if text is None else (text, count)

    @cached_property
    def _records(self) -> list[Any]:
        records: list[Any] = []
        for part in self.parts:
            if isinstance(part, Unpacked):
                records += [part] * (part.offset >= self.start)
            elif part.head.first_offset >= self.start:
                records += part.records()
            else:
                records += [record for record in part.records() if record.offset >= self.start]
        return records

    def __getitem__(self, index: Any) -> Any:
        return self._records[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._records)

    def __len__(self) -> int:
        return len(self._records)


@dataclass
class Fetch:
    """What one fetch gave for one partition, less aborted transactions and markers."""

    batches: list[tuple[Head | None, memoryview] | Unreadable]
    """An old batch has no head."""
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
            self.batches.append((None, data))
        else:
            head = Head.of(data)
            self.end = max(self.end, head.first_offset + head.last_delta + 1)
            is_marker = bool(head.attributes & _CONTROL)
            if not head.attributes & _TRANSACTIONAL or is_committed(
                head.first_offset, head.producer, is_marker
            ):
                self.batches += [] if is_marker else [(head, data)]

    def chunks(self, size: int) -> Iterator[Chunk]:
        """Each ends with the run that takes it to `size` records, or to a megabyte once decompressed."""
        chunk, records, size_bytes = Chunk(self.start), 0, 0
        for part in self._parts(size):
            if isinstance(part, Run):
                chunk.parts.append(part)
                records, size_bytes = records + part.length, size_bytes + len(part.body)
            elif isinstance(part, Unpacked):
                chunk.parts.append(part)
                records, size_bytes = records + 1, size_bytes + len(part.value or b"")
            else:
                chunk.unreadable.append(part)
                size_bytes = _CHUNK_BYTES
            if records >= size or size_bytes >= _CHUNK_BYTES:
                yield chunk
                chunk, records, size_bytes = Chunk(self.start), 0, 0
        if records:
            yield chunk

    def records(self) -> Iterator[Any]:
        """For our own topics, where nothing may be passed over."""
        for chunk in self.chunks(1_000):
            for record, _, detail, _ in chunk.unreadable:
                raise BetastreamError(
                    f"stored state is damaged at offset {record.offset} ({detail}): {REBUILD}"
                )
            yield from chunk

    def _parts(self, most: int) -> Iterator[Run | Unpacked | Unreadable]:
        for batch in self.batches:
            if isinstance(batch, Unreadable):
                yield batch
            else:
                head, data = batch
                yield from old_records(data) if head is None else runs(head, data, most)
