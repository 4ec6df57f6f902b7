import pytest

from betastream.errors import BetastreamError
from betastream.model import stored
from betastream.model.facts import NAME_FIELDS
from betastream.model.routing import select
from betastream.model.wire import FactsRecord, Tick, encode_block
from tests.feeding import blocks_of
from tests.worker.steps import assigned


def test_a_block_with_long_names_is_cut_into_records_that_fit():
    events = [assigned(n, experiment=f"{n:0250}") for n in range(12_000)]
    tick = Tick({}, {}, 1)
    records = list(encode_block(select(*blocks_of("", events)), 0, tick))
    decoded = [stored.decode(record, FactsRecord, "facts") for record in records]
    assert max(map(len, records)) <= stored.PIECE_BYTES
    assert [record.tick for record in decoded] == [None] * (len(records) - 1) + [tick]
    names = [record.names[code] for record in decoded for code in record.block.facts["experiment"]]
    assert names == [event["experiment"] for event in events]


@pytest.mark.parametrize("code", [-1, 99])
@pytest.mark.parametrize("field", NAME_FIELDS)
def test_a_code_with_no_name_is_refused_before_it_indexes_anything(field, code):
    block = select(*blocks_of("", [assigned(1)]))
    block.facts[field] = code
    with pytest.raises(BetastreamError, match="did not write"):
        _ = stored.decode(stored.encode(FactsRecord.of(block)), FactsRecord, "facts").block
