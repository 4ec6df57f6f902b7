"""Keeps the partitions of a backlog abreast in time. It is told the time.

Fetches are of equal size, so a topic of fewer bytes runs ahead. Outcomes would then reach the join hours
before their assignments, and every unit would go to disk and come back in between.
"""

from typing import NamedTuple

from aiokafka import TopicPartition


class _Fetched(NamedTuple):
    first_ms: int
    last_ms: int
    at_s: float


class Abreast:
    def __init__(self, longest_wait_s: float) -> None:
        """No partition waits longer, nor is waited for longer, whatever its records' times are."""
        self._longest_wait_s, self._latest = longest_wait_s, dict[TopicPartition, _Fetched]()

    def note(self, partition: TopicPartition, times_ms: list[int], has_more: bool, now_s: float) -> None:
        """`times_ms` are those of the batches that were fetched."""
        self._latest.pop(partition, None)
        if times_ms and has_more:
            self._latest[partition] = _Fetched(min(times_ms), max(times_ms), now_s)

    def ahead(self, now_s: float) -> set[TopicPartition]:
        """Those that are a whole fetch ahead of another."""
        recent = {key: each for key, each in self._latest.items() if now_s - each.at_s < self._longest_wait_s}
        slowest_ms = min((each.last_ms for each in recent.values()), default=0)
        return {partition for partition, each in recent.items() if each.first_ms > slowest_ms}
