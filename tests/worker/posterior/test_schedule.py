"""When the posterior knocks, and when it stops being ready."""

from betastream.worker.pacing import Pacing
from betastream.worker.posterior.schedule import Listening

PACING = Pacing(silence_s=10, deaf_s=30, patience_s=100)


def test_silence_calls_for_a_knock_long_before_it_counts_as_a_stall():
    listening = Listening(PACING, 0)
    states = [(listening.is_silent(now), listening.is_deaf(now)) for now in (9, 11, 31)]
    assert states == [(False, False), (True, False), (True, True)]
    listening.note_record(40)
    assert not listening.is_silent(41) and not listening.is_deaf(41)


def test_a_missing_shard_is_borne_for_a_while_but_only_once_all_have_been_heard():
    listening = Listening(PACING, 0)
    assert not listening.is_ready(1, is_whole=False)
    assert listening.is_ready(2, is_whole=True)
    assert [listening.is_ready(now, is_whole=False) for now in (3, 101, 103)] == [True, True, False]
    assert listening.is_ready(104, is_whole=True)


def test_the_shards_are_asked_at_once_and_then_less_often_in_a_backlog():
    for is_behind, times in ((False, [0, 4, 8]), (True, [0, 10])):
        listening = Listening(Pacing(ask_again_s=3, ask_again_behind_s=9), 0)
        assert [now for now in range(12) if listening.take_turn_to_ask(now, is_behind)] == times
