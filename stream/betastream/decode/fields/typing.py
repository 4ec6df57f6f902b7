"""Tests the type of a whole list at once, several times faster than a loop in Python."""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec


def all_are(kind: Any) -> Callable[[Sequence[Any]], bool]:
    """`kind` is a msgspec type. There, unlike in Python, true is not an integer."""
    # msgspec works out a bare type afresh on each call, and a Struct's only once.
    holder = msgspec.defstruct("Column", [("values", list[kind])], array_like=True)

    def check(values: Sequence[Any]) -> bool:
        try:
            msgspec.convert((values,), holder)
        except msgspec.ValidationError:
            return False
        return True

    return check


are_spellings = all_are(str | int | None)
"""Whether each could be a name or an id, or is absent."""
