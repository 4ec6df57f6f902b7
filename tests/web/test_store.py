import orjson

from betastream.web.store import Store


def record(experiment, version=1, **fields):
    snapshot = {"schema": 1, "experiment": experiment, "version": version, "arms": [], **fields}
    return experiment.encode(), orjson.dumps(snapshot)


def test_the_highest_version_stays_until_a_tombstone():
    store = Store()
    for version in (1, 3, 2):
        store.take(*record("e", version))
    assert store.snapshots["e"].decoded()["version"] == 3

    store.take(b"e", None)
    assert store.snapshots == {}


def test_unreadable_records_are_skipped_with_one_line_of_log(caplog):
    store = Store()
    for value in (b"\xff", b"[]", b"{}", record("newer", schema=2)[1], record("good")[1]):
        store.take(None, value)
    assert list(store.snapshots) == ["good"]
    assert len(caplog.records) == 1


def test_a_full_store_drops_the_experiment_published_longest_ago():
    store = Store(capacity=2)
    for experiment in ("a", "b", "a", "c"):
        store.take(*record(experiment))
    assert sorted(store.snapshots) == ["a", "c"]
