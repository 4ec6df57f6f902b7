"""Checks on the model's assumptions. Each gives a state, a plain sentence and its evidence."""

import math
from typing import Any, Literal, NamedTuple

Check = dict[str, Any]
ALARM = math.log(100)
"""The log e-value at which a check warns: at most 1% of sound experiments ever reach it."""
FEWEST = 20
"""With fewer units or outcomes than this, finding nothing says nothing."""


class Finding(NamedTuple):
    check: Check
    withholds: bool = False
    """The verdict cannot be believed."""


def ok(message: str, **evidence: Any) -> Check:
    return _check("ok", message, evidence)


def warning(message: str, **evidence: Any) -> Check:
    return _check("warning", message, evidence)


def too_little_data(message: str, **evidence: Any) -> Check:
    return _check("too_little_data", message, evidence)


def warns(check: Check | None) -> bool:
    return check is not None and check["state"] == "warning"


def _check(
    state: Literal["ok", "warning", "too_little_data"], message: str, evidence: dict[str, Any]
) -> Check:
    return {"state": state, "message": message, "evidence": evidence}
