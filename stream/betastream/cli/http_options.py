"""The options of the commands that serve HTTP."""

import functools
import os
import re
from typing import Any, TextIO

import click

from betastream.cli.options import Command
from betastream.errors import BetastreamError
from betastream.web.options import TOKEN_VARIABLE, HttpOptions


def _split_address(address: str) -> tuple[str, int]:
    match = re.fullmatch(r"(?:\[(.+)\]|([^:/]+)):([0-9]{1,5})", address)
    if match is None or not 0 < int(match[3]) <= 65_535:
        raise BetastreamError(f"--http {address!r} must be HOST:PORT, such as {HttpOptions().address}")
    return match[1] or match[2], int(match[3])


def http_options(command: Command) -> Command:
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
