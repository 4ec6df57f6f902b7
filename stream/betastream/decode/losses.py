"""Says whose the rejected outcomes were, as far as they can be read, for the `unmatched` check."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from betastream.decode.fields.originals import Originals
from betastream.decode.rejections import Rejection
from betastream.model.census import REJECTED, Cells, cells_of
from betastream.model.facts import DEFAULT_METRIC, LINKED, OUTCOME, Block
from betastream.model.tallies import name_id
from betastream.model.times import NO_TIME, NOT_A_TIME, read_times


def rejected(columns: Mapping[str, Any], bad: list[Rejection], good: list[Block], now_ms: int) -> Cells:
    """With no `columns`, the records could not be read at all.

    Those with no sound time are dated like the `good` outcomes that were read with them.
    """
    values = Originals(columns, np.array([each.index for each in bad], np.intp)).values

    def ids(field: str, absent: str) -> list[int]:
        names = [
            absent if name is None else name if type(name) in (str, int) else "" for name in values(field)
        ]
        known = {name: name_id(str(name).encode(errors="replace").decode()) for name in set(names)}
        return list(map(known.__getitem__, names))

    is_array = isinstance(columns.get("timestamp"), np.ndarray)
    times_ms = read_times(np.array(values("timestamp")) if is_array else values("timestamp"))
    unsound = (times_ms == NO_TIME) | (times_ms == NOT_A_TIME) | (times_ms > now_ms)
    others = [block.facts["time_ms"][block.facts["kind"] & (OUTCOME | LINKED) == OUTCOME] for block in good]
    others_ms = np.concatenate(others) if any(map(len, others)) else np.array([now_ms])
    times_ms[unsound] = others_ms[np.flatnonzero(unsound) * len(others_ms) // len(bad)]
    metrics = ids("metric", DEFAULT_METRIC if columns else "")
    cells = cells_of(REJECTED, ids("experiment", ""), metrics, (times_ms // 1000).clip(0), 1)
    cells["read_s"] = now_ms // 1000
    return cells
