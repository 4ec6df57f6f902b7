"""The standard job in plain Faust: one table update an event."""

import sys
from typing import Any

import faust
import orjson

from load.harness.workloads import PARTITIONS
from load.peers import rule


def main(brokers: str, name: str, group: str, folder: str) -> None:
    app: Any = faust.App(
        group,
        broker=[f"kafka://{broker}" for broker in brokers.split(",")],
        datadir=folder,
        web_enabled=False,
        topic_partitions=PARTITIONS,
        broker_session_timeout=10,
        producer_linger=0.05,
        producer_max_batch_size=256 << 10,
    )
    events = app.topic(
        f"{name}.assignments", f"{name}.outcomes", value_serializer="raw", key_serializer="raw"
    )
    counts = app.topic(f"{group}-counts", key_serializer="raw", value_serializer="raw")
    units = app.Table("units")

    async def count(stream: Any) -> None:
        async for value in stream:
            event = orjson.loads(value)
            key = f"{event['experiment']} {event['unit']}"
            if unit := rule.apply(event, units.get(key)):
                units[key] = unit

    async def publish() -> None:
        for key, row in rule.rows():
            await counts.send(key=key, value=row)

    app.agent(events)(count)
    app.timer(0.1)(publish)
    app.finalize()
    faust.Worker(app, loglevel="ERROR", quiet=True).execute_from_commandline()


if __name__ == "__main__":
    main(*sys.argv[1:])
