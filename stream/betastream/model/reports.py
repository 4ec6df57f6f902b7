"""How tallies get from the shards to the posterior."""

import msgspec

from betastream.model.census import Census
from betastream.model.tallies import name_id


class Report(msgspec.Struct):
    """One shard's news for one partition of the experiments. Cells are absolute, never differences."""

    shard: int
    position: int
    """How many records of its log the shard has taken in. A report from further on supersedes this one."""
    clock_ms: int | None
    stamp: str
    """Of the definitions that it counted under."""
    serial: int
    """One more than the last report's, unless that was lost or came from another owner of the shard."""
    whole: bool
    """It holds every cell, and not only those that changed."""
    names: list[str]
    """Those that no report has given since the last whole one."""
    changes: dict[str, int]
    """For each of `cells`, roughly how many facts moved it."""
    archived: set[str]
    """Experiments whose units it has let go of for good. Only in a whole report."""
    cells: dict[str, tuple[bytes, bytes]] = {}
    """Packed, by experiment: the totals, then the other facets. An empty cell is one that has gone."""
    census: Census | None = None
    """Now and then. It replaces the last, and holds only what concerns these experiments."""


def partition_of(experiment: str, partitions: int) -> int:
    return name_id(experiment) % partitions
