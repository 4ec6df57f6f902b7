"""The bare loop: aiokafka's `getmany` and `orjson.loads`, nothing else.

Prints the time and the number of records read so far, a line for each fetch.
"""

import asyncio
import gc
import sys
import time

import orjson
from aiokafka import AIOKafkaConsumer


async def main(brokers: str, events: int, topics: list[str]) -> None:
    gc.disable()
    read = 0
    async with AIOKafkaConsumer(*topics, bootstrap_servers=brokers, auto_offset_reset="earliest") as consumer:
        while read < events:
            for records in (await consumer.getmany(timeout_ms=100, max_records=1024)).values():
                read += len(records)
                for record in records:
                    try:  # noqa: SIM105 (`suppress` would double the cost of this loop)
                        orjson.loads(record.value)
                    except orjson.JSONDecodeError:
                        pass
            print(time.time(), read)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], int(sys.argv[2]), sys.argv[3:]))
