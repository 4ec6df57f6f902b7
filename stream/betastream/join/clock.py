"""A shard's clock: the time up to which it is known to have all that follows from the inputs."""

import msgspec

from betastream.join.store.layout import NO_CLOCK
from betastream.model.wire import Passed, Tick


class Clock(msgspec.Struct):
    read_to_ms: dict[str, dict[int, int]] = {}
    partitions: dict[str, int] = {}
    counted_ms: int = NO_CLOCK
    passed_to_ms: list[int] = []
    """By shard. It is empty until there are links, and from then on the clock waits for every shard."""

    def take(self, tick: Tick, appended_ms: int) -> None:
        """`appended_ms` is the broker's time, so that one worker's fast clock cannot close every window."""
        for topic, times in tick.read_to_ms.items():
            known = self.read_to_ms.setdefault(topic, {})
            for partition, time_ms in times.items():
                known[partition] = max(known.get(partition, NO_CLOCK), min(time_ms, appended_ms))
        if (counted_ms := min(tick.counted_ms, appended_ms)) >= self.counted_ms:
            self.partitions, self.counted_ms = tick.partitions, counted_ms

    def note_links(self) -> None:
        """Both ends of a link hear of it before their inputs pass its time, so both wait in time."""
        self.passed_to_ms = self.passed_to_ms or [NO_CLOCK]

    def take_passed(self, passed: Passed) -> None:
        self.passed_to_ms += [NO_CLOCK] * (passed.shards - len(self.passed_to_ms))
        for shard, time_ms in passed.to_ms.items():
            self.passed_to_ms[shard] = max(self.passed_to_ms[shard], time_ms)

    @property
    def inputs_ms(self) -> int:
        """Every input partition has been read up to this time."""
        times = (
            self.read_to_ms.get(topic, {}).get(partition, NO_CLOCK)
            for topic, count in self.partitions.items()
            for partition in range(count)
        )
        return min(times, default=NO_CLOCK)

    def as_of_ms(self, grace_ms: int) -> int:
        return max(min([self.inputs_ms, *self.passed_to_ms]) - grace_ms, NO_CLOCK)
