"""When a worker does each thing, and how much of the CPU a chore may take. Every decision is told the time.

Decisions that need a memory are in each stage's `schedule.py`.
"""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import msgspec


def now_ms() -> int:
    return time.time_ns() // 1_000_000


class Workload(NamedTuple):
    """How a worker stands at one moment."""

    is_behind: bool
    """Counting matters more than chores."""
    is_alone: bool
    """It owns every shard."""


class Share(NamedTuple):
    of_cpu: float
    burst_s: float
    """The most that can be saved up."""
    longest_wait_s: float = 10
    """One freak turn must not put a chore off for minutes."""


class Pacing(msgspec.Struct, frozen=True, kw_only=True):
    chores_s: float = 1
    """Between rounds of small jobs, in any stage."""
    edits_s: float = 0.25
    """Between looks at the definitions file. An edit takes two, and `serve` must be quick."""
    behind_events: int = 50_000
    """With more than these unread, a worker is behind, and chores get the smaller of their two shares."""

    # Ingest
    gather_s: float = 0.07
    """A worker that is keeping up lets records gather, so that every stage works on batches."""
    gather_conversions_s: float = 0.2
    """Conversions count only when a window closes, so they are in no hurry."""
    gather_longer_s: float = 0.1
    """At most, while the last batch is still going through. Two at once would each take twice as long."""
    beat_s: float = 0.14
    """In place of those two, where there are several workers."""
    abreast_s: float = 3
    """In a backlog, the longest that a partition waits for those whose records are older."""
    replies_s: float = 0.003
    """For every broker to answer, so that one turn takes in all their replies."""
    metadata_lag_s: float = 3
    """One broker may be behind the rest, so a topic that seems to have changed gets a second look."""
    rejections_s: float = 5
    """Between stored counts of dead letters. A crash may lose so much of them, and only a check cares."""

    # The join's reading
    join_phase_s: float = 0.05
    """When in a beat it starts."""
    join_leeway_s: float = 0.04
    """For how long after that it may still do so."""
    join_stragglers_s: float = 0.004
    """One turn of ingest reaches the shards a little apart. Waiting for the rest saves snapshots."""
    join_gather_s: float = 0.03
    """The most that those waits may add up to."""
    join_hurried_s: float = 0.02
    join_idle_s: float = 0.5
    join_check_s: float = 3
    """Between checks that every shard is getting somewhere."""
    passed_s: float = 0.2
    """Where there are links, the least time between a worker's words to the shards of how far it has got."""
    restore_again_s: float = 2
    restore_share: float = 0.1
    """Of the time, for restores that keep running out of memory."""

    # Saves. `facts` is a write-ahead log, so they only bound how much of it a restart reads again.
    save_s: float = 5
    save_facts: int = 10_000
    save_facts_behind: int = 40_000
    save_clock_s: float = 60
    """When nothing but the clock has moved."""

    # Units on disk
    disk_slice_s: float = 0.02
    """For merges, recounts and closing windows, in each turn of the join."""
    disk_share_behind: float = 0.25
    """In place of that, this much of the time that the turn spent on a backlog."""
    disk_again_s: float = 1
    """After a write has failed."""
    images: Share = Share(0.01, burst_s=0.05, longest_wait_s=60)
    image_s: float = 300
    """An image is cheapest just after a shard has gone to disk. It waits no longer than this for that."""
    abandoned_s: float = 72_000
    """A folder that no worker has locked or changed for this long is deleted, and any erased id with it."""

    # Sweeps
    surveys: Share = Share(0.01, burst_s=0.015)
    surveys_behind: Share = Share(0.003, burst_s=0.001)
    sweep_fraction: float = 0.25
    """Rewriting a shard is worth it once this much of it can go."""
    sweep_facts_a_second: float = 2_000
    """For less, it is rewritten no faster than this."""
    sweep_wait_s: float = 0.1
    """The join waits this long for a sweep. One that takes longer goes on beside it."""
    purge_facts_a_second: float = 200
    """After an erasure a shard is rewritten whole, so a large one waits for more of them."""
    purge_within_s: float = 43_200

    # The census, for the checks on unmatched outcomes and returning units
    census_s: float = 3
    censuses: Share = Share(0.01, burst_s=0.03)

    # Reports
    heartbeat_s: float = 2
    """Between reports that have no news."""
    quiet_s: float = 0.5
    """With no facts for this long, saves and chores hold nobody up."""
    settling_s: float = 1
    """The end of a backlog takes a moment to reach the shards, and a long report should wait for it."""
    reports: Share = Share(0.1, burst_s=0.05)
    reports_behind: Share = Share(0.02, burst_s=0.02, longest_wait_s=60)
    """A report on thousands of experiments takes seconds, and in a backlog few of them get a snapshot."""
    reports_of_busiest: Share = Share(0.015, burst_s=0.01)
    busiest: int = 20
    """Reporting on thousands of experiments takes so long that it is seldom done. These many do not wait."""

    # The posterior
    snapshots: Share = Share(0.9, burst_s=0.09)
    snapshots_behind: Share = Share(0.03, burst_s=0.03)
    slice_s: float = 0.005
    """For making snapshots, before the other stages get a turn."""
    crowded_slice_s: float = 0.025
    """In its place for a `crowd`, where sending each slice would cost half as much as making it."""
    retry_s: float = 0.03
    """For snapshots that could not be made just now."""
    posterior_stragglers_s: float = 0.05
    """Workers report a little apart. Waiting for the rest saves a round of snapshots."""
    knock_s: float = 0.2
    """Faust's restore of the table can wait 1.5 s behind a fetch of tallies. Any record ends that."""
    ask_again_s: float = 3
    ask_again_behind_s: float = 9
    """In a backlog a large answer takes seconds to come, and each request costs another."""
    silence_s: float = 3
    deaf_s: float = 9
    """A partition that has not heard even its own knocks for this long is not making progress."""
    patience_s: float = 15
    """For shards that have gone missing or disagree, before /readyz says so."""

    # Which snapshots go when. These times are of the wall clock.
    refresh_ms: int = 2_000
    """An unchanged snapshot goes out again, with a later `as_of`. That also replaces any older one that a
    paused worker has left last on the topic."""
    refreshes_a_second: int = 100
    store_ms: int = 2_000
    """The least time between an experiment's rows in the table."""
    rest_conversions_ms: int = 400
    """The least time between snapshots that count only conversions."""
    assessment_ms: tuple[int, int] = 800, 1_400
    """Comparisons and checks cost three times the rest of a snapshot, so they stand for this long.
    The spread keeps experiments from all being due together."""
    step_cells: int = 100_000
    """A snapshot pauses for its neighbours after reading these."""
    step_pause_ms: int = 50
    """Long enough for an event to pass through every stage."""
    head_start: int = 100
    """In changes. Established experiments go ahead of a flood of new undeclared ones."""
    most_passed_over: int = 100
    crowd: int = 500
    """With more waiting than can be assessed in about a second, quiet experiments' counts go first."""
    busy_changes: int = 2_000
    """An experiment with these many is not quiet."""
    put_off_every: int = 20
    """One turn in so many goes to an assessment that was put off."""

    # Health, by how long a stage has made no progress
    suspect_s: float = 7
    """Kafka is looked at. Every stage gets somewhere more often than this, if it answers."""
    unready_s: float = 15
    after_outage_s: float = 30
    """Stages that an outage has left stuck are replaced, before /livez would fail."""
    stalled_s: float = 45
    """/livez fails."""
    give_up_s: float = 90
    """The worker ends."""
    control_check_s: float = 5
    stop_s: float = 15
    """For saving everything, when told to stop."""

    def is_behind(self, backlog: int) -> bool:
        return backlog > self.behind_events

    def ingest_pause_s(self, wall_s: float, is_alone: bool, only_conversions: bool) -> float:
        """How long records gather once ingest has caught up.

        Several workers run each stage at the same instants of the wall clock, one stage after another.
        Otherwise each added worker's ingest would set off another round of reports and snapshots in all the
        others. Clocks that disagree cost only latency.
        """
        if is_alone:
            return self.gather_conversions_s if only_conversions else self.gather_s
        return self.beat_s - wall_s % self.beat_s

    def join_pause_s(self, wall_s: float) -> float:
        """How long the join of one of several workers waits for the facts of the others."""
        late_s = (wall_s - self.join_phase_s) % self.beat_s
        return 0 if late_s < self.join_leeway_s else self.beat_s - late_s

    def join_wait_s(self, now_s: float, first_at_s: float | None, is_hurried: bool) -> float | None:
        """How long the join waits for its next fetch. None ends a round whose first came at `first_at_s`."""
        if first_at_s is None:
            return self.join_hurried_s if is_hurried else self.join_idle_s
        return self.join_stragglers_s if now_s - first_at_s < self.join_gather_s else None

    def restore_again_at_s(self, now_s: float, began_s: float) -> float:
        return now_s + self.restore_again_s + (now_s - began_s) / self.restore_share

    def is_save_due(self, now_s: float, saved_at_s: float, unsaved_facts: int, is_behind: bool) -> bool:
        wait_s = self.save_s if unsaved_facts else self.save_clock_s
        return (
            unsaved_facts >= (self.save_facts_behind if is_behind else self.save_facts)
            or now_s - saved_at_s > wait_s
        )

    def sweep_pause_s(self, worked_s: float) -> float:
        """A sweep works for a slice, and then rests for as long."""
        return worked_s if worked_s > self.disk_slice_s else 0

    def is_purge_due(self, waited_s: float, held_facts: int) -> bool:
        return waited_s > min(held_facts / self.purge_facts_a_second, self.purge_within_s)

    def is_sweep_due(self, now_s: float, swept_at_s: float, freed_facts: int, held_facts: int) -> bool:
        is_overdue = now_s - swept_at_s > held_facts / self.sweep_facts_a_second
        return freed_facts > (0 if is_overdue else self.sweep_fraction * held_facts)


class Every:
    """A chore that is due at once, and then once an interval has passed."""

    def __init__(self, interval_s: float) -> None:
        self._interval_s, self._done_at_s = interval_s, -math.inf

    def take_turn(self, now_s: float) -> bool:
        """Whether it is due. If so, the next interval begins."""
        if is_due := now_s - self._done_at_s > self._interval_s:
            self._done_at_s = now_s
        return is_due


class Allowance:
    """Lets a chore use a share of the CPU: as often as it likes while it is cheap, rarely once it is dear."""

    def __init__(self, share: Share) -> None:
        self._share, self._saved_s, self._since_s = share, share.burst_s, -math.inf

    def available(self, now_s: float) -> bool:
        earned_s = self._share.of_cpu * (now_s - self._since_s)
        self._saved_s, self._since_s = min(self._saved_s + earned_s, self._share.burst_s), now_s
        return self._saved_s > 0

    def spend(self, cpu_s: float) -> None:
        self._saved_s = max(self._saved_s - cpu_s, -self._share.of_cpu * self._share.longest_wait_s)

    @contextmanager
    def spending(self) -> Iterator[None]:
        began_s = time.thread_time()
        try:
            yield
        finally:
            self.spend(time.thread_time() - began_s)
