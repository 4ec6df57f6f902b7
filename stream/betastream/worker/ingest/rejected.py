"""Counts the outcomes that become dead letters. The counts are kept in `control`, to outlast restarts."""

from collections.abc import Mapping

import msgspec
import numpy as np
from aiokafka import TopicPartition

from betastream.model.census import CELL, Cells, joined, merged

_MOST_CELLS = 1_000


class Rejected(msgspec.Struct, tag=True, frozen=True):
    """Of one input partition."""

    topic: str
    partition: int
    last_offset: int = -1
    """Records up to here are in the count, however often they are read again."""
    cells: bytes = b""

    def held(self, from_s: int) -> Cells:
        """Those that were read from then on."""
        cells = np.frombuffer(self.cells, CELL)
        return cells.compress(cells["read_s"] >= from_s)


class Rejections:
    def __init__(self, stored: Mapping[TopicPartition, Rejected]) -> None:
        self._stored = stored
        self._new: dict[TopicPartition, list[tuple[list[int], Cells]]] = {}

    def note(self, partition: TopicPartition, offsets: list[int], cells: Cells) -> None:
        """There is a cell for each offset."""
        self._new.setdefault(partition, []).append((offsets, cells))

    def drain(self, held_from_s: int) -> list[Rejected]:
        """The counts that have changed, to be stored."""
        new, self._new, changed = self._new, {}, []
        for partition, parts in new.items():
            old = self._stored.get(partition) or Rejected(*partition)
            offsets = np.concatenate([offsets for offsets, _ in parts])
            if len(fresh := joined([cells for _, cells in parts]).compress(offsets > old.last_offset)):
                cells = joined([old.held(held_from_s), fresh])
                cells = merged(cells, cells["time_s"].max())
                cells = cells.take(np.argsort(-cells["count"])[:_MOST_CELLS])  # junk has endless names
                changed.append(Rejected(old.topic, old.partition, int(offsets.max()), cells.tobytes()))
        return changed
