"""A bare HTTP client. A full one would cost more than the server that it is timing."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from typing import Any
from urllib.parse import urlsplit

import orjson

from betastream.errors import BetastreamError

EXPERIMENT = "checkout"
_LENGTH = re.compile(rb"Content-Length: (\d+)")


class Refused(BetastreamError):
    pass


class Connection:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    async def call(self, path: str, body: bytes = b"") -> Any:
        head = f"{'POST' if body else 'GET'} {path} HTTP/1.1\r\nHost: localhost\r\n"
        head += f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
        self._writer.write(head.encode() + body)
        headers = await self._reader.readuntil(b"\r\n\r\n")
        reply = await self._reader.readexactly(int(_LENGTH.findall(headers)[0]))
        if not headers.startswith(b"HTTP/1.1 200"):
            raise Refused(f"{path} was refused: {reply.decode()}")
        return orjson.loads(reply)

    async def assign(self, unit: str) -> dict[str, Any]:
        return await self.call("/api/assign", orjson.dumps({"experiment": EXPERIMENT, "unit": unit}))

    async def flag(self, unit: str, key: str = f"/{EXPERIMENT}") -> dict[str, Any]:
        """In the shape of `assign`'s reply."""
        body = orjson.dumps({"context": {"targetingKey": unit}})
        reply = await self.call(f"/ofrep/v1/evaluate/flags{key}", body)
        flag = reply if key else reply["flags"][0]
        return {"arm": flag["value"]} | flag["metadata"]

    async def allocation(self) -> dict[str, Any]:
        return await self.call(f"/api/allocation?experiment={EXPERIMENT}")

    async def assigned(self) -> int:
        return sum(arm["assigned"] for arm in (await self.call(f"/api/experiments/{EXPERIMENT}"))["arms"])


@asynccontextmanager
async def connected(url: str) -> AsyncIterator[Connection]:
    address = urlsplit(url)
    reader, writer = await asyncio.open_connection(address.hostname, address.port)
    with closing(writer):
        yield Connection(reader, writer)
