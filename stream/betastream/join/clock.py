"""A shard's clock: the time up to which every input partition is known to have been read."""

import msgspec

from betastream.join.store.layout import NO_CLOCK
from betastream.model.wire import Tick


class Clock(msgspec.Struct):
    read_to_ms: dict[str, dict[int, int]] = {}
    partitions: dict[str, int] = {}
    counted_ms: int = NO_CLOCK

    def take(self, tick: Tick, appended_ms: int) -> None:
        """`appended_ms` is the broker's time, so that one worker's fast clock cannot close every window."""
        for topic, times in tick.read_to_ms.items():
            known = self.read_to_ms.setdefault(topic, {})
            for partition, time_ms in times.items():
                known[partition] = max(known.get(partition, NO_CLOCK), min(time_ms, appended_ms))
        if (counted_ms := min(tick.counted_ms, appended_ms)) >= self.counted_ms:
            self.partitions, self.counted_ms = tick.partitions, counted_ms

    def as_of_ms(self, grace_ms: int) -> int:
        times = (
            self.read_to_ms.get(topic, {}).get(partition, NO_CLOCK)
            for topic, count in self.partitions.items()
            for partition in range(count)
        )
        return max(min(times, default=NO_CLOCK) - grace_ms, NO_CLOCK)
