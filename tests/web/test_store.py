import orjson

from betastream.web.store import LatestSnapshots
from betastream.web.timeline import Timeline, read_point


def record(experiment, version=1, **fields):
    snapshot = {"schema": 1, "experiment": experiment, "version": version, "arms": [], **fields}
    return experiment.encode(), orjson.dumps(snapshot)


def test_the_highest_version_stays_until_a_tombstone():
    store = LatestSnapshots()
    for version in (1, 3, 2):
        store.take(*record("e", version))
    assert store.snapshots["e"].decoded()["version"] == 3

    store.take(b"e", None)
    assert store.snapshots == {}


def test_unreadable_records_are_skipped_with_one_line_of_log(caplog):
    store = LatestSnapshots()
    for value in (b"\xff", b"[]", b"{}", record("newer", schema=2)[1], record("good")[1]):
        store.take(None, value)
    assert list(store.snapshots) == ["good"]
    assert len(caplog.records) == 1


def test_a_full_store_drops_the_experiment_published_longest_ago():
    store = LatestSnapshots(capacity=2)
    for experiment in ("a", "b", "a", "c"):
        store.take(*record(experiment))
    assert sorted(store.snapshots) == ["a", "c"]


def test_a_rebuild_wins_although_the_state_before_it_was_founded_by_a_fast_clock():
    store = LatestSnapshots()
    for founded, version in ((900, 905), (100, 102), (100, 101)):
        store.take(*record("e", version, founded=founded))
    assert store.snapshots["e"].version == 102


def test_the_history_of_a_rebuild_replaces_what_a_fast_clock_dated_after_it():
    timeline = Timeline()
    written = [("09:00", 900, 901), ("10:30", 900, 902), ("10:05", 100, 102), ("10:06", 100, 101)]
    for offset, (time, founded, version) in enumerate(written):
        _, value = record("e", version, founded=founded, time=f"2027-01-05T{time}:00Z")
        timeline.add(*read_point(0, offset, value))
    points = timeline.series["e"].points
    assert [(f"{point.time:%H:%M}", point.version) for point in points] == [("09:00", 901), ("10:05", 102)]
