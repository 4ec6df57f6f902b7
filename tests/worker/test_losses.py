"""The checks that read the census, across workers and restarts."""

import time

from tests.support import create_topic, get_snapshot, send, wait_for
from tests.worker.steps import assigned, metric, outcome

CONFIG = """
[defaults]
grace = "0s"
window = "1h"
[experiments.forgetful]
forget_after = "1h"
"""


def test_losses_are_found_by_two_workers_and_known_to_the_next(brokers, name, start_worker):
    def found(worker):
        checks = {
            each: get_snapshot(worker, each)["checks"] for each in ("sound", "astray", "dead", "forgetful")
        }
        lost = [checks[each]["unmatched"]["evidence"] for each in ("astray", "dead")]
        assert [(each["cause"], each["count"]) for each in lost] == [("named", 100), ("rejected", 100)]
        assert checks["sound"]["unmatched"]["state"] == "ok"
        assert "returning" not in checks["sound"]
        return checks["forgetful"]["returning"]

    ids = {"sound": lambda n: n, "astray": lambda n: f"user-{n}", "dead": lambda _: "undefined"}
    outcomes = [
        outcome(spelt(n) if n % 2 else n, experiment=each) for each, spelt in ids.items() for n in range(200)
    ]
    for topic in ("assignments", "outcomes"):
        create_topic(brokers, f"{name}.{topic}", 2)
    send(brokers, f"{name}.outcomes", outcomes)
    send(
        brokers,
        f"{name}.assignments",
        [assigned(n, experiment=e) for e in (*ids, "forgetful") for n in range(200)],
    )
    workers = [start_worker(CONFIG, "--shards", "2"), start_worker(CONFIG)]
    wait_for(lambda: all(metric(worker, "shards") == 1 for worker in workers))
    wait_for(lambda: found(workers[0])["state"] == "ok")
    now_ms = int(time.time() * 1000)
    send(
        brokers,
        f"{name}.assignments",
        [assigned(n, experiment="forgetful", timestamp=now_ms) for n in range(200)],
    )
    wait_for(lambda: found(workers[1])["state"] == "warning")
    assert [worker.stop() for worker in workers] == [0, 0]

    worker = start_worker(CONFIG)
    old = get_snapshot(worker, "dead").get("version", 0)
    wait_for(lambda: get_snapshot(worker, "dead")["version"] > old and found(worker)["state"] == "warning")
