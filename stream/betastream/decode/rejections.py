"""Why an event is not counted."""

import reprlib
from typing import Literal, NamedTuple

Reason = Literal[
    "malformed",
    "too_large",
    "too_deep",
    "missing_field",
    "invalid_field",
    "placeholder_id",
    "future_time",
    "too_many_names",
    "unknown_schema",
    "unknown_source",
]


class Rejection(NamedTuple):
    index: int  # type: ignore[assignment]  # hides tuple.index
    reason: Reason
    detail: str

    def at(self, index: int) -> Rejection:
        return Rejection(index, self.reason, self.detail)


_brief = reprlib.Repr()
_brief.maxlevel = 1
_brief.maxstring = _brief.maxother = 60


def quote(value: object) -> str:
    """A user's value for a message: short, on one line, and with no control characters."""
    return str(value).lower() if isinstance(value, bool) else _brief.repr(value)
