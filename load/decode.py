"""Measures the decoder alone: CPU time from records to blocks, for each shape of input.

python -m load.decode [--events N]
"""

import argparse
import gc
import math
import random
import time
import uuid
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime

import orjson

from betastream.decode.binary.avro_schema import plan_avro
from betastream.decode.binary.protobuf_schema import plan_protobuf
from betastream.decode.decoder import Decoder
from betastream.decode.names import Names
from betastream.decode.packed import Packed
from betastream.definitions.reader import parse_definitions
from load.harness import registry

NOW_MS = 1_800_000_000_000
BATCH = 1_024
PASSES = 20

MAPPED = """
[[sources]]
topic = "assignments"
kind = "assignment"
where = { type = "view" }
experiment = "test.id"
arm = "test.arm"
unit = "user"
timestamp = "at"
probability = "p"

[[sources]]
topic = "outcomes"
kind = "outcome"
where = { type = "result" }
experiment = "test.id"
unit = "user"
timestamp = "at"
success = "ok"
"""
SEGMENT = """
[[sources]]
topic = "assignments"
preset = "segment"
unit = "userId"
conversions = ["Order Completed"]
"""
# Never asked: `measure` gives the decoder its schemas.
REGISTERED = registry.sources("http://127.0.0.1", "assignments", "outcomes")


@dataclass(slots=True)
class Record:
    value: bytes
    timestamp: int = NOW_MS
    headers: tuple = ()


def standard(rng, experiments=20):
    """One unit's assignment and outcome."""
    moment = datetime.fromtimestamp(NOW_MS / 1000 - rng.random() * 7200, UTC)
    shared = {
        "experiment": f"exp-{rng.randrange(experiments)}",
        "unit": str(uuid.UUID(int=rng.getrandbits(128))),
        "timestamp": moment.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
    }
    arm = rng.choice(["control", "blue", "green"])
    return shared | {"arm": arm, "probability": 0.3333}, shared | {"success": rng.random() < 0.1}


def wide(rng):
    return standard(rng, 10_000)


def web(rng):
    assignment, outcome = standard(rng)
    del outcome["experiment"]
    return assignment, outcome | {"success": True, "metric": rng.choice(["click", "cart", "purchase"])}


def untidy(rng):
    events = []
    for event in standard(rng):
        if rng.random() < 0.5:
            event["unit"] = rng.getrandbits(40)
        if rng.random() < 0.5:
            event["timestamp"] = rng.choice([NOW_MS, NOW_MS / 1000 - 0.5, str(NOW_MS)])
        if rng.random() < 0.01:
            event = rng.choice([b"{broken", b"[]", event | {"unit": None}, event | {"experiment": 1.5}])
        events.append(event)
    return events


def mapped(rng):
    assignment, outcome = standard(rng)
    shared = {"user": outcome["unit"], "at": outcome["timestamp"]}
    test = {"id": outcome["experiment"]}
    return (
        {"type": "view", "test": test | {"arm": assignment["arm"]}, "p": 0.3333} | shared,
        {"type": "result", "test": test, "ok": outcome["success"]} | shared,
    )


def fat(rng):
    assignment, _ = standard(rng)
    event = {
        "type": "track",
        "event": rng.choices(["Experiment Viewed", "Order Completed", "Page Scrolled"], [1, 1, 8])[0],
        "userId": assignment["unit"],
        "timestamp": assignment["timestamp"],
        "properties": {"experiment_id": assignment["experiment"], "variation_id": assignment["arm"]},
        "context": {f"part{n}": {f"key{k}": f"{rng.getrandbits(80):x}" for k in range(7)} for n in range(6)},
    }
    return [event]


def linked(rng):
    """A third of the records on the first topic are links, as where every second unit has one."""
    assignment, outcome = standard(rng)
    link = {"unit": outcome["unit"], "same_as": str(uuid.UUID(int=rng.getrandbits(128)))}
    return link if rng.random() < 1 / 3 else assignment, outcome


def avro(rng):
    return list(map(registry.as_avro, standard(rng)))


def protobuf(rng):
    return list(map(registry.as_protobuf, standard(rng)))


SHAPES = {
    "standard": (standard, "", BATCH),
    "mapped": (mapped, MAPPED, BATCH),
    "untidy": (untidy, "", BATCH),
    "wide": (wide, "", BATCH),
    "web": (web, "", BATCH),
    "fat": (fat, SEGMENT, BATCH),
    "linked": (linked, "", BATCH),
    "avro": (avro, REGISTERED, BATCH),
    "protobuf": (protobuf, REGISTERED, BATCH),
    "ten a call": (standard, "", 10),
}


class Batch(list, Packed):
    def __init__(self, records):
        super().__init__(records)
        self._lines = bytearray().join(record.value + b"\n" for record in records)

    def lines(self):
        return self._lines


def batches_of(make, events, size):
    """Each has its topic, its records, and their values as one text, as the worker reads them."""
    rng = random.Random(0)
    made = [make(rng) for _ in range(events // 2)]
    batches = []
    for topic, of_topic in zip(("assignments", "outcomes"), zip(*made, strict=True), strict=False):
        records = [Record(event if isinstance(event, bytes) else orjson.dumps(event)) for event in of_topic]
        for start in range(0, len(records), size):
            batch = records[start : start + size]
            batches.append((topic, Batch(batch)))
    return batches


def nanoseconds_each(work, batches):
    """Takes each batch's best time over the passes, which a busy machine disturbs least."""
    best = [math.inf] * len(batches)
    for _ in range(PASSES):
        for place, batch in enumerate(batches):
            started = time.process_time_ns()
            work(*batch)
            best[place] = min(best[place], time.process_time_ns() - started)
    return sum(best) / sum(len(records) for _, records in batches)


def parse_only(_topic, records):
    for record in records:
        try:  # noqa: SIM105  # suppress() would cost more than the parse
            orjson.loads(record.value)
        except orjson.JSONDecodeError:
            pass


def measure(make, config, size, events):
    batches = batches_of(make, events, size)
    definitions = parse_definitions(config)
    decoder = Decoder(definitions, Names(definitions), "assignments", "outcomes")
    for schemas in decoder.schemas.values():
        schemas.known[registry.AVRO_ID] = plan_avro([orjson.dumps(registry.AVRO)], schemas.paths)
        schemas.known[registry.PROTOBUF_ID] = plan_protobuf(
            registry.descriptors(), schemas.paths, schemas.never_zero
        )

    def decode(topic, records):
        return decoder.decode(topic, records, NOW_MS)

    fates = Counter()
    for batch in batches:
        for (_, fate), count in decode(*batch).tally.items():
            fates[fate] += count
    gc.freeze()
    ours = nanoseconds_each(decode, batches)
    bare = math.nan if decoder.schemas else nanoseconds_each(parse_only, batches)
    return ours, bare, fates["accepted"] / fates.total()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=20_480)
    events = parser.parse_args().events
    print(f"{'shape':12}{'ns a record':>13}{'speed':>8}{'orjson.loads':>14}{'accepted':>10}")
    baseline = None
    for name, shape in SHAPES.items():
        ours, bare, accepted = measure(*shape, events)
        baseline = baseline or ours
        print(f"{name:12}{ours:13.0f}{baseline / ours:8.0%}{bare:14.0f}{accepted:10.1%}")


if __name__ == "__main__":
    main()
