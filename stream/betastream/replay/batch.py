"""What the readers hand on: the facts of some rows, each traceable to its row."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from betastream.decode.fields.originals import Originals
from betastream.decode.rejections import Rejection
from betastream.model.facts import Block, are_linked
from betastream.model.tallies import name_id
from betastream.replay.read.headings import Lines
from betastream.replay.row_report import UNMAPPED, RowReport


@dataclass(frozen=True)
class Part:
    """Facts of one kind of event. The other fields have an item for each fact."""

    block: Block
    rows: NDArray[np.int64]
    originals: Originals | None = None
    counts: NDArray[np.int64] | None = None
    """How many units each stands for, where that is not one."""
    is_echo: bool = False
    """Its facts only follow from those of another part, as an outcome under its second id does."""

    @property
    def is_links(self) -> bool:
        """Links have no time: their facts hold something else in its place."""
        return bool(are_linked(self.block.facts[:1]).any())

    def keep(self, mask: NDArray[np.bool_]) -> Part:
        if mask.all():
            return self
        return Part(
            Block(self.block.facts.compress(mask), self.block.names),
            self.rows[mask],
            self.originals and self.originals.keep(mask),
            None if self.counts is None else self.counts[mask],
            self.is_echo,
        )


@dataclass(frozen=True)
class Batch:
    report: RowReport
    lines: Lines
    parts: list[Part]
    rejections: list[Rejection]
    """Rows, here and in `parts`, are indices into `lines`."""
    factless: str = UNMAPPED
    """The fate of a row that gave no fact and no rejection."""
    paired: bool = False
    """Each row counts whole or not at all. The first part holds assignments, and the last two outcomes:
    their echoes, and then their own facts.
    """
    ids: pa.Array | None = None
    """Each row's unit, where rows are paired and the file names their units."""


def unit_keys(block: Block) -> NDArray[np.uint64]:
    """Equal for the facts of one unit in one experiment, whichever blocks they are in."""
    ids = np.zeros(len(block.names), np.uint64)
    for code in np.bincount(block.facts["experiment"]).nonzero()[0].tolist():
        ids[code] = name_id(block.names[code])
    keys: NDArray[np.uint64] = block.facts["unit_low"] ^ ids[block.facts["experiment"]]
    return keys
