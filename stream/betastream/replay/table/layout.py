"""How a table's columns and values are to be read, as the options state it."""

from dataclasses import dataclass, field
from typing import Literal

from betastream.definitions.mapping import IDS
from betastream.replay.read.dates import Style
from betastream.replay.read.headings import Wanted

Holds = Literal["assignments", "outcomes", "links", "table"]
Choice = Literal["first", "last", "any"]

COUNT_ROLES = ("count", "units", "successes")
FREQUENCY_ROLES = {f"maybe_{heading}": heading for heading in ("freq", "frequency", "count", "n")}
"""Columns that are read only to see whether they should have been named as the count."""

# Each role's heading, where no option names another.
_ASSIGNMENT = {
    "unit": "unit",
    "arm": "arm",
    "experiment": "experiment",
    "time": "timestamp",
    "group": "group",
    "probability": "probability",
    "withdrawn": "withdrawn",
    "same_as": "same_as",
}
_HEADINGS: dict[Holds, dict[str, str]] = {
    "assignments": _ASSIGNMENT | {"erase": "erase"},
    "links": {"unit": "unit", "same_as": "same_as"},
    "outcomes": {
        "unit": "unit",
        "outcome": "success",
        "experiment": "experiment",
        "outcome_time": "timestamp",
        "metric": "metric",
        "received": "arm",
        "correction": "correction",
        "same_as": "same_as",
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
    sheet: str | None = None
    repeats: Choice | None = None
    rows_are_units: bool = False
    """The user has said that no column is a count."""

    @property
    def is_counted(self) -> bool:
        """Whether a row stands for many units."""
        return not self.headings.keys().isdisjoint(COUNT_ROLES)

    def wanted(self, holds: Holds) -> Wanted:
        named = dict(self.headings)
        if holds == "outcomes" and "time" in named:
            named.setdefault("outcome_time", named["time"])
        headings = {role: named.get(role, heading) for role, heading in _HEADINGS[holds].items()}
        if self.is_counted:
            # Such rows have no ids, and a total has no outcome of its own.
            unread = (*IDS, "outcome") if "units" in named else IDS
            headings = {role: each for role, each in (headings | named).items() if role not in unread}
        # Of several files, only some may have second ids.
        needed = set(named) if holds == "table" else set(named) - {"same_as"}
        if holds == "links":
            needed = set(IDS)
        elif holds == "outcomes":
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
            FREQUENCY_ROLES if holds == "table" and not (self.is_counted or self.rows_are_units) else {},
            self.sheet,
        )
