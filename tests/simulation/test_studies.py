"""Small seeded runs of the studies in load/statistics."""

import statistics

import pytest

from betastream.simulation.run import run
from load.statistics import delays, upworthy, worlds
from load.statistics.figures import FALSE_WINNER
from load.statistics.scene import scene
from tests.seeds import some_of


@pytest.mark.thorough
def test_the_live_posterior_loses_less_than_either_usual_way():
    heavy_tailed = [world for world in delays.scenarios(60_000) if world.delay_spread == 2][::2]
    figures = delays.regret(heavy_tailed, runs=1)
    assert figures["regret, live / settled only"] < 0.5
    assert figures["regret, live / pending as failures"] < 1


def test_the_live_interval_holds_the_rate_at_one_window():
    assert 0.9 <= delays.coverage(list(delays.scenarios(10_000, 1)), runs=1)["coverage at one window"] < 1


@pytest.mark.parametrize(
    "name", some_of([name for name in worlds.WORLDS if name.split("-")[-1] not in worlds.RATES], one_in=3)
)
def test_no_figure_of_a_world_is_far_from_its_target(name):
    figures = worlds.measure(name, worlds.WORLDS[name].arms[0], runs=4)
    assert [figure.label for figure, values in figures if figure.judge(values, 0.002)[1] == "MISS"] == []


def test_common_outcomes_decide_nearly_as_soon_as_a_single_look():
    ((_, sizes),) = worlds.measure("power-45", arms=2, runs=21)
    assert statistics.median(sizes) < 1.55


def test_a_planned_size_decides_before_it_is_reached():
    (_, won), (_, sizes) = worlds.measure("planned-45", arms=2, runs=21)
    assert statistics.mean(won) > 0.55
    assert statistics.median(sizes) < 1


def test_the_archive_is_judged_against_an_equal_split():
    assert (upworthy.alarm([3000, 3050, 2980]), upworthy.alarm([3000, 3600, 2980])) == (False, True)


@pytest.mark.parametrize(("wrong", "mark"), [(20, "ok"), (25, "near"), (35, "MISS")])
def test_a_figure_misses_only_by_more_than_chance(wrong, mark):
    assert FALSE_WINNER.judge([True] * wrong + [False] * (400 - wrong)) == (wrong / 400, mark)


def test_a_thousand_arms_that_regress_to_the_mean_are_not_drift():
    looks = run(scene([0.1] * 1000, 200_000), looks=6, seed=0)
    assert all(look.snapshot["checks"]["drift"]["state"] != "warning" for look in looks)
