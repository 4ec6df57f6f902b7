"""What the readers hand on: the facts of some rows, each traceable to its row."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from betastream.decode.rejections import Rejection
from betastream.model.facts import Block
from betastream.replay.read.headings import Lines
from betastream.replay.row_report import UNMAPPED, RowReport


@dataclass(frozen=True)
class Batch:
    report: RowReport
    lines: Lines
    blocks: list[tuple[Block, NDArray[np.int64]]]
    """With the row of each fact. Rows, here and in `rejections`, are indices into `lines`."""
    rejections: list[Rejection]
    factless: str = UNMAPPED
    """The fate of a row that gave no fact and no rejection."""
    paired: bool = False
    """Each row is one unit, and counts whole or not at all. The first block holds the assignments."""
