"""What became of each row of a file."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

COUNTED = "accepted"
LEFT_OUT = "left out as dated after the as-of time"
UNMAPPED = "skipped as matching no source"
NO_OUTCOME = "skipped as holding no outcome"
BLANK = "blank"
HEADINGS = "repeating the header"
BAD = "bad"


@dataclass
class RowReport:
    name: str
    say: Callable[[str], None]
    """Takes each bad row as it is met, so that none is held."""
    place: str = "line"
    fates: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)

    def where(self, line: int) -> str:
        return f"{self.name}, {self.place} {line}"

    def reject(self, line: int, cause: str) -> None:
        self.fates[BAD] += 1
        self.say(f"{self.where(line)}: {cause}")

    def summary(self) -> list[str]:
        fates = ", ".join(
            f"{self.fates[fate]:,} {fate}"
            for fate in (COUNTED, LEFT_OUT, UNMAPPED, NO_OUTCOME, BLANK, HEADINGS, BAD)
            if self.fates[fate] or fate in (COUNTED, BAD)
        )
        total = f"{self.name}: {counted(self.fates.total(), 'row')}: {fates}"
        return [total, *(f"  {note}" for note in self.notes)]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + "s" * (number != 1)
