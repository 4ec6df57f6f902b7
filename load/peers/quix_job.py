"""The standard job in Quix Streams, at least once, on its RocksDB state. It runs in a venv of its own."""

import sys
import threading
import time
from typing import Any

from quixstreams import Application, State

from load.peers import rule


def count(event: dict[str, Any], state: State) -> None:
    # The state is scoped to the record's key, which is the unit.
    if unit := rule.apply(event, state.get(event["experiment"])):
        state.set(event["experiment"], unit)


def publish(app: Application, topic: str) -> None:
    with app.get_producer() as producer:
        while True:
            time.sleep(0.1)
            for key, row in rule.rows():
                producer.produce(topic, row, key)


def main(brokers: str, name: str, group: str, folder: str) -> None:
    app = Application(
        brokers,
        consumer_group=group,
        auto_offset_reset="earliest",
        state_dir=folder,
        # Its writes go out at each commit. Short intervals keep that cost inside the timed part.
        commit_interval=1,
        consumer_extra_config={"session.timeout.ms": 10_000, "fetch.queue.backoff.ms": 10},
        producer_extra_config={"linger.ms": 50},
    )
    assignments, outcomes = (
        app.dataframe(app.topic(f"{name}.{kind}")) for kind in ("assignments", "outcomes")
    )
    assignments.concat(outcomes).update(count, stateful=True)
    threading.Thread(target=publish, args=(app, f"{group}-counts"), daemon=True).start()
    app.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
