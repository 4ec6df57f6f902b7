"""Where a server listens, and whom it gives results to."""

import ipaddress
import re
from dataclasses import dataclass, field

from betastream.errors import BetastreamError

DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 8040
TOKEN_VARIABLE = "BETASTREAM_HTTP_TOKEN"
# aiohttp refuses a header of more than 8,190 bytes.
LONGEST_TOKEN = 8_000


def is_loopback(host: str) -> bool:
    """Judged by spelling alone, since whoever owns another name decides what it resolves to."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@dataclass(frozen=True)
class HttpOptions:
    host: str = DEFAULT_HOST
    port: int = DEFAULT_PORT
    token: str | None = field(default=None, repr=False)
    open: bool = False
    """The operator has chosen to give results to anyone who can reach the port."""
    arm_metrics: bool = False

    def __post_init__(self) -> None:
        if self.token is not None and self.open:
            raise BetastreamError("an HTTP token and --http-open contradict each other: give only one")
        if self.token is not None and not re.fullmatch(r"[!-~]+", self.token):
            raise BetastreamError("the HTTP token must be one word of printable ASCII")
        if len(self.token or "") > LONGEST_TOKEN:
            raise BetastreamError(f"the HTTP token must be at most {LONGEST_TOKEN:,} characters long")

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
