"""The routes that the client token opens, and what they all go through. spec/openapi.yaml describes them."""

from collections.abc import Coroutine
from typing import Any

import msgspec
from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

from betastream.kafka.admin.topics import Topics
from betastream.kafka.connect.cluster import Cluster
from betastream.web import metrics
from betastream.web.access import Access
from betastream.web.clients import ofrep
from betastream.web.clients.assigner import Assigner
from betastream.web.clients.events import Events
from betastream.web.clients.inputs import WRITE_S, Inputs
from betastream.web.clients.intake import QUESTION_BYTES, Rate, read_body
from betastream.web.clients.logbook import Logbook
from betastream.web.clients.plans import Plans
from betastream.web.clients.visitor import name_of, visitor_of
from betastream.web.lookup.directory import Directory
from betastream.web.options import HttpOptions
from betastream.web.replies import Refusal, json_reply, tagged_reply

_PREFLIGHT = {
    hdrs.ACCESS_CONTROL_ALLOW_METHODS: "GET, POST",
    hdrs.ACCESS_CONTROL_ALLOW_HEADERS: "Authorization, Content-Type, If-None-Match, *",
    hdrs.ACCESS_CONTROL_MAX_AGE: "7200",
}


class _Asked(msgspec.Struct, gc=False):
    experiment: Any = None
    unit: Any = None
    group: Any = None
    same_as: Any = None


_decode = msgspec.json.Decoder(_Asked).decode


class ClientRoutes:
    def __init__(
        self, cluster: Cluster, topics: Topics, http: HttpOptions, plans: Plans, directory: Directory
    ) -> None:
        self._http, self._access, self._plans = http, Access(http), plans
        self._rate = Rate(http.request_rate, "requests")
        self._inputs = Inputs(cluster)
        self._logbook = Logbook(self._inputs, topics.assignments)
        self._assigner = Assigner(directory, self._logbook)
        self._events = Events(topics, self._inputs, Rate(http.event_rate, "events"))
        self._ofrep = ofrep.Ofrep(plans, self._assigner, self._rate)

    def routes(self) -> list[web.RouteDef]:
        handlers = [
            (hdrs.METH_POST, "/api/assign", self._assign),
            (hdrs.METH_POST, "/api/events", self._events.post),
            (hdrs.METH_GET, "/api/allocation", self._allocation),
            (hdrs.METH_POST, ofrep.PATH, self._ofrep.all),
            (hdrs.METH_POST, ofrep.PATH + r"/{key:[\s\S]+}", self._ofrep.one),
        ]
        return [
            web.route(method, path, self._guarded(handler))
            for own_method, path, own_handler in handlers
            for method, handler in ((own_method, own_handler), (hdrs.METH_OPTIONS, _preflight))
        ]

    def chores(self) -> list[Coroutine[Any, Any, None]]:
        if self._http.client_token is not None:
            self._events.prepare()
        return [self._inputs.run(), self._logbook.run()]

    async def flush(self) -> None:
        await self._logbook.flush(WRITE_S)

    def _guarded(self, handler: Handler) -> Handler:
        async def guarded(request: web.Request) -> web.StreamResponse:
            try:
                if refusal := self._access.client_refusal(request):
                    raise refusal
                self._rate.spend()
                reply = await handler(request)
            except Refusal as refused:
                metrics.REFUSALS.labels(refused.status).inc()
                is_ofrep = request.path.startswith(ofrep.PATH)
                reply = ofrep.refusal_reply(request, refused) if is_ofrep else refused.reply()
            if self._http.origins:
                reply.headers[hdrs.VARY] = hdrs.ORIGIN
                if origin := self._access.named_origin(request):
                    reply.headers[hdrs.ACCESS_CONTROL_ALLOW_ORIGIN] = origin
                    reply.headers[hdrs.ACCESS_CONTROL_EXPOSE_HEADERS] = "ETag, Retry-After"
            return reply

        return guarded

    async def _assign(self, request: web.Request) -> web.Response:
        try:
            asked = _decode(await read_body(request, QUESTION_BYTES))
        except (ValueError, RecursionError) as error:
            expected = '{"experiment": "NAME", "unit": "ID"}'
            raise Refusal(400, f"the body must be like {expected}: {str(error)[:200]}") from None
        experiment = name_of(asked.experiment, "experiment")
        visitor = visitor_of(asked.unit, asked.group, asked.same_as)
        given = await self._assigner.assign(await self._plans.of(experiment), visitor)
        if given is None:
            raise Refusal(409, ofrep.NO_ARM)
        return json_reply(
            {
                "arm": given.arm,
                "probability": given.probability,
                "enrolled": given.takes_part,
                "source": given.source,
                "fallback": given.fallback,
            }
        )

    async def _allocation(self, request: web.Request) -> web.Response:
        if not (experiment := request.query.get("experiment")):
            raise Refusal(400, "name the experiment: ?experiment=NAME")
        snapshot = (await self._plans.of(experiment, must_declare=False)).snapshot
        fields = {"experiment": experiment, "version": snapshot.version, "founded": snapshot.founded}
        arms = {"arms": msgspec.to_builtins(snapshot.arms)}
        return tagged_reply(request, fields | arms | msgspec.structs.asdict(snapshot.allocation))


async def _preflight(request: web.Request) -> web.Response:
    return web.Response(status=204, headers=_PREFLIGHT)
