"""Which row a change belongs to. tests/join/test_rows.py has what then counts."""

import pytest

from betastream.decode.decoder import Decoded
from betastream.definitions.reader import parse_definitions
from betastream.errors import BetastreamError
from betastream.model.facts import FACT
from betastream.model.routing import concatenate, route
from betastream.model.wire import FactsRecord
from tests.decode.decoding import NOW_MS, OUTCOME, decode, decoder_for, facts_in, outcome, reasons, record

TABLE = '[[sources]]\ntopic = "t"\npreset = "debezium"\nkind = "outcome"\n'


def change(op="u", key=None, before=None, **after):
    return record({"op": op, "before": before, "after": OUTCOME | after}, key=key)


def rows_of(changes, config=TABLE, topic="t"):
    """Each change's row, numbered in order of appearance."""
    (block,) = decode(topic, changes, config).blocks
    rows = block.facts["version"]["row"].tolist()
    return [list(dict.fromkeys(rows)).index(row) for row in rows]


def test_a_row_is_known_by_the_users_path_then_the_key_then_its_id():
    changes = [change(key=b"k", id=1, no=7), change(key=b"k", id=2, no=8), change(id=1, no=7), change(id="1")]
    assert rows_of(changes) == [0, 0, 1, 1]
    assert rows_of(changes, TABLE + 'row = "after.no"') == [0, 1, 0, 2]


def test_a_key_is_the_same_under_another_schema():
    keys = [b'{"schema":{"type":"%s"},"payload":{"id":%d}}' % each for each in ((b"int32", 1), (b"int64", 1))]
    assert rows_of([change(key=key) for key in (*keys, b'{"id":1}', b'{"id":2}')]) == [0, 0, 0, 1]
    framed = [change(key=key) for key in (b"\0\0\0\0\1\2", b"\0\0\0\0\7\2", b"\0\0\0\0\1\4")]
    assert rows_of(framed, TABLE + 'registry = "http://localhost"') == [0, 0, 1]


def test_two_tables_share_no_row():
    config = TABLE + TABLE.replace('"t"', '"other"')
    one, other = (decode(topic, [change(id=1)], config).blocks[0].facts for topic in ("t", "other"))
    assert one["version"]["row"] != other["version"]["row"]


def test_with_no_row_an_insert_is_a_plain_outcome_and_an_update_is_refused():
    decoded = decode("t", [change(success=2), change(), change("c"), change("r", unit="v")], TABLE)
    assert facts_in(decoded) == [outcome("u", True), outcome("v", True)]
    assert reasons(decoded) == {0: "invalid_field", 1: "missing_field"}
    assert "set `row`" in decoded.rejections[1].detail
    assert list(decoded.origins[0]) == [2, 3]


def test_row_is_a_setting_only_for_debeziums_outcomes():
    with pytest.raises(BetastreamError, match=r"sources\.row: unknown setting"):
        parse_definitions(TABLE.replace("outcome", "assignment") + 'row = "after.id"')


def test_the_doctor_sees_no_outcome_in_an_update_that_a_filter_drops():
    decoder = decoder_for(TABLE + 'has = "after.done"')
    decoded = decoder.decode("t", [change(id=1)], NOW_MS, explain=True)
    assert (decoded.blocks, decoded.tally) == ([], {("unknown", "skipped"): 1})


def test_other_shards_hear_of_a_change_only_if_it_hides_whose_the_row_was():
    def shards(each):
        return len(list(route(*decode("t", [each], TABLE).blocks, 8)))

    assert [shards(each) for each in (change("c", id=1), change(id=1, before=OUTCOME), change(id=1))] == [
        1,
        1,
        8,
    ]


def test_other_facts_carry_no_version():
    plain, rows = decode("outcomes", [OUTCOME] * 10).blocks, decode("t", [change(id=1)], TABLE).blocks
    alone, mixed = FactsRecord.of(plain[0]), FactsRecord.of(concatenate(plain + rows))
    assert (len(alone.facts), len(alone.versions)) == (10 * FACT.itemsize, 0)
    assert len(mixed.versions) == len(FactsRecord.of(rows[0]).versions)
    assert facts_in(Decoded([mixed.block])) == [outcome("u", True)] * 11
