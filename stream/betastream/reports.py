"""How tallies get from the shards to the posterior."""

import msgspec

from betastream.tallies import Tally, name_id


class Report(msgspec.Struct):
    """One shard's news for one partition of the experiments. Tallies are absolute, never differences."""

    shard: int
    position: int
    """How many records of its log the shard has taken in. A report from further on supersedes this one."""
    clock_ms: int | None
    stamp: str
    """Of the definitions that it counted under."""
    serial: int
    """One more than the last report's, unless that was lost or came from another owner of the shard."""
    whole: bool
    """It holds every experiment's totals, and not only those that changed."""
    names: list[str]
    """Those that no report has given since the last whole one."""
    totals: dict[str, Tally]
    changes: dict[str, int]
    """For each of `totals`, roughly how many facts moved it."""
    details: dict[str, Tally]
    archived: set[str]
    """Experiments whose units it has let go of for good. Only in a whole report."""


def partition_of(experiment: str, partitions: int) -> int:
    return name_id(experiment) % partitions
