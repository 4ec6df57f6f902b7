"""Finds the columns that we want among a file's headings."""

import re
import unicodedata
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from betastream.errors import BetastreamError

Lines = NDArray[np.int64]


@dataclass(frozen=True)
class TableRows:
    """Some rows of a file: a column for each role that it has, and the line where each row starts."""

    columns: dict[str, pa.Array]
    lines: Lines
    labels: dict[str, dict[str, str]] = field(default_factory=dict)
    """By role, what a statistics package calls each of the column's codes."""

    def keep(self, mask: NDArray[np.bool_]) -> TableRows:
        if mask.all():
            return self
        return TableRows(
            {role: column.filter(mask) for role, column in self.columns.items()},
            self.lines[mask],
            self.labels,
        )


@dataclass(frozen=True)
class Wanted:
    """The heading for each role. Case, spaces, hyphens and underscores matter only to break a tie."""

    required: dict[str, str]
    optional: dict[str, str]
    unless_units: dict[str, str] = field(default_factory=dict)
    """Optional, and only where no column names the units."""
    sheet: str | None = None

    def absent(self, headings: list[str]) -> list[str]:
        present = set(map(_plain, headings))
        return [role for role, heading in self.required.items() if _plain(heading) not in present]

    def locate(self, headings: list[str], where: str) -> dict[str, int]:
        """The position of each role's column. A column that an option names is not also taken by default."""
        if absent := self.absent(headings):
            role = absent[0]
            listed = ", ".join(repr(heading[:40]) for heading in headings[:40])
            option = f"--{role.replace('_', '-')}-column"
            option += ", or the experiment itself with --experiment" * (role == "experiment")
            raise BetastreamError(
                f"{where}: no column is headed {self.required[role]!r}. Name the right one with {option}. "
                f"The columns are {listed}"
            )
        taken = set(map(_plain, self.required.values()))
        has_units = _plain((self.optional | self.required).get("unit", "")) in set(map(_plain, headings)) - {
            ""
        }
        optional = self.optional if has_units else self.optional | self.unless_units
        spare = {role: heading for role, heading in optional.items() if _plain(heading) not in taken}
        positions = {}
        for role, heading in (spare | self.required).items():
            alike = [index for index, other in enumerate(headings) if _plain(other) == _plain(heading)]
            found = [index for index in alike if headings[index].strip() == heading] or alike
            if len(found) > 1:
                raise BetastreamError(
                    f"{where}: {len(found)} columns are headed {heading!r}: rename all but one"
                )
            if found:
                positions[role] = found[0]
        return positions

    def headings_in(self, headings: list[str], where: str) -> dict[str, str]:
        """As `locate`, for columns that are taken by name."""
        return {role: headings[index] for role, index in self.locate(headings, where).items()}


def _plain(heading: str) -> str:
    return re.sub(r"[\s_-]", "", unicodedata.normalize("NFKC", heading).casefold())
