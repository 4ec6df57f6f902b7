"""Requests to a worker's HTTP API. No error shows the token."""

from typing import Any, NamedTuple
from urllib.parse import urlsplit

from betastream.errors import BetastreamError

_TIMEOUT_S = 15
_CONNECTIONS = 4


class Reply(NamedTuple):
    status: int
    etag: str
    body: bytes

    def refusal(self) -> BetastreamError:
        hint = ": check the token" if self.status in (401, 403) else ""
        return BetastreamError(f"the HTTP API answered {self.status}{hint}")


class Api:
    def __init__(self, url: str, token: str | None) -> None:
        # Only `url` needs it. It is imported on the caller's thread, since a fork while the
        # background thread held an import lock would hang the child.
        import aiohttp

        if urlsplit(url).scheme not in ("http", "https"):
            raise BetastreamError("url must start with http:// or https://")
        self._aiohttp = aiohttp
        self._url = url.rstrip("/")
        self._headers = {"Content-Type": "application/json"}
        if token:
            self._headers["Authorization"] = f"Bearer {token.strip()}"

    def session(self) -> Any:
        aiohttp = self._aiohttp
        return aiohttp.ClientSession(
            headers=self._headers,
            timeout=aiohttp.ClientTimeout(sock_connect=_TIMEOUT_S, sock_read=_TIMEOUT_S),
            connector=aiohttp.TCPConnector(limit=_CONNECTIONS),
        )

    async def ask(self, session: Any, method: str, path: str, **options: Any) -> Reply:
        try:
            async with session.request(method, self._url + path, allow_redirects=False, **options) as reply:
                return Reply(reply.status, reply.headers.get("ETag", ""), await reply.read())
        except self._aiohttp.ClientError as error:
            # Its repr would show the request's headers.
            raise BetastreamError(f"the HTTP API gave no answer ({type(error).__name__})") from None
