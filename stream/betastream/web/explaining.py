"""GET /api/explain: `betastream explain`, from the unit's shard as it is now."""

import asyncio
from contextlib import suppress

import msgspec
from aiohttp import web
from xxhash import xxh3_128_digest

from betastream.model.limits import UNIT_CHARACTERS
from betastream.web.clients.plans import Plans
from betastream.web.clients.visitor import name_of
from betastream.web.lookup.directory import Directory
from betastream.web.lookup.messages import Explain
from betastream.web.replies import PATIENCE_S, json_reply, not_yet


def explain_route(plans: Plans, directory: Directory) -> web.RouteDef:
    async def explain(request: web.Request) -> web.Response:
        experiment = name_of(request.query.get("experiment"), "experiment")
        unit = name_of(request.query.get("unit"), "unit", UNIT_CHARACTERS)
        # A shard keeps every name that it is asked about, so it must not hear of any that is made up.
        await plans.of(experiment, must_declare=False)
        with suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE_S):
                if found := await directory.ask(Explain(xxh3_128_digest(unit.encode()), experiment, unit)):
                    return json_reply(
                        {"experiment": experiment, "unit": unit} | msgspec.structs.asdict(found)
                    )
        raise not_yet("the worker that holds this unit cannot answer just now")

    return web.get("/api/explain", explain)
