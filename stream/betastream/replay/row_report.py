"""What became of each row of a file."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from betastream.model.census import Cells

COUNTED = "accepted"
LEFT_OUT = "left out as dated after the as-of time"
UNMAPPED = "skipped as matching no source"
NO_OUTCOME = "skipped as holding no outcome"
BLANK = "blank"
HEADINGS = "repeating the header"
BAD = "bad"

_EXAMPLES = 5
_MOST_CAUSES = 20
_PARTICULARS = re.compile(r", not .*|(?<!\w)['\"].*['\"]|\d+")


@dataclass
class RowReport:
    name: str
    say: Callable[[str], None]
    """Takes the first few bad rows of each cause, as they are met."""
    place: str = "line"
    fates: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    lost: list[Cells] = field(default_factory=list)
    """Whose the bad outcomes were."""
    _causes: Counter[str] = field(default_factory=Counter)
    _firsts: dict[str, str] = field(default_factory=dict)

    def where(self, line: int) -> str:
        return f"{self.name}, {self.place} {line}"

    def reject(self, line: int, cause: str) -> None:
        self.fates[BAD] += 1
        kind = _PARTICULARS.sub("", cause)
        if kind not in self._causes and len(self._causes) >= _MOST_CAUSES:
            kind = ""
        self._causes[kind] += 1
        if self._causes[kind] <= _EXAMPLES:
            self._firsts.setdefault(
                kind, f"like {self.place} {line}: {cause}" if kind else "for other causes"
            )
            self.say(f"{self.where(line)}: {cause}")

    def summary(self) -> list[str]:
        fates = ", ".join(
            f"{self.fates[fate]:,} {fate}"
            for fate in (COUNTED, LEFT_OUT, UNMAPPED, NO_OUTCOME, BLANK, HEADINGS, BAD)
            if self.fates[fate] or fate in (COUNTED, BAD)
        )
        total = f"{self.name}: {counted(self.fates.total(), 'row')}: {fates}"
        common = [
            f"{count:,} rows are bad {self._firsts[kind]}"
            for kind, count in self._causes.most_common()
            if count > _EXAMPLES
        ]
        return [total, *(f"  {note}" for note in (*common, *self.notes))]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + "s" * (number != 1)
