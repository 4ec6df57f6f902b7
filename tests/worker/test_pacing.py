"""Pacing decisions, each told the time. The figures here are the tests' own, not the worker's."""

import random

import pytest

from betastream.worker.pacing import Allowance, Every, Pacing, Share


def test_a_chore_is_due_at_once_and_then_an_interval_after_its_last_turn():
    chore = Every(10)
    assert [now for now in (0, 5, 11, 12, 21, 22, 100, 101) if chore.take_turn(now)] == [0, 11, 22, 100]


@pytest.mark.parametrize("seed", range(5))
def test_a_dear_chore_gets_its_share_and_no_more(seed):
    rng, share = random.Random(seed), Share(0.1, burst_s=0.05)
    allowance, now, spent = Allowance(share), 0, 0
    while now < 100:
        cost = rng.uniform(0, 0.5) if allowance.available(now) else 0
        allowance.spend(cost)
        now, spent = now + cost + 0.01, spent + cost
    assert spent == pytest.approx(10, abs=0.6)


def test_a_cheap_chore_never_waits():
    allowance = Allowance(Share(0.1, burst_s=0.05))
    for step in range(1_000):
        assert allowance.available(step / 100)
        allowance.spend(0.0009)


def test_an_idle_day_saves_up_one_burst_and_a_freak_turn_is_soon_forgiven():
    allowance = Allowance(Share(0.1, burst_s=1, longest_wait_s=10))
    assert allowance.available(0) and allowance.available(86_400)
    allowance.spend(1.01)
    assert not allowance.available(86_400)
    allowance.spend(3_600)
    assert not allowance.available(86_409) and allowance.available(86_411)


def test_a_lone_worker_gathers_for_longer_when_all_metrics_are_conversions():
    pacing = Pacing(gather_s=1, gather_conversions_s=3)
    assert [pacing.ingest_pause_s(7.3, True, only) for only in (False, True)] == [1, 3]


def test_several_workers_start_ingest_together_and_the_join_a_phase_later():
    pacing = Pacing(beat_s=10, join_phase_s=4, join_leeway_s=2)
    assert {wall + pacing.ingest_pause_s(wall, False, wall % 2 == 0) for wall in range(100, 110)} == {110}
    starts = [wall + pacing.join_pause_s(wall) for wall in range(100, 110)]
    assert starts == [104, 104, 104, 104, 104, 105, 114, 114, 114, 114]


def test_the_join_waits_for_stragglers_but_a_steady_flow_cannot_keep_its_round_open():
    pacing = Pacing(join_idle_s=50, join_hurried_s=2, join_stragglers_s=1, join_gather_s=5)
    assert [pacing.join_wait_s(100, None, is_hurried) for is_hurried in (False, True)] == [50, 2]
    assert [pacing.join_wait_s(now, 100, False) for now in (100, 104, 105)] == [1, 1, None]


def test_a_restore_that_ran_out_of_memory_waits_longer_the_longer_it_took():
    pacing = Pacing(restore_again_s=2, restore_share=0.25)
    assert [pacing.restore_again_at_s(100, began) for began in (100, 90)] == [102, 142]


def test_a_sweep_that_frees_little_waits_in_proportion_to_the_shard():
    pacing = Pacing(sweep_fraction=0.5, sweep_facts_a_second=10)

    def first_due(freed, held):
        return next((now for now in range(1_000) if pacing.is_sweep_due(now, 0, freed, held)), None)

    assert [first_due(51, 100), first_due(50, 100), first_due(1, 1_000)] == [0, 11, 101]
    assert first_due(0, 100) is None
