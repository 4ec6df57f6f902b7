"""Where snapshots come from: the topic, or the HTTP API."""

import asyncio
import logging
from urllib.parse import urlsplit

import msgspec
from aiokafka import ConsumerRecord

from betastream.client.fallback import Snapshot
from betastream.client.weights import Weights
from betastream.errors import BetastreamError
from betastream.kafka.connect.cluster import Cluster
from betastream.kafka.read.mirror import mirror
from betastream.model.versions import is_stale

log = logging.getLogger("betastream.client")

_POLL_S = 1
# Long, since every process of an application asks, and they all find the topic quiet together.
_QUIET_S = 15
_TIMEOUT_S = 5
_CONNECTIONS = 4
_decode = msgspec.json.Decoder(Snapshot).decode


class TopicFeed:
    def __init__(self, cluster: Cluster, topic: str, weights: Weights) -> None:
        self._cluster = cluster
        self._topic = topic
        self._weights = weights

    async def run(self) -> None:
        # Taken one by one, the topic's old snapshots would each steer traffic for a moment.
        newest: dict[str, Snapshot] = {}
        caught_up = False

        def take(records: list[ConsumerRecord]) -> None:
            nonlocal caught_up
            for snapshot in filter(None, (_read(record.value) for record in records)):
                if not is_stale(snapshot, newest.get(snapshot.experiment, snapshot)):
                    newest[snapshot.experiment] = snapshot
            caught_up = caught_up or not records
            while caught_up and newest:
                _take(self._weights, newest.popitem()[1])

        await mirror(self._cluster, self._topic, take, _QUIET_S)


class HttpFeed:
    def __init__(self, url: str, token: str | None, weights: Weights) -> None:
        # Only this feed needs it. It is imported on the caller's thread, since a fork while the
        # background thread held an import lock would hang the child.
        import aiohttp

        if urlsplit(url).scheme not in ("http", "https"):
            raise BetastreamError("url must start with http:// or https://")
        self._aiohttp = aiohttp
        self._url = url.rstrip("/") + "/api/experiments/"
        self._headers = {"Authorization": f"Bearer {token.strip()}"} if token else {}
        self._weights = weights
        self._etags: dict[str, str] = {}

    async def run(self) -> None:
        aiohttp = self._aiohttp
        async with aiohttp.ClientSession(
            headers=self._headers,
            timeout=aiohttp.ClientTimeout(sock_connect=_TIMEOUT_S, sock_read=_TIMEOUT_S),
            connector=aiohttp.TCPConnector(limit=_CONNECTIONS),
        ) as self._session:
            while True:
                polls = map(self._poll, self._weights.wanted.copy())
                for failure in await asyncio.gather(*polls, return_exceptions=True):
                    if isinstance(failure, aiohttp.ClientError):
                        # Its repr would show the request's headers, and so the token.
                        raise BetastreamError(f"the HTTP API gave no answer ({type(failure).__name__})")
                    if failure:
                        raise failure
                await asyncio.sleep(_POLL_S)

    async def _poll(self, experiment: str) -> None:
        etag = self._etags.get(experiment)
        async with self._session.get(
            self._url,
            params={"experiment": experiment},
            headers={"If-None-Match": etag} if etag else None,
            allow_redirects=False,
        ) as reply:
            if reply.status == 200:
                if snapshot := _read(await reply.read()):
                    _take(self._weights, snapshot)
                self._etags[experiment] = reply.headers.get("ETag", "")
            elif reply.status not in (304, 404):
                hint = ": check the token" if reply.status == 401 else ""
                raise BetastreamError(f"the HTTP API answered {reply.status}{hint}")


def _read(value: bytes | None) -> Snapshot | None:
    try:
        return None if value is None else _decode(value)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        log.warning("ignored a snapshot that cannot be read: %s", error)
        return None


def _take(weights: Weights, snapshot: Snapshot) -> None:
    try:
        weights.take(snapshot)
    except (ValueError, OverflowError) as error:
        log.warning("ignored a snapshot of %r: %s", snapshot.experiment, error)
