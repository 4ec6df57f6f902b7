from betastream.join.clock import Clock
from betastream.join.store.layout import NO_CLOCK
from betastream.model.wire import Tick


def tick(partition, time_ms, partitions=2):
    return Tick({"in": {partition: time_ms}}, {"in": partitions}, time_ms)


def test_the_clock_waits_for_every_partition_and_follows_the_slowest():
    clock = Clock()
    clock.take(tick(0, 9_000), appended_ms=9_000)
    assert clock.as_of_ms(0) == NO_CLOCK
    clock.take(tick(1, 7_000), appended_ms=9_000)
    assert clock.as_of_ms(grace_ms=5_000) == 2_000


def test_a_worker_whose_clock_runs_fast_cannot_pass_the_brokers():
    clock = Clock()
    clock.take(tick(0, 10**12, partitions=1), appended_ms=9_000)
    assert clock.as_of_ms(0) == 9_000


def test_a_paused_workers_old_tick_hides_no_added_partition():
    clock = Clock()
    clock.take(tick(0, 9_000, partitions=2), appended_ms=9_000)
    clock.take(tick(0, 1_000, partitions=1), appended_ms=9_500)
    assert clock.as_of_ms(0) == NO_CLOCK
