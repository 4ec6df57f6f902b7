"""Tokens for SASL OAUTHBEARER: from a file, or by the client credentials grant (RFC 6749, section 4.4)."""

import re
import time
from base64 import b64encode
from pathlib import Path
from urllib.parse import quote_plus, unquote, urlsplit

from aiokafka.abc import AbstractTokenProvider

from betastream.errors import BetastreamError
from betastream.kafka.connect.security import Security

_ENDPOINT = "sasl.oauthbearer.token.endpoint.url"
_EXTENSIONS = "sasl.oauthbearer.extensions"
_TIMEOUT_S = 4
_RENEW_AT = 0.8


class NoToken(OSError):
    """An OSError, so that a running aiokafka client tries again as after any failed connection."""


class Tokens(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, security: Security) -> None:
        self._url = urlsplit(security.require(_ENDPOINT))
        self._extensions = _read_extensions(security.get(_EXTENSIONS) or "")
        self._token = ""
        self._renew_at = 0.0
        if self._url.scheme == "file":
            return
        on_loopback = self._url.scheme == "http" and self._url.hostname in ("127.0.0.1", "::1", "localhost")
        if self._url.scheme != "https" and not on_loopback:
            raise BetastreamError(f"{_ENDPOINT} must start with https:// or file://")
        client = (
            quote_plus(security.require(f"sasl.oauthbearer.client.{part}")) for part in ("id", "secret")
        )
        self._headers = {"Authorization": "Basic " + b64encode(":".join(client).encode()).decode()}
        self._form = {"grant_type": "client_credentials"}
        if scope := security.get("sasl.oauthbearer.scope"):
            self._form["scope"] = scope

    def extensions(self) -> dict[str, str]:
        return self._extensions

    async def token(self) -> str:
        """Called for each new connection. A file is read each time, so that it can be rotated."""
        if self._url.scheme == "file":
            try:
                return Path(unquote(self._url.path)).read_text(errors="replace").strip()
            except OSError as error:
                raise NoToken(f"cannot read the token in {self._url.path}: {error.strerror}") from None
        if time.monotonic() >= self._renew_at:
            self._token, lifetime_s = await self._request()
            self._renew_at = time.monotonic() + _RENEW_AT * lifetime_s
        return self._token

    async def _request(self) -> tuple[str, float]:
        import aiohttp

        endpoint = f"the token endpoint at {self._url.hostname}"
        try:
            async with aiohttp.request(
                "POST",
                self._url.geturl(),
                data=self._form,
                headers=self._headers,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(_TIMEOUT_S),
            ) as reply:
                if reply.status != 200:
                    raise NoToken(
                        f"{endpoint} answered {reply.status}: check the client id, secret and scope"
                    )
                grant = await reply.json(content_type=None)
                return grant["access_token"], float(grant.get("expires_in", 0))
        except (aiohttp.ClientError, TimeoutError, ValueError, LookupError, TypeError) as error:
            # Only the kind of error: its text may quote the request or the reply.
            raise NoToken(f"{endpoint} gave no token ({type(error).__name__})") from None


def _read_extensions(text: str) -> dict[str, str]:
    """A backslash keeps a comma in a value, as in librdkafka. RFC 7628, section 3.1, gives their form."""
    extensions = {}
    for pair in filter(str.strip, re.split(r"(?<!\\),", text)):
        match = re.fullmatch(r"\s*([A-Za-z]+)\s*=\s*([!-~][ -~]*?)\s*", pair)
        if not match or match[1] == "auth":
            raise BetastreamError(
                f"each of {_EXTENSIONS} must be KEY=VALUE in ASCII, with a key of letters other than `auth`"
            )
        extensions[match[1]] = match[2].replace(r"\,", ",")
    return extensions
