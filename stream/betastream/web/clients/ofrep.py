"""OpenFeature's remote evaluation protocol (github.com/open-feature/protocol). A flag is an experiment."""

from typing import Any

import msgspec
from aiohttp import web

from betastream.web.clients.assigner import Assigner, Given
from betastream.web.clients.intake import QUESTION_BYTES, Rate, read_body
from betastream.web.clients.plans import Plans
from betastream.web.clients.visitor import Visitor, visitor_of
from betastream.web.replies import Refusal, json_reply, tagged_reply

PATH = "/ofrep/v1/evaluate/flags"
NO_ARM = "no arm of this experiment may be given: each is harmful or retired"

# As much work as one request.
_FLAGS_A_REQUEST = 20
_REASONS = {"drawn": "SPLIT", "served": "STATIC"}


class _Context(msgspec.Struct, gc=False):
    unit: Any = msgspec.field(default=None, name="targetingKey")
    group: Any = None
    same_as: Any = None


class _Request(msgspec.Struct, gc=False):
    context: _Context | None = None


_decode = msgspec.json.Decoder(_Request).decode


class _Failure(Refusal):
    def __init__(self, code: str, reason: str) -> None:
        super().__init__(400, reason)
        self.code = code


def refusal_reply(request: web.Request, refusal: Refusal) -> web.Response:
    code = (
        refusal.code
        if isinstance(refusal, _Failure)
        else "FLAG_NOT_FOUND"
        if refusal.status == 404
        else "GENERAL"
    )
    key = {"key": request.match_info["key"]} if "key" in request.match_info else {}
    return json_reply(
        key | {"errorCode": code, "errorDetails": str(refusal)}, refusal.status, refusal.headers
    )


class Ofrep:
    def __init__(self, plans: Plans, assigner: Assigner, rate: Rate) -> None:
        self._plans, self._assigner, self._rate = plans, assigner, rate

    async def one(self, request: web.Request) -> web.Response:
        body = await read_body(request, QUESTION_BYTES)
        plan = await self._plans.of(request.match_info["key"])
        given = await self._assigner.assign(plan, _visitor(body))
        if given is None:
            raise _Failure("GENERAL", NO_ARM)
        return json_reply(_flag(plan.experiment, given, given.takes_part))

    async def all(self, request: web.Request) -> web.Response:
        visitor = _visitor(await read_body(request, QUESTION_BYTES))
        plans = await self._plans.declared()
        self._rate.owe(len(plans) // _FLAGS_A_REQUEST)
        flags = [
            # Here `enrolled` tells the caller to log it, which through a link would count one person twice.
            _flag(plan.experiment, given, given.takes_part and given.source != "linked")
            if given
            else {"key": plan.experiment, "errorCode": "GENERAL", "errorDetails": NO_ARM}
            for plan, given in zip(plans, await self._assigner.preview(plans, visitor), strict=True)
        ]
        return tagged_reply(request, {"flags": flags})


def _visitor(body: bytes) -> Visitor:
    try:
        context = _decode(body or b"{}").context
    except msgspec.ValidationError as error:
        raise _Failure("INVALID_CONTEXT", str(error)[:200]) from None
    except (ValueError, RecursionError) as error:
        raise _Failure("PARSE_ERROR", str(error)[:200]) from None
    if context is None or context.unit in (None, ""):
        raise _Failure("TARGETING_KEY_MISSING", "the context needs a `targetingKey`, which is the unit")
    try:
        return visitor_of(context.unit, context.group, context.same_as, "targetingKey")
    except Refusal as refusal:
        raise _Failure("INVALID_CONTEXT", str(refusal)) from None


def _flag(key: str, given: Given, enrolled: bool) -> dict[str, Any]:
    metadata: dict[str, Any] = {"enrolled": enrolled, "source": given.source, "fallback": given.fallback}
    if given.probability is not None:  # the protocol has no null
        metadata["probability"], metadata["split"] = given.probability, given.split
    reason = _REASONS.get(given.source, "TARGETING_MATCH")
    return {"key": key, "value": given.arm, "variant": given.arm, "reason": reason, "metadata": metadata}
