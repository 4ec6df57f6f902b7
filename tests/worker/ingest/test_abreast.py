from aiokafka import TopicPartition

from betastream.worker.ingest.abreast import Abreast

DENSE, SPARSE = TopicPartition("assignments", 0), TopicPartition("outcomes", 0)


def test_a_topic_of_fewer_bytes_stays_within_a_few_fetches_of_the_other():
    abreast, strides, reached = Abreast(3), {DENSE: 10, SPARSE: 35}, {DENSE: 0, SPARSE: 0}
    for turn in range(500):
        for partition in strides.keys() - abreast.ahead(turn / 10):
            first_ms, reached[partition] = reached[partition], reached[partition] + strides[partition]
            abreast.note(partition, [first_ms, reached[partition]], True, turn / 10)
        assert abs(reached[SPARSE] - reached[DENSE]) <= 3 * 35
    assert reached[DENSE] == 5_000


def test_none_waits_long_for_a_backfill_or_for_one_that_is_stuck_or_level():
    abreast = Abreast(3)
    abreast.note(SPARSE, [10**12, 10**12], True, 0)
    abreast.note(DENSE, [1, 2], True, 0)
    assert abreast.ahead(1) == {SPARSE}
    abreast.note(DENSE, [3, 4], True, 2)
    assert abreast.ahead(3.5) == set()
    abreast.note(SPARSE, [10**12, 10**12], True, 4)
    assert (abreast.ahead(4), abreast.ahead(5.5)) == ({SPARSE}, set())
    abreast.note(DENSE, [5, 6], False, 6)
    assert abreast.ahead(6) == set()
