"""What became of a batch of records."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from betastream.decode.fields.events import Events, Rows
from betastream.decode.fields.originals import Originals
from betastream.decode.rejections import Rejection
from betastream.model.census import Cells
from betastream.model.facts import Block


@dataclass
class Decoded:
    blocks: list[Block] = field(default_factory=list)
    origins: list[Rows] = field(default_factory=list)
    """For each block, the index of the record that each fact came from."""
    originals: list[Originals | None] = field(default_factory=list)
    """For each block, if it comes from lines or `explain` was asked for.

    Never for facts that only follow from another block's: an outcome under its second id, or a row's void.
    """
    rejections: list[Rejection] = field(default_factory=list)
    """In order, and one for a record however many of its events are bad. Its good events still count."""
    lost: list[tuple[list[int], Cells]] = field(default_factory=list)
    """Rejected outcomes: the index of each one's record, and whose it was."""
    tally: Counter[tuple[str, str]] = field(default_factory=Counter)
    """Events by kind and fate."""
    skips: Counter[str] = field(default_factory=Counter)
    """Why events matched no source, if that was asked for."""
    filters: Counter[str] = field(default_factory=Counter)
    """And how many each of the sources' filters matched, none included."""

    def count(self, kind: str, fate: str, events: int) -> None:
        if events:
            self.tally[kind, fate] += events

    def reject(self, kind: str, rejections: list[Rejection]) -> None:
        self.count(kind, "rejected", len(rejections))
        self.rejections += rejections

    def add(
        self, kind: str, events: Events, owners: Sequence[int], columns: Mapping[str, Any] | None
    ) -> None:
        """Take in rows that came from the records `owners`. `columns` are to be kept as their originals."""
        self.reject(kind, [each.at(owners[each.index]) for each in events.rejections])
        self.count(kind, "accepted", len(events.rows))
        self.count("link", "accepted", events.bare_links)
        self.append(events.block, events.rows, owners, columns)
        if events.links:
            self.append(*events.echoes(), owners)
            # Where originals are kept, each row is to be accounted for.
            links = events.links.distinct() if kind == "link" and columns is None else events.links
            self.append(*links.ends(), owners, columns)

    def append(
        self, block: Block, rows: Rows, owners: Sequence[int], columns: Mapping[str, Any] | None = None
    ) -> None:
        if len(rows):
            self.blocks.append(block)
            self.origins.append(rows if isinstance(owners, range) else np.asarray(owners)[rows])
            self.originals.append(None if columns is None else Originals(columns, rows))
