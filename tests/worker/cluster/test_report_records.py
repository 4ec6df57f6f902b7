import random

import pytest

from betastream.model import stored
from betastream.worker.cluster.report_records import ReportSet, Unwrapper, wrap


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(stored, "PIECE_BYTES", 7)


def test_values_of_every_size_are_cut_to_fit_and_mended():
    values = ["x" * size for size in range(30)]
    pieces = list(stored.cut(values))
    assert max(len(piece.data) for piece in pieces) == 7
    assert [piece.last for piece in pieces] == [False] * (len(pieces) - 1) + [True]
    assert [stored.decode(data, str, "t") for data in stored.mend(pieces)] == values


@pytest.mark.parametrize("seed", range(10))
def test_interleaved_sets_arrive_whole_and_one_that_lacks_a_piece_not_at_all(seed):
    rng, sets = random.Random(seed), [ReportSet(answers=sender) for sender in range(5)]
    queues = [list(wrap(each)) for each in sets]
    del queues[0][rng.randrange(len(queues[0]))]
    turns = [queue for queue in queues for _ in queue]
    rng.shuffle(turns)
    unwrapper = Unwrapper("tallies")
    arrived = filter(None, [unwrapper.take(queue.pop(0)) for queue in turns])
    assert sorted(arrived, key=lambda each: each.answers) == sets[1:]
