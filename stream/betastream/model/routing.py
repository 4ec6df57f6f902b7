"""Sends each fact to the shard of its unit, in blocks that carry only the names they use."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from betastream.model.facts import (
    FACT,
    NAME_FIELDS,
    ROW,
    UNTRACED,
    VERSION,
    Block,
    Facts,
    apart,
    with_versions,
)
from betastream.runtime.jit import kernel, read_only


def shard_of(unit_high: NDArray[np.uint64], shards: int) -> NDArray[np.uint16]:
    """Stored state depends on this never changing."""
    return ((unit_high >> 32) * shards >> 32).astype(np.uint16)


def route(block: Block, shards: int) -> Iterator[tuple[int, Block]]:
    """A block for each shard that has any of the facts.

    Any shard may hold an earlier version of an UNTRACED row, so all of them get word of the new one.
    """
    destinations = shard_of(block.facts["unit_high"], shards)
    order = np.argsort(destinations, kind="stable")
    facts, versions = apart(block.facts)
    start, notices = 0, _notices(block.facts) if len(versions) else []
    for shard, end in enumerate(np.bincount(destinations, minlength=shards).cumsum().tolist()):
        if end > start or notices:
            own = _select(facts, versions, block.names, order[start:end])
            yield shard, concatenate([own, Block(notices[0], own.names)]) if notices else own
        start = end


def _notices(facts: Facts) -> list[Facts]:
    notices = facts.compress(facts["kind"] & UNTRACED)
    notices["kind"], notices[list(NAME_FIELDS)] = ROW, 0
    return [notices] if len(notices) else []


def select(block: Block, rows: NDArray[np.intp] | None = None) -> Block:
    """A copy of these rows, or of all, with the unused names left out."""
    return _select(*apart(block.facts), block.names, np.arange(len(block.facts)) if rows is None else rows)


def _select(source: Facts, versions: Facts, names: list[str], rows: NDArray[np.intp]) -> Block:
    source, facts = read_only(np.ascontiguousarray(source)), np.empty(len(rows), FACT)
    used = np.zeros(min(3 * len(rows) + 1, len(names)), np.int32)
    count = _copy(source, rows, facts, np.zeros(len(names), np.int32), used)
    if len(versions):
        facts = with_versions(facts, versions.take(rows))
    return Block(facts, list(map(names.__getitem__, used[:count].tolist())))


def concatenate(blocks: list[Block]) -> Block:
    """One block of all the facts. It is cheapest when the blocks share one list of names."""
    parts = [block.facts for block in blocks]
    widest = max(part.itemsize for part in parts)
    parts = [p if p.itemsize == widest else with_versions(p, np.zeros(len(p), VERSION)) for p in parts]
    facts = np.concatenate([part.view(np.uint8) for part in parts]).view(parts[0].dtype)
    if all(block.names is blocks[0].names for block in blocks):
        return Block(facts, blocks[0].names)
    codes = {"": 0}
    recodings: dict[int, NDArray[np.int32]] = {}
    start = 0
    for block in blocks:
        if id(block.names) not in recodings:
            recodings[id(block.names)] = np.array(
                [codes.setdefault(n, len(codes)) for n in block.names], np.int32
            )
        part = facts[start : start + len(block.facts)]
        for field in NAME_FIELDS:
            part[field] = recodings[id(block.names)][part[field]]
        start += len(part)
    return Block(facts, list(codes))


@kernel
def _copy(
    source: Facts, rows: NDArray[np.intp], facts: Facts, recoded: NDArray[np.int32], used: NDArray[np.int32]
) -> int:
    count = 1
    for i in range(len(rows)):
        facts[i] = source[rows[i]]
        fact = facts[i]
        for code in (fact["experiment"], fact["arm"], fact["label"]):
            if code != 0 and recoded[code] == 0:
                recoded[code], used[count] = count, code
                count += 1
        fact["experiment"] = recoded[fact["experiment"]]
        fact["arm"], fact["label"] = recoded[fact["arm"]], recoded[fact["label"]]
    return count
