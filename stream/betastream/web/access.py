"""Decides who may see results, and who may assign units and log events."""

import hmac
from collections.abc import Callable
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

from betastream.web.options import ANY_ORIGIN, CLIENT_TOKEN_VARIABLE, TOKEN_VARIABLE, HttpOptions, is_loopback
from betastream.web.replies import Refusal

NO_TOKEN_SET = f"results are withheld off loopback: set {TOKEN_VARIABLE}, or give --http-open to serve all"

Rule = Callable[[web.Request], Refusal | None]

_CHALLENGE = {"WWW-Authenticate": "Bearer"}
_FORWARDING = ("forwarded", "x-forwarded", "x-original-", "x-envoy-", "via")
_CALLER_ADDRESS = ("real-ip", "client-ip", "connecting-ip")


def bears(request: web.Request, token: str) -> bool:
    scheme, _, offered = request.headers.get(hdrs.AUTHORIZATION, "").partition(" ")
    matches = hmac.compare_digest(offered.strip().encode(errors="replace"), token.encode())
    return matches and scheme.lower() == "bearer"


def guarded(rule: Rule, routes: list[web.RouteDef]) -> list[web.RouteDef]:
    """The same routes, behind one of the rules of `Access`. Their handlers may raise a Refusal too."""

    def guard(handler: Any) -> Handler:
        async def handle(request: web.Request) -> web.StreamResponse:
            try:
                return refusal.reply() if (refusal := rule(request)) else await handler(request)
            except Refusal as refused:
                return refused.reply()

        return handle

    return [web.route(route.method, route.path, guard(route.handler), **route.kwargs) for route in routes]


class Access:
    """Each rule gives None for a request that it lets through."""

    def __init__(self, http: HttpOptions) -> None:
        self._http, self._is_private = http, http.is_private
        self.withheld = http.token is None and not http.open and not is_loopback(http.host)

    def refusal(self, request: web.Request) -> Refusal | None:
        """For results."""
        if self._http.open:
            return None
        if self.withheld:
            return Refusal(403, NO_TOKEN_SET)
        if self._http.token is None:
            # Any web page can point its own name at 127.0.0.1 (DNS rebinding). The Host header gives it away.
            if _names_loopback(request.headers.get(hdrs.HOST, "localhost")):
                return None
            return Refusal(403, "ask for localhost, or behind a proxy set a token or --http-open")
        if bears(request, self._http.token):
            return None
        return Refusal(401, "results need the header Authorization: Bearer TOKEN", _CHALLENGE)

    def unit_refusal(self, request: web.Request) -> Refusal | None:
        """For what is known of one person, which --http-open does not give away."""
        if self._http.token is not None or self._is_direct(request):
            return self.refusal(request)
        return Refusal(403, f"a unit's facts are given only on this machine, until {TOKEN_VARIABLE} is set")

    def client_refusal(self, request: web.Request) -> Refusal | None:
        """For assigning units and logging events."""
        if hdrs.ORIGIN in request.headers and not (self.named_origin(request) or _is_same_origin(request)):
            return Refusal(403, "a page of another origin may not call this, unless --http-origin names it")
        token = self._http.client_token
        if token is None and not self._is_direct(request):
            return Refusal(403, f"this route is closed until the server has {CLIENT_TOKEN_VARIABLE}")
        if request.method == hdrs.METH_OPTIONS:  # a browser asks with neither token nor content type
            return None
        if token is not None:
            if bears(request, token):
                return None
            return Refusal(401, "this route needs the header Authorization: Bearer CLIENT_TOKEN", _CHALLENGE)
        # A form can post any other type without the browser asking us first.
        if request.method == hdrs.METH_POST and request.content_type != "application/json":
            return Refusal(403, "with no client token, send the header Content-Type: application/json")
        return None

    def named_origin(self, request: web.Request) -> str | None:
        """The page that a request comes from, if --http-origin names it."""
        origin, named = request.headers.get(hdrs.ORIGIN), self._http.origins
        if origin is None:
            return None
        return origin if origin in named else ANY_ORIGIN if ANY_ORIGIN in named else None

    def _is_direct(self, request: web.Request) -> bool:
        """Whether it comes from this machine, and not through a proxy that runs here."""
        return (
            self._is_private
            and _names_loopback(request.headers.get(hdrs.HOST, ""))
            and not any(map(_forwards, request.headers))
        )


@lru_cache(256)
def _forwards(header: str) -> bool:
    header = header.lower()
    return header.startswith(_FORWARDING) or header.endswith(_CALLER_ADDRESS)


def _is_same_origin(request: web.Request) -> bool:
    """A proxy may have changed `Host`, so the browser's own word comes first. No page can set either."""
    if site := request.headers.get("Sec-Fetch-Site"):
        return site == "same-origin"
    return request.headers[hdrs.ORIGIN].partition("://")[2] == request.headers.get(hdrs.HOST)


@lru_cache(16)
def _names_loopback(host_header: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host_header}").hostname or "")
    except ValueError:
        return False
