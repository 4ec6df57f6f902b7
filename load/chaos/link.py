"""A TCP proxy between one worker and the brokers, which can be slowed or cut."""

import asyncio
import struct
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from betastream.runtime.processes import LOOPBACK, free_port


class Link:
    """Faults may overlap, so each adds to `delay_s` or `silences` and takes its own part off again."""

    def __init__(self, broker_ports: Sequence[int]) -> None:
        self.delay_s = 0.0
        self.silences = 0
        """While this is above zero nothing passes, and connections stay open."""
        self._ports = {port: free_port() for port in broker_ports}
        self._writers: set[asyncio.StreamWriter] = set()
        self.brokers = ",".join(f"{LOOPBACK}:{port}" for port in self._ports.values())

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            for broker_port, port in self._ports.items():
                server = await asyncio.start_server(partial(self._connect, broker_port), LOOPBACK, port)
                await stack.enter_async_context(server)
            stack.callback(self.reset)
            yield

    def reset(self) -> None:
        """Drop every connection, and what is in flight on it: a write may land and lose its reply."""
        for writer in self._writers:
            writer.transport.abort()

    async def _connect(self, port: int, requests: asyncio.StreamReader, worker: asyncio.StreamWriter) -> None:
        writers = {worker}
        try:
            replies, broker = await asyncio.open_connection(LOOPBACK, port)
            writers.add(broker)
            self._writers |= writers
            async with asyncio.TaskGroup() as both:
                both.create_task(self._relay(requests, broker))
                both.create_task(self._relay(replies, worker))
        except* OSError, asyncio.IncompleteReadError:
            pass
        finally:
            self._writers -= writers
            for writer in writers:
                writer.close()

    async def _relay(self, source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
        while True:
            size = await source.readexactly(4)
            message = await source.readexactly(int.from_bytes(size))
            await asyncio.sleep(self.delay_s)
            while self.silences:
                await asyncio.sleep(0.05)
            if sink.is_closing():
                raise ConnectionResetError
            sink.write(size + self._readdressed(message))
            await sink.drain()

    def _readdressed(self, message: bytes) -> bytes:
        """Brokers tell clients where to connect next, as a host and then a port. Give ours instead."""
        for theirs, ours in self._ports.items():
            message = message.replace(_address(theirs), _address(ours))
        return message


def _address(port: int) -> bytes:
    return LOOPBACK.encode() + struct.pack(">i", port)
