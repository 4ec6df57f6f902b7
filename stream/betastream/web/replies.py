"""The shapes of the API's replies and refusals."""

import asyncio
from collections.abc import Mapping

import orjson
from aiohttp import web

PATIENCE_S = 2


def json_reply(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> web.Response:
    headers = {"Cache-Control": "no-store", **(headers or {})}
    return web.Response(
        body=orjson.dumps(value), status=status, headers=headers, content_type="application/json"
    )


class Refusal(Exception):
    """Raised by a handler to answer `{"error": reason}`."""

    def __init__(self, status: int, reason: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(reason)
        self._status = status
        self._headers = headers

    def reply(self) -> web.Response:
        return json_reply({"error": str(self)}, self._status, self._headers)


def not_yet(reason: str) -> Refusal:
    return Refusal(503, reason, {"Retry-After": "1"})


async def await_or_refuse(ready: asyncio.Event, reason: str) -> None:
    """A topic that is half read would give old answers, so wait a moment and then say why not."""
    if ready.is_set():
        return
    try:
        await asyncio.wait_for(ready.wait(), PATIENCE_S)
    except TimeoutError:
        raise not_yet(reason) from None
