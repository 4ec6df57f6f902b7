"""Shared by the tests of Avro and Protobuf."""

import asyncio

from betastream.decode.packed import Values
from betastream.registry.client import decode_now
from tests.decode.decoding import NOW_MS, decoder_for, record


def through(registry, settings, values):
    decoder = decoder_for(f'[[sources]]\ntopic = "t"\nregistry = "{registry.url}"\n{settings}')
    return asyncio.run(decode_now(decoder, "t", [record(value) for value in values], NOW_MS))


def rows_of(table, paths):
    """By the index of the value, with "nested" for a record, a map or a list."""

    def plain(value):
        return value if isinstance(value, str | int | float | bytes | None) else "nested"

    absent = [None] * len(table.owners)
    return {
        owner: {keys: plain(table.columns.get(keys, absent)[row]) for keys in paths}
        for row, owner in enumerate(table.owners)
    }


def check_damage_is_contained(rng, plan, bodies, paths):
    """Returns the damaged bodies that were read, each with its row. `make test-bounds` checks each index."""
    expected = rows_of(plan.read(Values.of(bodies), 0), paths)
    mixed = []
    for body in bodies:
        at = rng.randrange(len(body) + 1)
        junk = rng.choice([b"", rng.randbytes(1), rng.randbytes(5), b"\xff" * 9 + b"\1", b"\xfe" * 12])
        mixed += [body[:at] + junk + body[at + rng.choice([0, 1, 1, 5, 1000]) :], body]
    table = plan.read(Values.of(mixed), 0)
    rows = rows_of(table, paths)
    assert {index // 2: row for index, row in rows.items() if index % 2} == expected
    assert sorted([*rows, *(rejection.index for rejection in table.rejections)]) == list(range(len(mixed)))
    return {mixed[index]: row for index, row in rows.items() if not index % 2}
