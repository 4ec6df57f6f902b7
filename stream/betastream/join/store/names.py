"""A shard's names, each under a small code."""

import numpy as np

from betastream.join.store.layout import NAME, NEVER, Array, blank, with_room
from betastream.model.facts import DEFAULT_METRIC
from betastream.model.tallies import name_id
from betastream.runtime.jit import subroutine


class NameTable:
    def __init__(self) -> None:
        self.names: list[str] = []
        self.rows = blank(64, NAME)
        self.text = blank(1024, np.uint8)
        self.undeclared: dict[str, int] = {}
        """Fields as an experiment that is not declared has them."""
        self._codes: dict[str, int] = {}
        self._text_size = 0
        self.codes(["", DEFAULT_METRIC])

    @property
    def used(self) -> Array:
        return self.rows[: len(self.names)]

    def codes(self, names: list[str]) -> Array:
        """Adds those that are new, which may replace `rows` and `text`."""
        try:
            return np.fromiter(map(self._codes.__getitem__, names), np.int64, len(names))
        except KeyError:
            self._append([name for name in dict.fromkeys(names) if name not in self._codes])
            return self.codes(names)

    def _append(self, names: list[str]) -> None:
        start, end = len(self.names), len(self.names) + len(names)
        self.names += names
        self._codes.update(zip(names, range(start, end), strict=True))
        texts = [name.encode() for name in names]
        edges = np.cumsum([self._text_size, *map(len, texts)])
        self.text = with_room(self.text, self._text_size, edges[-1])
        self.text[self._text_size : edges[-1]] = np.frombuffer(b"".join(texts), np.uint8)
        self._text_size = edges[-1]
        self.rows = with_room(self.rows, start, end)
        added = self.rows[start:end]
        added["id"] = [name_id(name) for name in names]
        added["text_start"], added["text_end"] = edges[:-1], edges[1:]
        added["horizon_ms"], added["first_ms"], added["lead_is_open"] = -NEVER, NEVER, True
        for field, value in self.undeclared.items():
            added[field] = value


@subroutine
def sorts_before(names: Array, text: Array, one: int, other: int) -> bool:
    """By code point, which is also the order of UTF-8 bytes. No name comes first."""
    i, j = names[one]["text_start"], names[other]["text_start"]
    while j < names[other]["text_end"]:
        if i == names[one]["text_end"]:
            return True
        if text[i] != text[j]:
            return bool(text[i] < text[j])
        i, j = i + 1, j + 1
    return False
