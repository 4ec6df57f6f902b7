from datetime import UTC, datetime
from itertools import pairwise

import orjson
import pytest

from betastream.model import history
from betastream.model.history import Thinner
from betastream.web import timeline
from betastream.web.timeline import Timeline, read_point
from tests.web.samples import HOUR_MS, snapshots


@pytest.fixture(scope="module")
def snapshot():
    return snapshots({"a": 0.3, "b": 0.5}, steps=1)[0]


def test_the_last_change_before_a_pause_reaches_the_history_with_its_own_time(snapshot):
    thinner = Thinner()
    assert thinner.point(snapshot | {"version": 1}, 0)
    assert thinner.point(snapshot | {"version": 2}, 100) is None
    assert thinner.point(snapshot | {"version": 3}, 200) is None
    assert thinner.overdue(900) == []

    ((experiment, record),) = thinner.overdue(1_000)

    point = orjson.loads(record)
    assert (experiment, point["version"], point["time"]) == ("checkout", 3, "1970-01-01T00:00:00.200Z")
    assert thinner.overdue(HOUR_MS) == []


def test_a_held_point_can_be_released_ahead_of_its_turn_and_only_once(snapshot):
    thinner = Thinner()
    thinner.point(snapshot | {"version": 1}, 0)
    thinner.point(snapshot | {"version": 2}, 100)
    assert [orjson.loads(record)["version"] for _, record in thinner.release()] == [2]
    assert thinner.release() == thinner.overdue(HOUR_MS) == []


def test_a_busy_experiment_slows_to_one_point_in_five_minutes(snapshot):
    thinner = Thinner()
    kept = [at for at in range(0, 8 * HOUR_MS, 1_000) if thinner.point(snapshot, at)]
    assert kept[:3] == [0, 1_000, 2_000]
    assert kept[-1] - kept[-2] == history.LONGEST_GAP_MS


def test_many_busy_experiments_share_one_rate_of_points(snapshot):
    thinner, crowd = Thinner(), [snapshot | {"experiment": f"e{number}"} for number in range(200)]
    kept = [at for at in range(0, 120_000, 1_000) for each in crowd if thinner.point(each, at)]
    assert sum(at >= 60_000 for at in kept) == 60 * history.POINTS_A_SECOND


def add(line, snapshot, experiment, second, version=None):
    record = Thinner().point(
        snapshot | {"experiment": experiment, "version": version or second}, second * 1_000
    )
    line.add(*read_point(0, second, record))


def test_memory_keeps_the_first_point_the_newest_ones_and_an_even_spread_between(snapshot):
    line = Timeline()
    for second in range(10_000):
        add(line, snapshot, "e", second)

    kept = [point.offset for point in line.series["e"].points]
    assert len(kept) <= timeline.MOST_POINTS
    assert kept[0] == 0 and kept[-100:] == list(range(9_900, 10_000))
    assert max(later - earlier for earlier, later in pairwise(kept)) < 100


def test_memory_is_bounded_when_experiments_come_one_after_another(snapshot):
    line = Timeline(total_bytes=100_000)
    for experiment in range(60):
        for second in range(200):
            add(line, snapshot, f"e{experiment}", second)

    assert sum(len(point.body) for series in line.series.values() for point in series.points) < 200_000
    assert all(series.points[-1].offset == 199 for series in line.series.values())


def test_a_paused_workers_old_point_does_not_take_over(snapshot):
    line = Timeline()
    add(line, snapshot, "e", 1, version=9)
    add(line, snapshot, "e", 2, version=4)
    before, _ = line.series["e"].around(datetime.fromtimestamp(3, UTC))
    assert before.version == 9
