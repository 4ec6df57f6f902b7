"""Reads JSON Lines: as records for the worker's own decoder, or as the rows of a table."""

from collections.abc import Iterator
from itertools import chain, compress
from typing import Any

import numpy as np
import orjson
import pyarrow as pa

from betastream.decode.decoder import Decoder
from betastream.definitions.mapping import as_text
from betastream.errors import BetastreamError
from betastream.replay.batch import Batch, Part
from betastream.replay.read.headings import Lines, TableRows, Wanted
from betastream.replay.read.opening import Input
from betastream.replay.row_report import BLANK

# Enough to spread what a chunk costs whatever its size.
_CHUNK_CHARACTERS = 1_000_000


def record_batches(file: Input, decoder: Decoder, topic: str, now_ms: int) -> Iterator[Batch]:
    """Each line is read as if it were a record's value on `topic`."""
    for numbers, chunk in file.chunks("surrogateescape", _CHUNK_CHARACTERS):
        if decoded := decoder.decode_text(topic, chunk, now_ms):
            lines = np.arange(numbers.start, numbers.stop)
        else:
            values, lines = _values(file, numbers.start, chunk)
            decoded = decoder.decode_lines(topic, values, now_ms)
        file.report.lost += [cells for _, cells in decoded.lost]
        found = zip(decoded.blocks, decoded.origins, decoded.originals, strict=True)
        parts = [Part(block, rows, originals, is_echo=not originals) for block, rows, originals in found]
        yield Batch(file.report, lines, parts, decoded.rejections)


def read_json_table(file: Input, wanted: Wanted) -> Iterator[TableRows]:
    """Top-level keys are the headings."""
    found: list[str] = []
    for numbers, chunk in file.chunks("surrogateescape"):
        values, lines = _values(file, numbers.start, chunk)
        rows = list(map(_object, values))
        if keys := list(dict.fromkeys(chain(found, *rows))):
            key_of = wanted.headings_in(keys, file.report.name)
            found = list(key_of.values())  # rows further on may leave out a key that has no value
        good = [bool(row) and not any(isinstance(row.get(key), dict | list) for key in found) for row in rows]
        for line in lines[~np.array(good, bool)].tolist():
            file.report.reject(line, "the line is not a JSON object of single values")
        if rows := list(compress(rows, good)):
            texts = {role: [as_text(row.get(key)) for row in rows] for role, key in key_of.items()}
            yield TableRows(
                {role: pa.array(cells, pa.string()) for role, cells in texts.items()}, lines[good]
            )


def _values(file: Input, first_line: int, chunk: bytes) -> tuple[list[bytes], Lines]:
    values = chunk.split(b"\n")[:-1]
    lines = np.arange(first_line, first_line + len(values))
    if first_line == 1 and b"\0" in chunk[:4]:
        raise BetastreamError(f"{file.report.name} is {file.not_text()}")
    if first_line == 1 and values[0].strip() == b"[":
        raise BetastreamError(
            f"{file.report.name} holds one JSON array, not an object a line: convert it with jq -c '.[]'"
        )
    if not all(map(bytes.strip, values)):
        filled = [bool(value.strip()) for value in values]
        file.report.fates[BLANK] += filled.count(False)
        values, lines = list(filter(bytes.strip, values)), lines[filled]
    return values, lines


def _object(value: bytes) -> dict[str, Any]:
    """Empty if it is not one."""
    try:
        parsed = orjson.loads(value)
    except orjson.JSONDecodeError:
        return {}
    return parsed if isinstance(parsed, dict) else {}
