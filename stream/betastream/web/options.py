"""The options of the commands that serve HTTP."""

import functools
import ipaddress
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TextIO

import click

from betastream.errors import BetastreamError

DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 8040
TOKEN_VARIABLE = "BETASTREAM_HTTP_TOKEN"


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

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def _split_address(address: str) -> tuple[str, int]:
    match = re.fullmatch(r"(?:\[(.+)\]|([^:/]+)):([0-9]{1,5})", address)
    if match is None or not 0 < int(match[3]) <= 65_535:
        raise BetastreamError(f"--http {address!r} must be HOST:PORT, such as {HttpOptions().address}")
    return match[1] or match[2], int(match[3])


def http_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add --http and its companions, and pass the command `http`."""

    @click.option(
        "--http", default=HttpOptions().address, metavar="HOST:PORT", help="Where to serve the dashboard."
    )
    @click.option(
        "--http-token-file",
        type=click.File(errors="replace"),
        help=f"A file that holds the token that results need off loopback. Or set {TOKEN_VARIABLE}.",
    )
    @click.option("--http-open", is_flag=True, help="Give results to anyone who can reach the port.")
    @click.option("--arm-metrics", is_flag=True, help="Put per-arm figures in /metrics. Unblinds a trial.")
    @functools.wraps(command)
    def served(
        http: str, http_token_file: TextIO | None, http_open: bool, arm_metrics: bool, **options: Any
    ) -> None:
        host, port = _split_address(http)
        token = http_token_file.read().strip() if http_token_file else os.environ.get(TOKEN_VARIABLE) or None
        command(http=HttpOptions(host, port, token, http_open, arm_metrics), **options)

    return served
