"""The handlers under /api, which give results. spec/openapi.yaml describes them."""

import asyncio
import heapq
import re
import unicodedata
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from operator import attrgetter
from typing import Any

import orjson
from aiohttp import web

from betastream.model import digest
from betastream.web.archive import Archive
from betastream.web.live import Viewers
from betastream.web.replies import Refusal, await_or_refuse, json_reply, reply_if_changed
from betastream.web.store import MOST_EXPERIMENTS, LatestSnapshots, Stored

# Workers republish about 100 quiet snapshots a second in all, so each is older when there are many.
STALE_AFTER_S = 30
STALE_EXPERIMENTS_A_SECOND = 50

# A caller that asks for the weights now may have a fast clock.
_CLOCK_SKEW = timedelta(minutes=5)
_ROWS_A_TURN = 100
_FILTERS: dict[str, Callable[[Stored], bool]] = {
    "all": lambda stored: True,
    "warnings": attrgetter("warned"),
    "winners": attrgetter("decided"),
}


@lru_cache(MOST_EXPERIMENTS)
def _alphabetical(name: str) -> tuple[list[str | int], str]:
    """Whatever the case or the accents, and with numbers by their value."""
    letters = (
        each for each in unicodedata.normalize("NFKD", name.casefold()) if not unicodedata.combining(each)
    )
    parts = re.split(r"([0-9]+)", "".join(letters))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


_ORDERS: dict[str, Callable[[Stored], Any]] = {
    "name": lambda stored: _alphabetical(stored.experiment),
    "traffic": lambda stored: (-stored.assigned, _alphabetical(stored.experiment)),
}


class Api:
    def __init__(
        self, brokers: str, name: str, store: LatestSnapshots, caught_up: asyncio.Event, archive: Archive
    ) -> None:
        self._brokers = brokers
        self._name = name
        self._store = store
        self._caught_up = caught_up
        self._archive = archive
        self._viewers = Viewers(store)

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/experiments", self._list),
            web.get(r"/api/experiments/{experiment:[\s\S]*}", self._snapshot),
            web.get("/api/stream", self._stream, allow_head=False),
            web.get("/api/history", self._history),
            web.get("/api/weights", self._weights),
            web.get("/api/mab", self._mab),
            web.post("/api/mab", self._mab),  # as mab's HTTPSource asks
        ]

    async def _list(self, request: web.Request) -> web.Response:
        await self._ready()
        text = request.query.get("q", "").casefold()
        passes = _FILTERS[_choice(request, "only", *_FILTERS)]
        offset = _count(request, "offset", 0)
        everything = self._store.snapshots.values()
        found = [stored for stored in everything if passes(stored) and text in stored.experiment.casefold()]
        order = _ORDERS[_choice(request, "sort", *_ORDERS)]
        page = heapq.nsmallest(offset + _count(request, "limit", len(found)), found, order)[offset:]
        return json_reply(
            {
                "name": self._name,
                "brokers": self._brokers,
                "oldest_as_of": min((stored.as_of for stored in everything if stored.as_of), default=None),
                "total": len(everything),
                "matched": len(found),
                "stale_after_s": STALE_AFTER_S + len(everything) // STALE_EXPERIMENTS_A_SECOND,
                "experiments": await _summaries(page),
            }
        )

    async def _snapshot(self, request: web.Request) -> web.Response:
        stored = await self._stored(request)
        return reply_if_changed(request, stored.etag, stored.body)

    async def _stream(self, request: web.Request) -> web.StreamResponse:
        await self._ready()
        return await self._viewers.stream(request)

    async def _history(self, request: web.Request) -> web.Response:
        experiment = _experiment(request)
        since, until = _time(request, "since"), _time(request, "until")
        series = await self._archive.series(experiment)
        if not series.points:
            await self._stored(request)
        points = [
            orjson.Fragment(point.body)
            for point in series.points
            if (since is None or point.time >= since) and (until is None or point.time <= until)
        ]
        return json_reply({"experiment": experiment, "points": points})

    async def _weights(self, request: web.Request) -> web.Response:
        experiment = _experiment(request)
        time = _time(request, "at")
        if time is None:
            raise Refusal(400, "give the time: &at=2027-01-05T12:00:00Z")
        if time > datetime.now(UTC) + _CLOCK_SKEW:
            raise Refusal(400, f"at must not be in the future, as {time.isoformat()} is")
        point = await self._archive.in_force(experiment, time)
        if point is None:
            raise Refusal(404, f"the history has no weights for {experiment!r} at {time.isoformat()}")
        return json_reply(orjson.Fragment(point.body))

    async def _mab(self, request: web.Request) -> web.Response:
        snapshot = (await self._stored(request)).decoded()
        live = _choice(request, "estimate", "live", "settled") == "live"
        estimates = digest.freshest_arms(snapshot) if live else digest.primary_arms(snapshot)
        if not estimates:
            raise Refusal(
                409, "this experiment has no arms or no primary metric: set them in the definitions"
            )
        shapes = digest.mab_shapes(snapshot, estimates)
        running = digest.running(snapshot) | {digest.served(snapshot)}
        arms = request.query.getall("arm", [arm for arm in shapes if arm in running])
        if unknown := [arm for arm in arms if arm not in shapes]:
            raise Refusal(404, f"this experiment has no arm named {unknown[0]!r}")
        return json_reply([shapes[arm] for arm in arms])

    async def _stored(self, request: web.Request) -> Stored:
        experiment = _experiment(request)
        await self._ready()
        stored = self._store.snapshots.get(experiment)
        if stored is None:
            raise Refusal(404, f"there is no snapshot of an experiment named {experiment!r}")
        return stored

    async def _ready(self) -> None:
        await await_or_refuse(self._caught_up, f"waiting to read the topic {self._name}.snapshots")


async def _summaries(page: list[Stored]) -> list[orjson.Fragment]:
    rows = []
    for index, stored in enumerate(page, 1):
        if stored.summary is None:
            stored.summary = digest.compact(digest.summary(stored.decoded()))
        rows.append(orjson.Fragment(stored.summary))
        if index % _ROWS_A_TURN == 0:
            await asyncio.sleep(0)  # the pipeline's turn
    return rows


def _experiment(request: web.Request) -> str:
    # The query serves the names "." and "..", which clients remove from a path.
    experiment = request.match_info.get("experiment") or request.query.get("experiment")
    if not experiment:
        raise Refusal(400, "name the experiment: ?experiment=NAME")
    return experiment


def _choice(request: web.Request, key: str, *choices: str) -> str:
    """The first choice is the default."""
    value = request.query.get(key, choices[0])
    if value not in choices:
        raise Refusal(400, f"{key} must be one of {', '.join(choices)}, not {value!r}")
    return value


def _count(request: web.Request, key: str, default: int) -> int:
    value = request.query.get(key, str(default))
    if not (value.isdecimal() and len(value) <= 9):
        raise Refusal(400, f"{key} must be a whole number under a billion, not {value!r}")
    return int(value)


def _time(request: web.Request, key: str) -> datetime | None:
    value = request.query.get(key)
    if value is None:
        return None
    try:
        time = datetime.fromisoformat(value)
    except ValueError:
        raise Refusal(400, f"{key} must be an ISO 8601 time (write + as %2B), not {value!r}") from None
    return time if time.tzinfo else time.replace(tzinfo=UTC)
