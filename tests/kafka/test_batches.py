"""Our private path into aiokafka gives what its public one does, and no bytes can stop it."""

import asyncio
import random
import struct
import tracemalloc
import zlib

import google_crc32c
import orjson
import pytest
from aiokafka import TopicPartition, codec
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from aiokafka.record.legacy_records import LegacyRecordBatchBuilder

from betastream.decode.decoder import Decoder
from betastream.decode.names import Names
from betastream.decode.packed import pick
from betastream.decode.records import record_time_ms
from betastream.decode.rejections import Rejection
from betastream.definitions.model import Definitions
from betastream.kafka.connect.cluster import Cluster
from betastream.kafka.fetch.batches import Fetch
from betastream.kafka.fetch.fetches import whole_fetches
from betastream.kafka.fetch.unpacking import Run, is_intact, split
from betastream.kafka.fetch.values import sound_records, values_as_lines
from betastream.kafka.patches import patch_aiokafka
from betastream.letters.format import LETTER_BYTES, dead_letter
from tests.feeding import NOW_MS
from tests.support import create_topic
from tests.worker.steps import assigned

GOOD = b'{"experiment": "e", "unit": "u", "arm": "a"}'

CODECS = {
    "none": (0, bytes),
    "gzip": (1, lambda body: codec.gzip_encode(body, 1)),
    "snappy blocks": (2, codec.snappy_encode),
    "snappy": (2, lambda body: codec.snappy_encode(body, xerial_compatible=False)),
    "lz4": (3, lambda body: codec.lz4_encode(body, 1)),
    "zstd": (4, codec.zstd_encode),
}


def encoded(values, key=None, headers=()):
    """An uncompressed batch, in two parts: its head and its records."""
    builder = DefaultRecordBatchBuilder(2, 0, 0, -1, -1, -1, 1 << 30)
    for offset, value in enumerate(values):
        builder.append(offset, 1_000 + offset, key, value, list(headers))
    built = bytes(builder.build())
    return built[:61], built[61:]


def batch_of(parts, kind="none"):
    (head, body), (number, compress) = parts, CODECS[kind]
    return sealed(head[:22] + bytes([number]) + head[23:] + bytes(compress(body)))


def sealed(batch):
    """With the length and checksum that its bytes call for."""
    start = batch[:8] + (len(batch) - 12).to_bytes(4)
    if batch[16] < 2:
        return start + zlib.crc32(batch[16:]).to_bytes(4) + batch[16:]
    return start + batch[12:17] + google_crc32c.value(batch[21:]).to_bytes(4) + batch[21:]


def old_batch(values, magic, number):
    builder = LegacyRecordBatchBuilder(magic, number, 1 << 30)
    for offset, value in enumerate(values):
        builder.append(offset, 1_000 + offset, b"k", value)
    built = bytes(builder.build())
    return (len(values) - 1).to_bytes(8) + built[8:] if number else built


def fetched(data, start=0):
    fetch = Fetch([], start, start)
    for batch in split(memoryview(data)):
        fetch.add(batch, is_intact(batch), lambda *_: True)
    return fetch


def contents(data):
    chunks = list(fetched(data).chunks(100))
    return [r for chunk in chunks for r in chunk], [each for chunk in chunks for each in chunk.unreadable]


def lines_of(chunk):
    return b"".join((record.value or b"").replace(b"\n", b"\t") + b"\n" for record in chunk)


async def write_mixed(cluster, topic):
    rng = random.Random(1)
    for kind in (None, "gzip", "snappy", "lz4", "zstd"):
        async with (
            cluster.producer(compression_type=kind, linger_ms=5) as plain,
            cluster.producer(compression_type=kind, transactional_id=f"{topic}-{kind}") as transactional,
        ):
            for commit in (True, False, True, False):
                await transactional.begin_transaction()
                for producer in (transactional, plain, transactional):
                    for _ in range(rng.randint(1, 40)):
                        odd = [None, b"", b"{"] if rng.random() < 0.02 else []
                        value = rng.choice(odd or [b"{%b}" % rng.randbytes(rng.randrange(300))])
                        await producer.send(
                            topic,
                            value,
                            rng.choice([None if value else b"", rng.randbytes(200)]),
                            headers=[("h", b"%d" % commit)],
                        )
                    await producer.flush()
                await (transactional.commit_transaction() if commit else transactional.abort_transaction())


async def read(cluster, partition, start, unpack, **options):
    records = []
    async with cluster.consumer(max_partition_fetch_bytes=5_000, fetch_max_wait_ms=10, **options) as consumer:
        consumer.assign([partition])
        consumer.seek(partition, start)
        end = (await consumer.end_offsets([partition]))[partition]
        while await consumer.position(partition) < end:
            for item in (await consumer.getmany(timeout_ms=100)).get(partition, []):
                records += unpack(item)
    return [(r.offset, r.key, r.value, list(r.headers), r.timestamp) for r in records]


def test_a_batch_with_no_time_does_not_pass_for_the_oldest():
    head, body = encoded([GOOD])
    fetch = Fetch([], 0, 0)
    for batch in (head + body, head[:27] + struct.pack(">qq", -1, -1) + head[43:] + body):
        fetch.add(memoryview(sealed(batch)), True, None)
    assert fetch.times_ms == [1_000]


def test_whole_fetches_hold_the_records_that_getmany_gives(brokers, name):
    create_topic(brokers, name)
    cluster, partition = Cluster(brokers), TopicPartition(name, 0)
    patch_aiokafka()
    asyncio.run(write_mixed(cluster, name))

    joins = []

    def flatten(fetch):
        for chunk in fetch.chunks(7):
            if lines := chunk.lines():
                assert lines == lines_of(chunk)
                joins.append(lines)
            assert chunk.times_ms().tolist() == [record.timestamp for record in chunk]
            yield from chunk

    for start in (0, 3, 500):
        public = asyncio.run(read(cluster, partition, start, lambda record: [record]))
        private = asyncio.run(read(cluster, partition, start, flatten, value_deserializer=whole_fetches))
        assert len(public) > 200
        assert private[: len(public)] == public
    assert len(joins) > 20


@pytest.mark.parametrize(
    "bad",
    [
        [b'{"unit": "x}', b'{"}'],
        [b'{"z": [{}', b"{}]}", GOOD + GOOD],
        [b'{"z": {}', b"{}}", GOOD + b"\n" + GOOD],
        [GOOD + GOOD],
        [GOOD + b"\n" + GOOD],
        [GOOD[:-1] + b', "z": "a\nb"}'],
        [GOOD[:-1] + b', "z": "\xff"}'],
        [GOOD[:-1] + b', "z": ' + b"[" * 300 + b"]" * 300 + b"}"],
        [GOOD[:-1] + b', "z": "' + b"x" * 1_000_000 + b'"}'],
        [b"{}"],
        [],
    ],
    ids=range(11),
)
def test_records_parsed_together_fare_as_they_would_alone(bad):
    (chunk,) = fetched(batch_of(encoded([GOOD, *bad, GOOD]))).chunks(100)
    decoder = Decoder(Definitions(), Names(Definitions()), "assignments", "outcomes")
    together = decoder.decode("assignments", chunk, NOW_MS)
    alone = decoder.decode("assignments", list(chunk), NOW_MS)
    assert [rejection.index for rejection in together.rejections] == list(range(1, len(bad) + 1))
    assert (together.rejections, together.tally) == (alone.rejections, alone.tally)
    assert together.blocks[0].facts.tobytes() == alone.blocks[0].facts.tobytes()


@pytest.mark.parametrize("padding", [0, 600_000])
def test_sound_records_are_decoded_without_being_unpacked_however_they_are_laid_out(padding, monkeypatch):
    value = orjson.dumps(assigned(1, z="x" * padding), option=orjson.OPT_INDENT_2)
    (chunk,) = fetched(batch_of(encoded([value] * 3))).chunks(100)
    monkeypatch.delattr(Run, "records")
    decoder = Decoder(Definitions(), Names(Definitions()), "assignments", "outcomes")
    assert decoder.decode("assignments", chunk, NOW_MS).tally == {("assignment", "accepted"): 3}


def test_a_bad_record_and_the_times_of_records_are_found_without_unpacking_the_rest(monkeypatch):
    head, body = encoded([GOOD] * 60)
    appended = head[:22] + b"\x08" + head[23:] + body  # the broker's time stands for each record's own
    data = (
        batch_of(encoded([GOOD] * 60, b"k")) + sealed(appended) + batch_of(encoded([GOOD, b"{", None], b"k"))
    )
    (chunk,), (records, _) = fetched(data).chunks(1_000), contents(data)
    monkeypatch.delattr(Run, "records")
    decoder = Decoder(Definitions(), Names(Definitions()), "assignments", "outcomes")
    decoded = decoder.decode("assignments", chunk, NOW_MS)
    assert decoded.blocks[0].facts["time_ms"].tolist() == [record.timestamp for record in records[:-2]]
    assert decoded.tally["assignment", "tombstone"] == 1
    monkeypatch.undo()
    (bad,) = chunk.only([each.index for each in decoded.rejections])
    assert (bad.offset, bad.timestamp, bad.key, bad.value) == (1, 1_001, b"k", b"{")
    assert "_records" not in vars(chunk)


def test_a_key_is_read_however_many_batches_went_without_it():
    decoder = Decoder(Definitions(), Names(Definitions()), "assignments", "outcomes")
    for extra in (
        {},
        {},
        {"group": "g"},
        {"unread": 1},
        {"same_as": "v"},
        {"unread": 1},
        {"withdrawn": 1},
        {},
    ):
        values = [GOOD, orjson.dumps(orjson.loads(GOOD) | extra)]
        (chunk,) = fetched(batch_of(encoded(values))).chunks(100)
        together, alone = (decoder.decode("assignments", each, NOW_MS) for each in (chunk, list(chunk)))
        assert [b.facts.tobytes() for b in together.blocks] == [b.facts.tobytes() for b in alone.blocks]


def test_a_header_name_that_is_not_utf8_costs_nothing():
    head, body = encoded([GOOD] * 3, b"k", [("grXYe", b"1"), ("other", None)])
    plain, _ = contents(batch_of((head, body)))
    records, unreadable = contents(batch_of((head, body.replace(b"grXYe", b"gr\xf6\xdfe", 1))))
    assert not unreadable
    assert [r[:4] for r in records] == [(r.offset, r.timestamp, r.key, r.value) for r in plain]
    assert records[0].headers == [("gr\ufffd\ufffde", b"1"), ("other", None)]


def test_a_badly_framed_record_is_set_aside_and_its_neighbours_are_read():
    head, body = encoded([GOOD, b"{bad}", GOOD])
    records, (unreadable,) = contents(batch_of((head, body.replace(b"\x0a{bad}", b"\x7e{bad}"))))
    assert [record.offset for record in records] == [0, 2]
    assert (unreadable.record.offset, unreadable.reason) == (1, "malformed")
    assert b"{bad}" in unreadable.record.value


def test_a_damaged_batch_is_set_aside_once_and_passed():
    damaged = batch_of(encoded([GOOD] * 3))[:-1] + b"x"
    records, (unreadable,) = contents(damaged)
    assert (records, unreadable.record.value) == ([], damaged)
    again = [fetched(damaged, start) for start in (1, 2)]
    assert [(fetch.batches, fetch.end) for fetch in again] == [([], 2), ([], 3)]


@pytest.mark.parametrize(("magic", "number"), [(0, 0), (0, 1), (1, 0), (1, 1), (1, 2), (1, 3)])
def test_batches_from_before_kafka_0_11_are_read(magic, number):
    fetch = fetched(old_batch([b"a", b"b", None], magic, number), start=1)
    read = [(r.offset, r.timestamp, r.key, r.value) for r in fetch.records()]
    assert read == [(1, 1_001 if magic else None, b"k", b"b"), (2, 1_002 if magic else None, b"k", None)]
    assert fetch.end == 3


@pytest.mark.parametrize("kind", ["gzip", "snappy blocks", "lz4", "zstd"])
def test_a_batch_is_held_a_few_megabytes_at_a_time_however_much_it_stands_for(kind):
    large, huge = GOOD[:-1] + b', "z": "' + b"x" * 850_000 + b'"}', b"y" * 40_000_000
    fetch = fetched(batch_of(encoded([*[large] * 50, huge, GOOD]), kind))
    next(fetch.chunks(1))  # so that imports and compiling are not measured
    offsets, letters = [], []
    tracemalloc.start()
    for chunk in fetch.chunks(2_000):
        offsets += [record.offset for record in chunk if record.value in (large, GOOD)]
        for record, reason, detail, unread_bytes in chunk.unreadable:
            letters.append(
                dead_letter(record, "t", 0, Rejection(0, reason, detail), unread_bytes=unread_bytes)
            )
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert offsets == [*range(50), 51]
    (headers,) = [dict(letter.headers) for letter in letters]
    assert (headers["betastream.reason"], headers["betastream.offset"]) == (b"too_large", b"50")
    assert int(headers["betastream.cut"]) == pytest.approx(len(huge), abs=10)
    assert peak_bytes < 25_000_000


def mutated(rng, data, keep=0):
    """`keep` bytes at its start stay as they are."""
    data = bytearray(data)
    extremes = [b"\xff" * 9 + b"\x01", b"\xfe" + b"\xff" * 8 + b"\x01", b"\x80" * 12, b"\xfe\xff\xff\xff\x0f"]
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(keep, len(data) + 1)
        new = rng.choice([rng.randbytes(1), rng.randbytes(1), bytes([rng.randrange(4)]), b"", *extremes])
        data[at : at + rng.choice([len(new), len(new), 0, 1, len(data)])] = new
    return bytes(data)


def fuzzed_batch(rng):
    values = rng.choices([GOOD, GOOD, GOOD, b"{}", b"[", b"", None], k=rng.randint(1, 6))
    headers = rng.choice([[], [("name", b"value"), ("", None)]])
    (head, body), kind = encoded(values, rng.choice([None, b"key"]), headers), rng.choice(list(CODECS))
    match rng.randrange(5):
        case 0:
            return mutated(rng, batch_of((head, body), kind))
        case 1:
            return sealed(mutated(rng, batch_of((head, body), kind), keep=21))
        case 2:
            return sealed(
                mutated(rng, old_batch(values[:1] * 2, rng.randrange(2), rng.randrange(3)), keep=17)
            )
    return batch_of((head, mutated(rng, body)), kind)


def as_letter(record):
    return dead_letter(record, "assignments", 0, Rejection(0, "malformed", ""))


@pytest.mark.parametrize("seed", range(3))
def test_no_bytes_stop_the_readers_and_what_they_pass_is_the_same_by_either_path(seed):
    rng, decoder = (
        random.Random(seed),
        Decoder(Definitions(), Names(Definitions()), "assignments", "outcomes"),
    )
    sound, joins, set_aside = batch_of(encoded([b"{last}"])), 0, 0
    for _ in range(4_000):
        data = fuzzed_batch(rng)
        for chunk in fetched(data).chunks(3):
            assert len(chunk) == len([*chunk])
            assert chunk.times_ms().tolist() == list(map(record_time_ms, chunk))
            if lines := chunk.lines():
                assert lines == lines_of(chunk)
                joins += 1
            rejections = decoder.decode("assignments", chunk, NOW_MS).rejections
            picked = pick(chunk, [rejection.index for rejection in rejections])
            assert all(as_letter(record) == as_letter(chunk[index]) for index, record in picked.items())
            rejected = list(zip(picked.values(), rejections, strict=True))
            rejected += [
                (record, Rejection(0, reason, detail)) for record, reason, detail, _ in chunk.unreadable
            ]
            set_aside += len(chunk.unreadable)
            for record, rejection in rejected:
                key, value, headers, time_ms = dead_letter(record, "assignments", 0, rejection)
                builder = DefaultRecordBatchBuilder(2, 0, 0, -1, -1, -1, LETTER_BYTES)
                assert builder.append(0, time_ms, key, value, headers)
        if struct.unpack_from(">i", data.ljust(12), 8) == (len(data) - 12,):
            assert contents(data + sound)[0][-1].value == b"{last}"
    assert joins > 100 and set_aside > 1_000


def test_the_compiled_loops_stay_within_any_bytes():
    rng, found = random.Random(1), 0
    for _ in range(20_000):
        body = mutated(rng, encoded([GOOD] * rng.randint(1, 3), headers=[("h", b"v")] * rng.randrange(2))[1])
        count, size, _ = sound_records(body, 5, len(body))
        assert sound_records(body[:size], 5, size)[:2] == (count, size)
        assert len(values_as_lines(body, rng.randrange(5))) <= len(body)
        found += count
    assert found > 1_000
