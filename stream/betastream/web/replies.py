"""The shapes of the API's replies and refusals."""

import asyncio
from collections.abc import Callable, Mapping

import orjson
import xxhash
from aiohttp import web

PATIENCE_S = 2
_JSON = {"Content-Type": "application/json", "Cache-Control": "no-store"}


def json_reply(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> web.Response:
    return web.Response(
        body=orjson.dumps(value), status=status, headers={**_JSON, **headers} if headers else _JSON
    )


def tagged_reply(request: web.Request, value: object) -> web.Response:
    body = orjson.dumps(value)
    return reply_if_changed(request, xxhash.xxh3_64_hexdigest(body), lambda: body)


def reply_if_changed(request: web.Request, etag: str, body: Callable[[], bytes]) -> web.Response:
    headers = {"ETag": f'"{etag}"', "Cache-Control": "private, no-cache"}
    if any(tag.value in (etag, "*") for tag in request.if_none_match or ()):
        return web.Response(status=304, headers=headers)
    return web.Response(body=body(), headers=headers, content_type="application/json")


class Refusal(Exception):
    """Raised by a handler to answer `{"error": reason}`."""

    def __init__(self, status: int, reason: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(reason)
        self.status = status
        self.headers = headers

    def reply(self) -> web.Response:
        return json_reply({"error": str(self)}, self.status, self.headers)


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
