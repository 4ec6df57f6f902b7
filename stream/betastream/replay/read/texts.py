"""Hands an Arrow column of text to the field rules, with no object made for a cell."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from betastream.decode.fields import messagepack as pack
from betastream.decode.fields.compact import Compact, Places
from betastream.decode.fields.messagepack import Bytes
from betastream.runtime.jit import kernel, read_only, widened


def compact(column: pa.StringArray) -> Compact:
    if not (count := len(column)):
        return Compact.of([])
    column.validate(full=True)
    _, offsets, text = column.buffers()
    edges = read_only(np.frombuffer(offsets, np.int32, count + 1, 4 * column.offset))
    data = np.zeros(int(edges[-1] - edges[0]) + pack.LONG_HEAD_BYTES * count + pack.SPARE_BYTES, np.uint8)
    starts, is_absent = np.empty(count, np.int32), np.array(column.is_null())
    _put_texts(read_only(np.frombuffer(text or b"", np.uint8)), edges, is_absent, data, starts)
    return Compact(data, starts)


@kernel
def _put_texts(text: Bytes, edges: Places, is_absent: NDArray[np.bool_], data: Bytes, starts: Places) -> None:
    at = widened(0)
    for row in range(len(starts)):
        starts[row] = at
        if is_absent[row]:
            data[at], at = pack.NIL, at + 1
            continue
        own = text[edges[row] : edges[row + 1]]
        at = pack.put_long_head(data, at, pack.TEXT_32, len(own))
        copied, at = data[at:], at + len(own)
        for place in range(len(own)):
            copied[place] = own[place]
