"""Reads whole record batches from aiokafka. This is the only module that reaches into its private parts.

`getmany` builds an object for each record in Python, which costs more than all our work on it. Here its
compiled records are handed over as they are. A test compares the two paths on the pinned version.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, dropwhile, islice
from typing import Any

from aiokafka.consumer import fetcher
from aiokafka.errors import CorruptRecordException


@dataclass
class Fetch:
    """What one fetch gave for one partition, less aborted transactions and markers."""

    batches: list[Any]
    start: int
    end: int
    """The offset to read next."""

    def chunks(self, size: int) -> Iterator[list[Any]]:
        """Its records, unpacked only as they are asked for, and only once."""
        # The first batch may begin before the offset that we asked for.
        heads = (dropwhile(lambda record: record.offset < self.start, batch) for batch in self.batches[:1])
        records = chain(*heads, chain.from_iterable(_drain(self.batches[:0:-1])))
        self.batches = []
        while chunk := list(islice(records, size)):
            yield chunk


def _drain(reversed_batches: list[Any]) -> Iterator[Any]:
    """A batch keeps what it has decompressed, so let go of each once it is read."""
    while reversed_batches:
        yield reversed_batches.pop()


def whole_fetches(value: bytes) -> bytes:
    """With this as a read_committed consumer's `value_deserializer`, `getmany` gives Fetches."""
    return value


class _PartitionRecords(fetcher.PartitionRecords):  # type: ignore[misc]
    def _unpack_records(self) -> Iterator[Any]:
        wanted = self._value_deserializer is whole_fetches
        return self._unpack_fetch() if wanted else super()._unpack_records()

    def _unpack_fetch(self) -> Iterator[Fetch]:
        batches, last = [], None
        for last in iter(self._records.next_batch, None):
            if not last.validate_crc():
                raise CorruptRecordException(f"invalid CRC in {self._tp}")
            if not last.is_transactional or self._is_committed_data(last):
                batches.append(last)
        start: int = self.next_fetch_offset
        self.next_fetch_offset: int = start if last is None else max(start, last.next_offset)
        yield Fetch(batches, start, self.next_fetch_offset)

    def _is_committed_data(self, batch: Any) -> bool:
        self._consume_aborted_up_to(batch.base_offset)
        if not batch.is_control_batch:
            return batch.producer_id not in self._aborted_producers
        # Either marker ends the producer's transaction, and compaction may have left it empty.
        self._aborted_producers.discard(batch.producer_id)
        return False


fetcher.PartitionRecords = _PartitionRecords
