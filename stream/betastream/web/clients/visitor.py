"""The unit that a request asks about, held to the rules of an event so that what we log is counted."""

import msgspec

from betastream.decode.fields.placeholders import PLACEHOLDERS
from betastream.decode.rejections import quote
from betastream.model import limits
from betastream.web.replies import Refusal


class Visitor(msgspec.Struct, gc=False):
    unit: str
    group: str | None
    same_as: str | None


def name_of(value: object, field: str, longest: int = limits.NAME_CHARACTERS) -> str:
    if value is None:
        raise Refusal(400, f"`{field}` is required")
    if type(value) in (str, int) and 0 < len(name := str(value)) <= longest:
        return name
    raise Refusal(
        400, f"`{field}` must be text of 1 to {longest} characters, or an integer, not {quote(value)}"
    )


def visitor_of(unit: object, group: object, same_as: object, unit_field: str = "unit") -> Visitor:
    own = name_of(unit, unit_field, limits.UNIT_CHARACTERS)
    if own.lower() in PLACEHOLDERS:
        raise Refusal(400, f"`{unit_field}` is {quote(own)}, which stands in for an id that is missing")
    other = None if same_as in (None, "") else name_of(same_as, "same_as", limits.UNIT_CHARACTERS)
    if other is not None and (other == own or other.lower() in PLACEHOLDERS):
        other = None
    return Visitor(own, None if group in (None, "") else name_of(group, "group"), other)
