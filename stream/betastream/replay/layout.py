"""How a table's columns and values are to be read, as the options state it."""

from dataclasses import dataclass, field
from typing import Literal

from betastream.replay.read.dates import Style
from betastream.replay.read.headings import Wanted

Holds = Literal["assignments", "outcomes", "table"]

# Each role's heading, where no option names another.
_ASSIGNMENT = {
    "unit": "unit",
    "arm": "arm",
    "experiment": "experiment",
    "time": "timestamp",
    "group": "group",
    "probability": "probability",
    "withdrawn": "withdrawn",
}
_HEADINGS: dict[Holds, dict[str, str]] = {
    "assignments": _ASSIGNMENT,
    "outcomes": {
        "unit": "unit",
        "outcome": "success",
        "experiment": "experiment",
        "outcome_time": "timestamp",
        "metric": "metric",
        "received": "arm",
        "correction": "correction",
    },
    "table": _ASSIGNMENT
    | {"outcome": "success", "outcome_time": "outcome_timestamp", "received": "arm_received"},
}


@dataclass(frozen=True)
class Layout:
    headings: dict[str, str] = field(default_factory=dict)
    """By role, those that options name."""
    experiment: str | None = None
    """For a file with no such column."""
    metric: str | None = None
    success: tuple[str, ...] = ()
    failure: tuple[str, ...] = ()
    dates: Style | None = None

    def wanted(self, holds: Holds) -> Wanted:
        named = dict(self.headings)
        if holds == "outcomes" and "time" in named:
            named.setdefault("outcome_time", named["time"])
        headings = {role: named.get(role, heading) for role, heading in _HEADINGS[holds].items()}
        needed = set(named)
        if holds == "outcomes":
            needed = (needed - {"experiment"}) | {"unit", "outcome"}
        else:
            needed |= {"arm"} if self.experiment else {"arm", "experiment"}
        if holds == "assignments":
            needed.add("unit")
        elif holds == "table":
            # A column of conversion dates can stand for the outcome.
            if "outcome_time" not in named or self.success or self.failure:
                needed.add("outcome")
            if "outcome_time" in named:
                needed.add("time")
        return Wanted(
            {role: heading for role, heading in headings.items() if role in needed},
            {role: heading for role, heading in headings.items() if role not in needed},
        )
