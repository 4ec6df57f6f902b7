"""Reads keyword arguments as a command's options, so that both have the same names, defaults and checks."""

import difflib
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import date, timedelta
from typing import Any

import click

from betastream.errors import BetastreamError


def read_keywords(
    command: click.Command, keywords: dict[str, Any], unknown: Iterable[str] = ()
) -> dict[str, Any]:
    """The values that the command would be given. `unknown` are its options that mean nothing in Python."""
    options = {
        _keyword(option.opts[0]): option for option in command.params if isinstance(option, click.Option)
    }
    options = {keyword: option for keyword, option in options.items() if keyword not in unknown}
    arguments = []
    for keyword, value in keywords.items():
        if keyword not in options:
            near = difflib.get_close_matches(keyword, options, 1)
            raise TypeError(
                f"there is no option {keyword!r}" + (f": did you mean {near[0]!r}?" if near else "")
            )
        flag = options[keyword].opts[0]
        if options[keyword].is_flag:
            arguments += [flag] * bool(value)
        elif isinstance(value, Mapping):
            arguments += [f"{flag}={key}={as_text(each)}" for key, each in value.items()]
        elif value is not None:
            arguments.append(f"{flag}={as_text(value)}")
    return command.make_context("betastream", arguments).params


def is_several(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


def as_text(value: Any) -> str:
    match value:
        case timedelta():
            return f"{value // timedelta(milliseconds=1)}ms"
        case date():
            return value.isoformat()
        case _ if is_several(value):
            return ",".join(map(as_text, value))
    return str(value)


@contextmanager
def in_python() -> Iterator[None]:
    """Raises what a command would print as a BetastreamError, which says how its options are spelt here."""
    try:
        yield
    except (click.ClickException, BetastreamError) as error:
        message = error.format_message() if isinstance(error, click.ClickException) else str(error)
        if flags := dict.fromkeys(re.findall(r"--[a-z][a-z-]*", message)):
            message += f" (in Python: {', '.join(f'{_keyword(flag)}=' for flag in flags)})"
        raise BetastreamError(message) from None


def _keyword(flag: str) -> str:
    return flag.removeprefix("--").replace("-", "_")
