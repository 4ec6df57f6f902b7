"""Loads or compiles every kernel before the worker joins a group, where a pause would cost its partitions."""

import numpy as np
import orjson

from betastream.decode.binary.avro_schema import plan_avro
from betastream.decode.decoder import Decoder
from betastream.decode.names import Names
from betastream.decode.packed import Values
from betastream.definitions.model import Definitions, Experiment, Metric
from betastream.engine import Engine
from betastream.join.lookup import linked_ids, look_up
from betastream.join.rows import RowTable
from betastream.join.shard import Room, Shard
from betastream.kafka.fetch.values import record_places, sound_records, values_as_lines
from betastream.model.facts import ERASED, FACT, WITHDRAWN, Block, hash_units
from betastream.model.links import link_facts


def warm_up() -> None:
    definitions = Definitions({"e": Experiment(control="0")})
    decoder = Decoder(definitions, Names(definitions), "assignments", "outcomes")
    engine, shard = Engine(definitions), Shard(definitions, room=Room(most_bytes=0))
    # Enough, in two blocks, to make the index and the cells grow, with weights that call for comparing.
    for units in (range(10), range(1_000)):
        events = [
            {"experiment": "e", "unit": n, "arm": n % 2, "group": n, "success": n % 3 == 0}
            | {"probability": 0.4 + n % 3 / 10}
            for n in units
        ]
        lines = [orjson.dumps(event | {"timestamp": "2026-01-01"}) for event in events]
        for topic in ("assignments", "outcomes"):
            for block in decoder.decode_lines(topic, lines, 1 << 41).blocks:
                engine.add(block)
                shard.add(block)
    ids = hash_units(["0", "1"])
    erasure = np.zeros(1, FACT)
    erasure["kind"] = WITHDRAWN | ERASED
    for facts in (link_facts(ids[:1], ids[1:], 0), erasure):
        shard.add(Block(facts, [""]), [])
    linked_ids(shard, look_up(shard, ids[0]))
    engine.advance(1 << 41)
    engine.snapshots()
    _ = engine.unmatched
    shard.define(Definitions({"e": Experiment(other_metrics=Metric(window_ms=1))}))
    RowTable.empty().with_room(1_000)
    values_as_lines(b"", 0)
    sound_records(b"", 0, 0)
    record_places(b"", 0)
    decoder.decode_text("outcomes", b'{"unit":"null","success":"?","timestamp":1}\n', 1 << 41)
    plan_avro(['{"type":"map","values":"string"}'], [("a",)]).read(Values.of([b"\2\2a\2b\0"]), 0)
