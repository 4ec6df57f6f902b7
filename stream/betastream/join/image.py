"""An image of a shard holds all that is not in its runs' files, so that a restart counts nothing again."""

from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import msgspec
import numpy as np
from numpy.typing import DTypeLike

from betastream.definitions.model import Definitions
from betastream.join.cells.table import LIMIT, USED, allocate
from betastream.join.disk.pages import INDEX
from betastream.join.disk.records import RECORD, SLACK_BYTES, Records, encode
from betastream.join.disk.run import Run
from betastream.join.disk.runs import Held
from betastream.join.retention.frozen import Frozen
from betastream.join.shard import Room, Shard
from betastream.join.store.layout import NAME, SPAN, Array, blank
from betastream.join.store.names import NameTable
from betastream.model.tallies import WIDTH
from betastream.runtime.jit import digest

RELEASE = digest(Path(__file__))
"""Of the code that counts. Cells that other code made might mean something else."""


class _RunImage(msgspec.Struct):
    file: str
    sieve: memoryview
    index: memoryview
    written: int
    experiments: set[int]


class Image(msgspec.Struct):
    clock_ms: int
    frozen: Frozen
    shapes: dict[str, str]
    names: list[str]
    name_rows: memoryview
    spans: memoryview
    cells: memoryview
    cell_slots: memoryview
    cell_room: tuple[int, int]
    """Their limit, and how many there is room for."""
    runs: list[_RunImage]
    held: Held
    records: memoryview
    """With `record_bytes`, the units that were in memory."""
    record_bytes: memoryview

    @classmethod
    def of(cls, shard: Shard) -> Image:
        """It shares the shard's arrays. No recount may be under way."""
        table, data, _ = encode(shard.store, shard.units.rows, shard.clock_ms)
        cells = shard.cells
        return cls(
            clock_ms=shard.clock_ms,
            frozen=shard.frozen,
            shapes=shard.shapes,
            names=shard.names.names,
            name_rows=_bytes(shard.names.used),
            spans=_bytes(shard.spans),
            cells=_bytes(cells.rows[: cells.sizes[USED]]),
            cell_slots=_bytes(cells.slots),
            cell_room=(int(cells.sizes[LIMIT]), len(cells.rows)),
            runs=[
                _RunImage(
                    Path(run.file.name).name,
                    _bytes(run.sieve),
                    _bytes(run.index),
                    run.written,
                    run.experiments,
                )
                for run in shard.runs.all
            ],
            held=shard.runs.held,
            records=_bytes(table),
            record_bytes=data[: table["end"].max(initial=0) + SLACK_BYTES].data,
        )

    def revive(self, definitions: Definitions, room: Room, open_file: Callable[[str], BinaryIO]) -> Shard:
        """It raises Damaged if a file has been cut. Experiments that were edited meanwhile are recounted."""
        shard = Shard(Definitions(), self.clock_ms, self.frozen, room)
        shard.names = NameTable()
        shard.names.codes(self.names)
        shard.names.used[:], shard.spans = _array(self.name_rows, NAME), _array(self.spans, SPAN)
        (limit, count), numbers = self.cell_room, np.frombuffer(self.cells, np.int64)
        shard.cells = cells = allocate(limit, count - limit)
        cells.sizes[USED], cells.slots[:] = len(numbers) // WIDTH, np.frombuffer(self.cell_slots, np.int32)
        cells.rows.ravel()[: len(numbers)] = numbers
        for each in self.runs:
            run = Run(
                open_file(each.file),
                _array(each.sieve, np.int64),
                _array(each.index, INDEX),
                each.experiments,
            )
            run.written = each.written
            run.check()
            shard.runs.all.append(run)
        shard.runs.held, shard.shapes = self.held, self.shapes
        shard.define(
            definitions, Records.over(_array(self.records, RECORD), _array(self.record_bytes, np.uint8))
        )
        return shard


def _bytes(array: Array) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


def _array(data: memoryview, dtype: DTypeLike) -> Array:
    copy = blank(len(data) + 1, np.uint8)[:-1]
    copy[:] = data
    return copy.view(dtype)
