"""Has aiokafka hand over a fetch whole and uncopied, once `patch_aiokafka` has been called.

`getmany` copies a reply five times, builds objects for each record and checks sums in software, which costs
more than all our work on the records. Tests compare the two paths on the pinned version.
"""

import asyncio
import io
import time
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np
from aiokafka import conn
from aiokafka.consumer import fetcher
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.record import MemoryRecords

from betastream.kafka.fetch.batches import Fetch
from betastream.kafka.fetch.unpacking import is_intact, split

# Longer than any string of the protocol, so that in a fetch's reply only records are.
_LARGE_BYTES = 1 << 16
# Where each partition last failed a checksum. The batch is fetched once more, in case the network spoilt it.
_doubted: dict[Any, int] = {}


def whole_fetches(value: bytes) -> bytes:
    """With this as a read_committed consumer's `value_deserializer`, `getmany` gives Fetches."""
    raise RuntimeError("whole fetches need patch_aiokafka()")


def fetch_together(consumer: Any) -> None:
    """Fetch from a broker only once all of its last reply is taken, which bounds what is held."""
    consumer._fetcher._prefetch_backoff = 3_600


def _plan_fetches(self: Any, assignment: Any, plan: Any = fetcher.Fetcher._get_actions_per_node) -> Any:
    """A fetch leaves out partitions whose records are not yet taken. They must not wait long for its end.

    Records that have lain for a second may never be taken, as Faust leaves those of its own changelog.
    """
    usual_ms = self._fetch_max_wait_ms
    if any(time.monotonic() - held._created < 1 for held in self._records.values()):
        self._fetch_max_wait_ms = min(usual_ms, 20)
    try:
        return plan(self, assignment)
    finally:
        self._fetch_max_wait_ms = usual_ms


class _Protocol(asyncio.BufferedProtocol):
    """Receives a large reply straight into a buffer of its size.

    It wraps aiokafka's protocol, since uvloop would not ask a subclass of that for a buffer.
    """

    def __init__(self, closed: Any, reader: Any, kind: Any = conn.AIOKafkaProtocol, **options: Any) -> None:
        self._stream = kind(closed, reader, **options)
        for name in ("eof_received", "pause_writing", "resume_writing"):
            setattr(self, name, getattr(self._stream, name))
        self._read_some, self._read_exactly, reader.readexactly = reader.read, reader.readexactly, self._read
        self._usual = self._unfilled = memoryview(b"")

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        """Only now, since in an outage thousands of attempts fail."""
        self._usual = memoryview(bytearray(_LARGE_BYTES))
        self._stream.connection_made(transport)

    def connection_lost(self, error: Exception | None) -> None:
        """It is in a cycle with its reader, and its buffers must not wait for the garbage collector."""
        self._usual = self._unfilled = memoryview(b"")
        self._stream.connection_lost(error)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._unfilled or self._usual

    def buffer_updated(self, nbytes: int) -> None:
        if self._unfilled:
            self._unfilled = self._unfilled[nbytes:]
        else:
            self._stream.data_received(self._usual[:nbytes])

    async def _read(self, size: int) -> Any:
        if size < _LARGE_BYTES:
            return await self._read_exactly(size)
        reply, start = np.empty(size, np.uint8).data, await self._read_some(size - 1)
        reply[: len(start)], self._unfilled = start, reply[len(start) : -1]
        reply[-1:] = await self._read_exactly(1)  # by the usual way, which also tells of a lost connection
        self._unfilled = memoryview(b"")
        return reply.toreadonly()


class _Reply:
    """Stands for the BytesIO that a large reply to a fetch is decoded from."""

    def __init__(self, data: memoryview) -> None:
        self._data, self._at = data, 0

    def read(self, size: int) -> bytes | memoryview:
        part, self._at = self._data[self._at : self._at + size], self._at + size
        return bytes(part) if size < _LARGE_BYTES else part


def _handle_frame(self: Any, reply: Any, handle: Any = conn.AIOKafkaConnection._handle_frame) -> None:
    is_fetch = getattr(self._requests[0][1], "API_KEY", None) == FetchRequest.API_KEY
    handle(self, reply if is_fetch else bytes(reply))


class _Records:
    """Stands for aiokafka's reader of one partition's part, which would want a copy."""

    def __init__(self, data: bytes | memoryview) -> None:
        self.data = memoryview(data)

    def has_next(self) -> bool:
        return any(split(self.data))

    def size_in_bytes(self) -> int:
        return len(self.data)


class _PartitionRecords(fetcher.PartitionRecords):  # type: ignore[misc]
    next_fetch_offset: int
    _records: Any

    def _unpack_records(self) -> Any:
        if self._value_deserializer is whole_fetches:
            return self._unpack_fetch()
        self._records = MemoryRecords(bytes(self._records.data))
        return super()._unpack_records()

    def _unpack_fetch(self) -> Iterator[Fetch]:
        fetch = Fetch([], self.next_fetch_offset, self.next_fetch_offset)
        for data in split(self._records.data):
            intact = is_intact(data)
            if not intact and _doubted.get(self._tp) != fetch.end:
                _doubted[self._tp] = fetch.end
                break
            fetch.add(data, intact, self._is_committed)
        self.next_fetch_offset = fetch.end
        yield fetch

    def _is_committed(self, first_offset: int, producer: int, is_marker: bool) -> bool:
        self._consume_aborted_up_to(first_offset)
        if is_marker:
            self._aborted_producers.discard(producer)  # either marker ends its transaction
        return not is_marker and producer not in self._aborted_producers


def _open_reply(data: bytes | memoryview) -> _Reply | io.BytesIO:
    return _Reply(data) if isinstance(data, memoryview) else io.BytesIO(data)


REPLACEMENTS: list[tuple[Any, str, Any]] = [
    (conn, "AIOKafkaProtocol", _Protocol),
    (conn, "io", SimpleNamespace(BytesIO=_open_reply)),
    (conn.AIOKafkaConnection, "_handle_frame", _handle_frame),
    (fetcher, "MemoryRecords", _Records),
    (fetcher, "PartitionRecords", _PartitionRecords),
    (fetcher.Fetcher, "_get_actions_per_node", _plan_fetches),
]
