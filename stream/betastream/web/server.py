"""The HTTP server: probes and metrics, the API and the dashboard, and the routes that applications call."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Protocol

from aiohttp import web
from aiohttp.typedefs import Handler
from aiokafka import ConsumerRecord
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest

from betastream.errors import BetastreamError
from betastream.kafka.admin.topics import Topics
from betastream.kafka.connect.cluster import Cluster
from betastream.kafka.read.mirror import mirror
from betastream.web import metrics as client_metrics
from betastream.web.access import NO_TOKEN_SET, Access, guarded
from betastream.web.api import Api
from betastream.web.archive import Archive
from betastream.web.arm_metrics import arm_metrics
from betastream.web.clients.plans import Plans
from betastream.web.clients.routes import ClientRoutes
from betastream.web.explaining import explain_route
from betastream.web.lookup.directory import Directory, Holder
from betastream.web.options import HttpOptions
from betastream.web.store import LatestSnapshots

log = logging.getLogger(__name__)

_HERE = Path(__file__).parent
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
}


class Probes(Protocol):
    """What a process says of its own health. No reasons means a pass."""

    def metrics(self) -> bytes: ...
    def not_live(self) -> list[str]: ...
    def not_ready(self) -> list[str]: ...


class _NoWorker:
    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)

    def metrics(self) -> bytes:
        return generate_latest(self._registry)

    def not_live(self) -> list[str]:
        return []

    def not_ready(self) -> list[str]:
        return []


@asynccontextmanager
async def serving(
    cluster: Cluster, topics: Topics, http: HttpOptions, probes: Probes | None, holder: Holder | None = None
) -> AsyncIterator[None]:
    """Serve on the caller's event loop. If following the snapshots fails, the block ends with that error.

    The port is open on entry, whether or not Kafka or the topics can be reached yet.
    """
    store, caught_up = LatestSnapshots(), asyncio.Event()
    archive = Archive(cluster, topics.history)
    plans, directory = Plans(store, caught_up), Directory(cluster, topics.control, http, holder)
    app = _application(http, probes or _NoWorker(), store, caught_up, directory.not_ready)
    access, api = Access(http), Api(cluster.brokers, topics.name, store, caught_up, archive)
    app.add_routes(guarded(access.refusal, api.routes()))
    app.add_routes(guarded(access.unit_refusal, [explain_route(plans, directory)]))
    clients = ClientRoutes(cluster, topics, http, plans, directory)
    app.add_routes([*clients.routes(), *directory.routes()])
    try:
        async with asyncio.TaskGroup() as group:
            async with _listening(app, http):
                chores = [_follow_snapshots(cluster, topics, store, caught_up), archive.run()]
                chores += [*directory.chores(), *clients.chores()]
                tasks = list(map(group.create_task, chores))
                yield
            await clients.flush()
            for task in tasks:
                task.cancel()
    except BaseExceptionGroup as errors:
        # The group wraps the caller's own error too.
        error = errors.exceptions[0]
        raise error from error.__cause__


async def _follow_snapshots(
    cluster: Cluster, topics: Topics, store: LatestSnapshots, caught_up: asyncio.Event
) -> None:
    def take(records: list[ConsumerRecord]) -> None:
        if not records:
            caught_up.set()
        for record in records:
            store.take(record.key, record.value)

    while True:
        await mirror(cluster, topics.snapshots, take)
        caught_up.clear()
        store.clear()


@asynccontextmanager
async def _listening(app: web.Application, http: HttpOptions) -> AsyncIterator[None]:
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, http.host, http.port, backlog=512).start()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise BetastreamError(
                f"cannot serve HTTP on {http.address}: {cause}. Choose another address with --http"
            ) from error
        yield
    finally:
        await runner.cleanup()


def _application(
    http: HttpOptions,
    probes: Probes,
    store: LatestSnapshots,
    caught_up: asyncio.Event,
    awaited: Callable[[], list[str]] = list,
) -> web.Application:
    access = Access(http)
    if access.withheld:
        log.warning(NO_TOKEN_SET)

    async def metrics(request: web.Request) -> web.Response:
        body = probes.metrics() + generate_latest(client_metrics.REGISTRY)
        if http.arm_metrics and caught_up.is_set() and access.refusal(request) is None:
            body += await arm_metrics(store)
        return web.Response(body=body, headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"})

    def not_ready() -> list[str]:
        return probes.not_ready() + (
            awaited() if caught_up.is_set() else ["the snapshot topic is not yet read"]
        )

    app = web.Application()
    app.on_response_prepare.append(_add_headers)
    app.add_routes(
        [
            web.get("/metrics", metrics),
            web.get("/livez", _probe(probes.not_live)),
            web.get("/readyz", _probe(not_ready)),
            web.get("/", _page),
            web.static("/dashboard", _HERE / "dashboard"),
            web.static("/spec", _HERE / "spec"),
        ]
    )
    return app


def _probe(failures: Callable[[], list[str]]) -> Handler:
    async def probe(request: web.Request) -> web.Response:
        reasons = failures()
        return web.Response(text="\n".join(reasons or ["ok"]) + "\n", status=503 if reasons else 200)

    return probe


async def _page(request: web.Request) -> web.FileResponse:
    return web.FileResponse(_HERE / "dashboard" / "index.html")


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
    # Without it a browser may run last release's scripts against this one's API.
    response.headers.setdefault("Cache-Control", "no-cache")
