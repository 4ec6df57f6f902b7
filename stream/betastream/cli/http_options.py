"""The options of the commands that serve HTTP."""

import functools
import os
import re
from typing import Any, TextIO

import click

from betastream.cli.options import Command
from betastream.errors import BetastreamError
from betastream.web.options import CLIENT_TOKEN_VARIABLE, TOKEN_VARIABLE, HttpOptions, origin_of


def split_address(option: str, address: str) -> tuple[str, int]:
    match = re.fullmatch(r"(?:\[(.+)\]|([^:/]+)):([0-9]{1,5})", address)
    if match is None or not 0 < int(match[3]) <= 65_535:
        raise BetastreamError(f"{option} {address!r} must be HOST:PORT, such as {HttpOptions().address}")
    return match[1] or match[2], int(match[3])


def _token(file: TextIO | None, variable: str) -> str | None:
    return file.read().strip() if file else os.environ.get(variable) or None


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
    @click.option(
        "--http-client-token-file",
        type=click.File(errors="replace"),
        help=f"The same for assigning units and logging events. Or set {CLIENT_TOKEN_VARIABLE}.",
    )
    @click.option(
        "--http-origin",
        multiple=True,
        metavar="URL",
        help="Let this site's pages assign units and log events. Repeat it for each.",
    )
    @click.option(
        "--http-request-rate",
        type=click.IntRange(1),
        default=HttpOptions.request_rate,
        help="The most requests a second that clients may make of this server.",
    )
    @click.option(
        "--http-event-rate",
        type=click.IntRange(1),
        default=HttpOptions.event_rate,
        help="The most events a second that they may post to it.",
    )
    @click.option("--arm-metrics", is_flag=True, help="Put per-arm figures in /metrics. Unblinds a trial.")
    @functools.wraps(command)
    def served(**options: Any) -> None:
        host, port = split_address("--http", options.pop("http"))
        http = HttpOptions(
            host,
            port,
            token=_token(options.pop("http_token_file"), TOKEN_VARIABLE),
            open=options.pop("http_open"),
            arm_metrics=options.pop("arm_metrics"),
            client_token=_token(options.pop("http_client_token_file"), CLIENT_TOKEN_VARIABLE),
            origins=frozenset(map(origin_of, options.pop("http_origin"))),
            request_rate=options.pop("http_request_rate"),
            event_rate=options.pop("http_event_rate"),
        )
        command(http=http, **options)

    return served
