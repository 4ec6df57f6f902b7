"""How much a server takes from its clients. Whatever is past a limit is refused before it costs much."""

import asyncio
import math
import time
from codecs import BOM_UTF8
from collections.abc import Callable

from aiohttp import web

from betastream.web.replies import Refusal

QUESTION_BYTES = 64 << 10
BATCH_BYTES = 1 << 20
BATCH_EVENTS = 10_000
BODY_S = 10


class Rate:
    """A token bucket that holds a second's worth. It may be overdrawn, so that any one batch can pass."""

    def __init__(self, a_second: int, what: str, clock: Callable[[], float] = time.monotonic) -> None:
        self._a_second, self._what, self._clock = a_second, what, clock
        self._left, self._filled_s = float(a_second), clock()

    def spend(self, amount: float = 1) -> None:
        now_s = self._clock()
        self._left = min(self._a_second, self._left + (now_s - self._filled_s) * self._a_second)
        self._filled_s = now_s
        if self._left < 1:
            wait = {"Retry-After": str(math.ceil((1 - self._left) / self._a_second))}
            raise Refusal(429, f"this server takes {self._a_second:,} {self._what} a second", wait)
        self.owe(amount)

    def owe(self, amount: float) -> None:
        self._left -= amount


async def read_body(request: web.Request, most_bytes: int) -> bytes:
    """The limit holds both as it was sent and once it is decompressed."""
    content, size, parts = request.content, request.content_length or 0, []
    try:
        if size <= most_bytes and content.is_eof():  # it came with its headers, as nearly all small ones do
            parts.append(content.read_nowait())
            size = len(parts[0])
        elif size <= most_bytes:
            size = 0
            async with asyncio.timeout(BODY_S):
                while size <= most_bytes and (part := await content.readany()):
                    parts.append(part)
                    size += len(part)
    except TimeoutError:
        raise Refusal(408, f"the body must arrive within {BODY_S} s") from None
    except web.RequestPayloadError:
        raise Refusal(400, "the body is not encoded as its headers say") from None
    if size > most_bytes:
        raise Refusal(413, f"the body may have at most {most_bytes:,} bytes")
    return b"".join(parts).removeprefix(BOM_UTF8)
