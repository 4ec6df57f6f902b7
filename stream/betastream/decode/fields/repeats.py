"""Columns whose few distinct values need each be read only once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from betastream.decode.fields.compact import Compact


@dataclass(frozen=True)
class Repeats:
    distinct: list[Any]
    places: NDArray[np.integer[Any]]
    """Of each row's value in `distinct`."""

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, row: int) -> Any:
        return self.distinct[self.places[row]]

    def rows_where(self, test: Callable[[Any], bool]) -> NDArray[np.intp]:
        return np.flatnonzero(np.array(list(map(test, self.distinct)), bool)[self.places])


class Nothing(list[Any]):
    """A column that is known to hold only None, and so need not be looked through."""

    is_empty = True

    @classmethod
    def of(cls, rows: int) -> Nothing:
        column = cls([None])
        column *= rows
        return column


def few(column: Sequence[Any] | Repeats) -> Sequence[Any]:
    """Every value that the column holds, and each only once where that is cheap."""
    if isinstance(column, Compact):
        return column.distinct[0]
    return column.distinct if isinstance(column, Repeats) else column


def is_empty(column: Sequence[Any] | Repeats) -> bool:
    if isinstance(column, Nothing | Compact):
        return column.is_empty
    if not len(column := few(column)):
        return True
    return column[0] is None and column[-1] is None and column.count(None) == len(column)


def read_column(column: Any, read: Callable[[list[Any]], NDArray[Any]]) -> NDArray[Any]:
    """`read` turns a list of values into an array of as many."""
    column = Repeats(*column.distinct) if isinstance(column, Compact) else column
    return read(column.distinct).take(column.places) if isinstance(column, Repeats) else read(column)
