"""The values that facts were made from, which a fact keeps only as hashes and codes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from betastream.decode.fields.compact import Compact
from betastream.decode.fields.repeats import Repeats


@dataclass(frozen=True)
class Originals:
    columns: Mapping[str, Any]
    """As `read_events` took them."""
    rows: NDArray[np.intp]
    """Of each fact."""

    def keep(self, chosen: NDArray[Any] | slice) -> Originals:
        return Originals(self.columns, self.rows[chosen])

    def values(self, field: str) -> list[Any]:
        column = take(self.columns[field], self.rows) if field in self.columns else [None] * len(self.rows)
        return list(take(column.distinct, column.places) if isinstance(column, Repeats) else column)


def take(column: Any, rows: NDArray[Any]) -> Any:
    """Those rows of a column of any kind that `read_events` takes."""
    if isinstance(column, Repeats):
        return Repeats(column.distinct, column.places[rows])
    if isinstance(column, np.ndarray | Compact):
        return column.take(rows)
    return list(map(column.__getitem__, rows.tolist()))
