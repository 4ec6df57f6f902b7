from collections import OrderedDict

import numpy as np
import pytest
from xxhash import xxh3_128_digest

from betastream.decode.fields.columns import build_block
from betastream.decode.names import Names
from betastream.definitions.model import Definitions
from betastream.join.shard import Shard
from betastream.model.facts import hash_units
from betastream.model.routing import shard_of
from betastream.web.lookup.directory import own_address, shard_of_unit
from betastream.web.lookup.messages import Find, Held
from betastream.web.options import HttpOptions
from betastream.worker.join.holder import find

NOW_MS = 1_800_000_000_000
MINUTE_MS = 60_000


def test_a_claim_stands_until_the_shard_has_the_unit_or_should_have():
    shard, claims = Shard(Definitions(), NOW_MS), OrderedDict()

    def claim(unit, arm):
        question = Find(xxh3_128_digest(unit.encode()), ["e"], Held(arm, "drawn"))
        held = find(shard, claims, 3, question, shard.clock_ms).arms.get("e")
        return held and (held.arm, held.source)

    assert [claim("u", "a"), claim("u", "b"), claim("lost", "a")] == [None, ("a", "drawn"), None]
    columns = {"experiment": ["e"], "unit": ["u"], "arm": ["c"]}
    shard.add(build_block("assignment", columns, lambda _: NOW_MS, NOW_MS, Names(Definitions()))[0])
    assert claim("u", "b") == ("c", "kept")

    shard.advance(NOW_MS + 10 * MINUTE_MS)
    shard.spill()
    assert [claim("u", "b"), claim("lost", "b"), claim("lost", "a")] == [("c", "kept"), None, ("b", "drawn")]
    for unit in range(50):
        claim(str(unit), "a")
    assert len(claims) <= 4 and claim("49", "b") == ("a", "drawn")


@pytest.mark.parametrize("shards", [1, 7, 8, 1024])
def test_a_question_goes_to_the_shard_that_the_facts_go_to(shards):
    hashes = hash_units([str(unit) for unit in range(500)])
    asked = [shard_of_unit(row.tobytes(), shards) for row in hashes]
    assert np.array_equal(asked, shard_of(hashes[:, 0], shards))


def test_a_worker_names_an_address_that_others_can_reach():
    brokers = "127.0.0.1:9092"
    assert own_address(HttpOptions("0.0.0.0"), brokers) == "127.0.0.1:8040"
    assert own_address(HttpOptions("::1"), brokers) == "[::1]:8040"
    assert own_address(HttpOptions("worker-1"), brokers) == "worker-1:8040"
    assert own_address(HttpOptions("0.0.0.0", advertised="outside:80"), brokers) == "outside:80"
