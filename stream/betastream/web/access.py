"""Decides who may see results."""

import hmac
from urllib.parse import urlsplit

from aiohttp import hdrs, web

from betastream.web.options import TOKEN_VARIABLE, HttpOptions, is_loopback
from betastream.web.replies import Refusal

NO_TOKEN_SET = f"results are withheld off loopback: set {TOKEN_VARIABLE}, or give --http-open to serve all"


class Access:
    def __init__(self, http: HttpOptions) -> None:
        self._credentials = None if http.token is None else http.token.encode()
        self._open = http.open
        self.withheld = http.token is None and not http.open and not is_loopback(http.host)

    def refusal(self, request: web.Request) -> Refusal | None:
        if self._open:
            return None
        if self.withheld:
            return Refusal(403, NO_TOKEN_SET)
        if self._credentials is None:
            # Any web page can point its own name at 127.0.0.1 (DNS rebinding). The Host header gives it away.
            if _names_loopback(request.headers.get(hdrs.HOST, "localhost")):
                return None
            return Refusal(403, "ask for localhost, or behind a proxy set a token or --http-open")
        scheme, _, offered = request.headers.get(hdrs.AUTHORIZATION, "").partition(" ")
        matches = hmac.compare_digest(offered.strip().encode(errors="replace"), self._credentials)
        if matches and scheme.lower() == "bearer":
            return None
        challenge = {"WWW-Authenticate": "Bearer"}
        return Refusal(401, "results need the header Authorization: Bearer TOKEN", challenge)


def _names_loopback(host_header: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host_header}").hostname or "")
    except ValueError:
        return False
