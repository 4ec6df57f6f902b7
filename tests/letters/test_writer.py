"""Dead letters reach their topic whole and in order, however they fall into batches."""

import asyncio
import random
import time

from betastream.kafka.connect.cluster import Cluster
from betastream.letters.format import Letter
from betastream.letters.topic import letter_writer
from tests.support import create_topic, read_topic


def test_letters_keep_their_order_in_a_topic_of_small_batches_and_several_partitions(brokers, name):
    create_topic(brokers, name, 3, {"max.message.bytes": "21000"})
    rng, now_ms = random.Random(1), time.time_ns() // 1_000_000
    letters = [
        Letter(
            rng.choice([None, b"%d" % number]),
            rng.choice([None, b"", rng.randbytes(19_000 if number % 500 == 0 else 50)]),
            [("n", b"%d" % number)],
            now_ms - rng.randrange(60_000),
        )
        for number in range(4_500)
    ]

    async def write():
        async with letter_writer(Cluster(brokers), name, 20_000) as writer:
            for start in range(0, len(letters), 700):
                await writer.send(letters[start : start + 700])
            await writer.flush()
        return writer.written

    assert asyncio.run(write()) == len(letters)
    found = [(each.key, each.value, list(each.headers), each.timestamp) for each in read_topic(brokers, name)]
    assert found == letters
