"""Turns a scenario's events into blocks, as ingest would, and a shard into snapshots."""

from types import SimpleNamespace

import orjson

from betastream.decode.decoder import Decoder
from betastream.decode.names import Names
from betastream.definitions.reader import parse_definitions
from betastream.join.cells.reporter import Reporter
from betastream.join.shard import Room
from betastream.posterior.ledger import Ledger
from betastream.worker.changelog.recovery import Recovery

NOW_MS = 1_800_000_000_000


def blocks_of(config, assignments=(), outcomes=(), rng=None, now_ms=NOW_MS):
    """With `rng`, the events are shuffled, some repeated, and cut into batches of any size."""
    definitions = parse_definitions(config)
    decoder = Decoder(definitions, Names(definitions), "assignments", "outcomes")
    batches = []
    for topic, events in (("assignments", list(assignments)), ("outcomes", list(outcomes))):
        if rng and events:
            events += rng.choices(events, k=rng.randint(0, 2 * len(events)))
            rng.shuffle(events)
        while events:
            size = rng.choice([1, 2, 7, 100]) if rng else len(events)
            batches.append((topic, events[:size]))
            events = events[size:]
    if rng:
        rng.shuffle(batches)
    blocks = []
    for topic, events in batches:
        decoded = decoder.decode(topic, [_record(event) for event in events], now_ms)
        assert not decoded.rejections
        blocks += decoded.blocks
    return blocks


def any_room(rng):
    """One that holds every unit, one that sends them all to disk before each block, or one in between."""
    return Room(rng.choice([1 << 28, 1 << 28, 0, 2_000, 10_000]))


def snapshots(shard):
    reporter, ledger = Reporter(shard, 0, 1), Ledger(shard.definitions, 1)
    ledger.take(*reporter.report(1, shard.definitions.stamp()))
    names = sorted({*ledger.counted, *shard.definitions.experiments})
    return [ledger.head(name, 1, False) | ledger.body(name, None) for name in names]


def recovery_from(records, compacted=False):
    """From a changelog that is a list of keys and values."""

    async def log(start):
        latest = {key: offset for offset, (key, _) in enumerate(records)}
        for offset, (key, value) in list(enumerate(records))[start:]:
            if not compacted or latest[key] == offset:
                yield SimpleNamespace(key=key, value=value, offset=offset)

    return Recovery(log, "units")


def _record(event):
    return SimpleNamespace(
        key=None, value=orjson.dumps(event), headers=[], timestamp=event.get("record_time", 0)
    )
