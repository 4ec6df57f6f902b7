"""Where a server listens, and whom it answers."""

import ipaddress
import re
from dataclasses import dataclass, field

from betastream.errors import BetastreamError

DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 8040
TOKEN_VARIABLE = "BETASTREAM_HTTP_TOKEN"
CLIENT_TOKEN_VARIABLE = "BETASTREAM_HTTP_CLIENT_TOKEN"
# aiohttp refuses a header of more than 8,190 bytes.
LONGEST_TOKEN = 8_000
ANY_ORIGIN = "*"

_ORIGIN = re.compile(r"([a-z][a-z0-9+.-]*)://([a-z0-9_.-]+|\[[0-9a-f:.]+\])(?::([0-9]{1,5}))?/?")


def is_loopback(host: str) -> bool:
    """Judged by spelling alone, since whoever owns another name decides what it resolves to."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def spell(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def origin_of(text: str) -> str:
    """As a browser spells it."""
    if text == ANY_ORIGIN:
        return text
    match = _ORIGIN.fullmatch(text.lower())
    if match is None:
        raise BetastreamError(f"--http-origin {text!r} must be like https://shop.example, with no path")
    scheme, host, port = match.groups()
    is_implied = port is None or (scheme, port) in (("http", "80"), ("https", "443"))
    return f"{scheme}://{host}" if is_implied else f"{scheme}://{host}:{port}"


@dataclass(frozen=True)
class HttpOptions:
    host: str = DEFAULT_HOST
    port: int = DEFAULT_PORT
    token: str | None = field(default=None, repr=False)
    open: bool = False
    """The operator has chosen to give results to anyone who can reach the port."""
    arm_metrics: bool = False
    client_token: str | None = field(default=None, repr=False)
    origins: frozenset[str] = frozenset()
    request_rate: int = 20_000
    event_rate: int = 500_000
    advertised: str | None = None
    """Where other servers reach this one, if it cannot be worked out."""

    def __post_init__(self) -> None:
        if self.token is not None and self.open:
            raise BetastreamError("an HTTP token and --http-open contradict each other: give only one")
        for title, token in (("HTTP token", self.token), ("HTTP client token", self.client_token)):
            if token is not None and not re.fullmatch(r"[!-~]+", token):
                raise BetastreamError(f"the {title} must be one word of printable ASCII")
            if len(token or "") > LONGEST_TOKEN:
                raise BetastreamError(f"the {title} must be at most {LONGEST_TOKEN:,} characters long")
        if self.token is not None and self.token == self.client_token:
            raise BetastreamError("the two HTTP tokens must differ, or every client could see the results")
        if ANY_ORIGIN in self.origins and self.client_token is None:
            raise BetastreamError(
                f"--http-origin '*' would let any web page log events: set {CLIENT_TOKEN_VARIABLE} too"
            )

    @property
    def address(self) -> str:
        return spell(self.host, self.port)

    @property
    def is_private(self) -> bool:
        """On loopback, with no sign of a proxy in front."""
        return is_loopback(self.host) and self.token is None and not self.open
