"""Turns a shard back into facts, for its changelog or for a smaller shard."""

from collections.abc import Iterator

import numpy as np

from betastream.join.restating import chosen_facts
from betastream.join.shard import Shard
from betastream.join.store.layout import Array
from betastream.model.facts import ABSENT, FACT, Block


def stored_facts(shard: Shard) -> Iterator[Block]:
    """Blocks that rebuild the shard. Each is made as it is taken, so take all before changing the shard."""
    for units, _ in shard.parts():
        for facts in chosen_facts(units, np.ones(len(units.entries), bool), units.nodes["entry"] != 0):
            yield Block(facts, shard.names.names)
    yield from repeats_mark(shard)


def repeats_mark(shard: Shard) -> list[Block]:
    """An assignment to no experiment, which says that any unit may have been assigned again up to its time.

    It stands for all the repeated exposures, which would swell the changelog.
    """
    latest_ms = int(shard.names.used["again_ms"].max())
    return [repeats_up_to(latest_ms)] if latest_ms else []


def repeats_up_to(time_ms: int) -> Block:
    mark = np.zeros(1, FACT)
    mark["time_ms"] = time_ms
    return Block(mark, [""])


def lacking_since_ms(shard: Shard, kept_for: dict[str, int]) -> int | None:
    """The earliest of its experiments' starts that may call for assignments which the shard did not keep.

    `kept_for` has the starts under which it took them in.
    """
    moved = {name: ms for name, ms in shard.definitions.starts_ms.items() if kept_for.get(name) != ms}
    codes, names = shard.names.codes(list(moved)), shard.names.used
    again_ms = np.maximum(names["again_ms"][codes], names["again_ms"][ABSENT])
    starts_ms = names["start_ms"][codes]
    return min(
        starts_ms[(names["first_ms"][codes] < starts_ms) & (starts_ms <= again_ms)].tolist(), default=None
    )


def last_assigned_ms(shard: Shard, entries: Array) -> Array:
    """For each enrolled entry, a time that none of its assignments is dated after."""
    again_ms = shard.names.used["again_ms"]
    seen_ms = np.minimum(entries["again_s"] * np.int64(1000), again_ms[entries["experiment"]])
    bound_ms = np.maximum(seen_ms, again_ms[ABSENT])
    repeated = (entries["again_s"] != 0) | (again_ms[ABSENT] != 0)
    return np.where(repeated, np.maximum(bound_ms, entries["time_ms"]), entries["time_ms"])
