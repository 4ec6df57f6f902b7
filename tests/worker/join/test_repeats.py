"""What a real worker must remember across a restart, so that old events sent again change no count."""

import time

from betastream.worker.changelog.saves import CHECKPOINT
from tests.support import create_topic, read_topic, send, wait_for
from tests.worker.steps import arm_of, assigned, metric, outcome


def test_a_rows_latest_version_stands(brokers, name, start_worker):
    def change(op, lsn, unit, success):
        return {"op": op, "after": outcome(unit, success), "source": {"ts_ms": 1, "lsn": lsn}}

    def results():
        arm = arm_of(worker)
        return arm.get("successes"), arm.get("failures"), arm.get("missing")

    table = f"{name}.table"
    config = f'[[sources]]\ntopic = "{table}"\npreset = "debezium"\nkind = "outcome"\nhas = "after.success"\n'
    rows = {
        b"cured": [change("c", 1, 0, False), change("u", 2, 0, True)],
        b"cleared": [change("c", 3, 1, False), change("u", 4, 1, None)],
        b"moved": [change("c", 5, 2, True), *(change("u", 6 + unit, unit, True) for unit in range(3, 10))],
    }
    create_topic(brokers, table, 2)
    for key, changes in rows.items():
        send(brokers, table, changes, key=key)
    worker = start_worker(config, "--shards", "3")
    send(brokers, f"{name}.assignments", map(assigned, range(10)))
    wait_for(lambda: results() == (2, 0, 8))
    assert worker.stop() == 0

    worker = start_worker(config)
    for key, changes in rows.items():
        send(brokers, table, changes[:1], key=key, partition=0)
    send(brokers, table, [change("c", 20, unit, False) for unit in range(3, 9)], partition=0)
    wait_for(lambda: metric(worker, "facts_total", fate="repeated") >= 3 and results() == (2, 6, 2))


def test_units_that_were_assigned_twice_and_forgotten_count_once(brokers, name, start_worker):
    def swept():
        records = read_topic(brokers, f"{name}.units")
        return {each.partition for each in records if each.key.startswith(b"%d/" % CHECKPOINT)}

    config = '[defaults]\ngrace = "0s"\nwindow = "1h"\nforget_after = "1h"\n'
    now_ms = int(time.time() * 1000)
    twice = [assigned(n, timestamp=now_ms - ago_ms) for n in range(100) for ago_ms in (10**7, 10**4)]
    create_topic(brokers, f"{name}.assignments", 1)
    send(brokers, f"{name}.assignments", twice)
    worker = start_worker(config, "--shards", "2")
    wait_for(lambda: arm_of(worker).get("units") == 100 and len(swept()) == 2)
    assert worker.stop() == 0

    worker = start_worker(config)
    send(brokers, f"{name}.assignments", [*twice, assigned(0, timestamp=now_ms)])
    wait_for(
        lambda: arm_of(worker).get("pending") == 1 and metric(worker, "facts_total", fate="forgotten") >= 200
    )
    assert arm_of(worker)["units"] == 101
