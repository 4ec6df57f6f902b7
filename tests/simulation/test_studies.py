"""Small seeded runs of the studies in load/statistics."""

import pytest

from load.statistics import delays, looking


def test_the_live_posterior_loses_less_than_either_usual_way():
    heavy_tailed = [world for world in delays.scenarios(60_000) if world.delay_spread == 2][::2]
    figures = delays.regret(heavy_tailed, runs=1)
    assert figures["regret, live / settled only"] < 0.5
    assert figures["regret, live / pending as failures"] < 1


def test_the_live_interval_holds_the_rate_at_one_window():
    assert 0.9 <= delays.coverage(list(delays.scenarios(10_000, 1)), runs=2)["coverage at one window"] < 1


@pytest.mark.parametrize(("missing", "drift"), [("exclude", 1), ("failure", 1.5)])
def test_equal_arms_fool_p_best_but_not_the_verdict(missing, drift):
    shares = looking.false_alarms(looking.null_world(missing, drift, units=6000), runs=20, seed=0)
    assert shares["a P(best) passes 0.95"] >= 0.2
    assert shares["a winner is named"] <= 0.05
    assert all(
        share <= 0.05
        for name, share in shares.items()
        if "warns" in name and (drift == 1 or "drift" not in name)
    )


def test_ten_percent_is_told_from_twelve():
    assert looking.median_units(runs=21, units_a_look=1000)["median units to a verdict"] <= 14_000


def test_a_thousand_arms_that_regress_to_the_mean_are_not_drift():
    world = looking.null_world("exclude", arms=1000, rate=0.1, groups=0, units=200_000)
    assert looking.false_alarms(world, runs=1, seed=0, units_a_look=25_000)["drift warns"] == 0
