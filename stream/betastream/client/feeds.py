"""Where snapshots come from: the topic, or the HTTP API."""

import asyncio
import logging
from collections.abc import Callable
from typing import Any

import msgspec
from aiokafka import ConsumerRecord

from betastream.client.api import Api
from betastream.client.fallback import Snapshot, snapshot_of
from betastream.client.weights import Weights
from betastream.kafka.connect.cluster import Cluster
from betastream.kafka.read.mirror import mirror
from betastream.model.versions import is_stale

log = logging.getLogger("betastream.client")

_POLL_S = 0.5
_decode = msgspec.json.Decoder(Snapshot).decode
# The client token opens the first, and the results' token the second.
_ROUTES: dict[str, Callable[[bytes], Snapshot]] = {
    "/api/allocation": lambda body: snapshot_of(msgspec.json.decode(body, type=dict[str, Any])),
    "/api/experiments/": _decode,
}
# Long, since every process of an application asks, and they all find the topic quiet together.
_QUIET_S = 15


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
    def __init__(self, api: Api, weights: Weights) -> None:
        self._api, self._weights = api, weights
        self._etags: dict[str, str] = {}
        self._routes = tuple(_ROUTES)

    async def run(self) -> None:
        async with self._api.session() as session:
            while True:
                polls = (self._poll(session, experiment) for experiment in self._weights.wanted.copy())
                for failure in await asyncio.gather(*polls, return_exceptions=True):
                    if failure:
                        raise failure
                await asyncio.sleep(_POLL_S)

    async def _poll(self, session: Any, experiment: str) -> None:
        headers = {"If-None-Match": etag} if (etag := self._etags.get(experiment)) else None
        refusals = []
        for route in (routes := self._routes):
            query = {"experiment": experiment}
            reply = await self._api.ask(session, "GET", route, params=query, headers=headers)
            if reply.status in (200, 304):
                self._routes = routes if route == routes[0] else routes[::-1]
                if reply.status == 200 and (snapshot := _read(reply.body, _ROUTES[route])):
                    _take(self._weights, snapshot)
                self._etags[experiment] = reply.etag or etag or ""
                return
            refusals.append(reply)
        if all(reply.status != 404 for reply in refusals):
            raise refusals[0].refusal()


def _read(value: bytes | None, decode: Callable[[bytes], Snapshot] = _decode) -> Snapshot | None:
    try:
        return None if value is None else decode(value)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        log.warning("ignored a snapshot that cannot be read: %s", error)
        return None


def _take(weights: Weights, snapshot: Snapshot) -> None:
    try:
        weights.take(snapshot)
    except (ValueError, OverflowError) as error:
        log.warning("ignored a snapshot of %r: %s", snapshot.experiment, error)
