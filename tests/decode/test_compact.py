"""Compact columns hold just what lists do, whatever JSON has put in them."""

import random

import msgspec
import numpy as np
import pyarrow as pa
import pytest

from betastream.decode.fields.compact import Compact
from betastream.decode.fields.ids import AN_ID, EMPTY, NO_VALUE, NOT_AN_ID, read_ids
from betastream.decode.json.shapes import Shape
from betastream.model import limits
from betastream.model.facts import hash_units
from betastream.model.times import read_time_lines, read_times
from betastream.replay.read.texts import compact

EDGES = [
    sign * (2**bits + step)
    for bits in (0, 5, 7, 8, 15, 16, 31, 32, 62)
    for step in (-1, 0, 1)
    for sign in (1, -1)
]
EDGES += [-(2**63), 2**63, 2**64 - 1, 10**18, 10**19 - 1, 10**19]
LENGTHS = [0, 1, 7, 8, 9, 16, 17, 31, 32, 128, 129, 240, 241, 255, 256, 257, 70_000]
KEYS = ["unit", "units", "a_rather_long_key_1", "a_rather_long_key_2", "é", "k" * 40]


def value(rng, depth=2):
    kind = rng.randrange(6 + 2 * bool(depth))
    if kind < 2:
        length = rng.choice(LENGTHS[: -1 if rng.random() < 0.98 else None])
        return rng.choice('aé😀"\n') * (length - 1) + rng.choice("xy")[:length]
    if kind < 6:
        return rng.choice(EDGES) if kind < 4 else rng.choice([None, True, False, 1.0, 0.5, -1e300])
    items = [value(rng, depth - 1) for _ in range(rng.choice([0, 1, 3, 17]))]
    return items if kind == 6 else {str(n): item for n, item in enumerate(items)}


def spelt(values):
    """So that 1, 1.0 and true differ."""
    return list(map(repr, values))


@pytest.mark.parametrize("seed", range(6))
def test_columns_of_lines_hold_each_objects_values(seed):
    rng = random.Random(seed)
    used = rng.sample(KEYS, 4)
    objects = [
        {key: value(rng) for key in rng.sample([*used, "other"], rng.randrange(6))} for _ in range(300)
    ]
    if seed == 0:
        objects[-1][used[0]] = 2**70
    columns = Shape([(key,) for key in KEYS]).read_lines(msgspec.json.Encoder().encode_lines(objects), 300)
    for key in KEYS:
        column, expected = columns[key,], spelt(each.get(key) for each in objects)
        assert isinstance(column, Compact) == (key in used and seed > 0)
        assert spelt(column) == spelt(column[row] for row in range(300)) == expected
        if isinstance(column, Compact):
            distinct, places = column.distinct
            assert spelt(distinct) == list(dict.fromkeys(expected))
            assert spelt(distinct[place] for place in places) == expected
            assert spelt(column.take([299, 0, 7])) == [expected[299], expected[0], expected[7]]


@pytest.mark.parametrize("seed", range(6))
def test_ids_get_the_hashes_that_are_stored(seed):
    rng = random.Random(seed)
    values = [value(rng) for _ in range(500)]
    for column in (Compact.of(values), values, [*values, -(2**70), b"bytes"]):
        texts = [str(each) if type(each) in (str, int) else None for each in column]
        hashes, holds = read_ids(column)
        assert holds.tolist() == [
            {None: NO_VALUE if each is None else NOT_AN_ID, "": EMPTY}.get(
                text, AN_ID if len(text or "") <= limits.UNIT_CHARACTERS else NOT_AN_ID
            )
            for each, text in zip(column, texts, strict=True)
        ]
        assert np.array_equal(
            hashes[holds == AN_ID], hash_units([each or "" for each in texts])[holds == AN_ID]
        )


@pytest.mark.parametrize("seed", range(3))
def test_any_slice_of_an_arrow_column_holds_the_same_texts(seed):
    rng = random.Random(seed)
    texts = [rng.choice([None, *(rng.choice("aé😀") * size for size in LENGTHS[:-1])]) for _ in range(300)]
    for start, end in [(0, 0), (0, 300), *(sorted(rng.sample(range(301), 2)) for _ in range(10))]:
        column, wanted = compact(pa.array(texts, pa.string())[start:end]), texts[start:end]
        assert list(column) == [column[row] for row in range(len(column))] == wanted
        assert all(map(np.array_equal, read_ids(column), read_ids(wanted), strict=True))


def test_an_arrow_column_that_is_not_utf8_is_refused():
    with pytest.raises(pa.ArrowInvalid, match="UTF8"):
        compact(pa.array([b"\xff"]).view(pa.string()))


def test_times_are_those_of_a_list():
    plain = [None, "2026-01-02T03:04:05.678Z", "2026-01-02", "soon", "", "1767323045", "é", *EDGES]
    assert np.array_equal(read_time_lines(Compact.of(plain).json_lines(), len(plain)), read_times(plain))
    for odd in ('2026-01-02"', "2026-01-02\n", "\\", 1.5, True, []):
        assert Compact.of([*plain, odd]).json_lines() is None
