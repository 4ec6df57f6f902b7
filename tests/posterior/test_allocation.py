import numpy as np
import pytest
from pytest import approx

from betastream.errors import BetastreamError
from tests.posterior.stories import definitions, from_counts, weights

SURE = {"a": (100, 9900), "b": (900, 9100), "c": (100, 9900)}
CLOSE = {"a": (100, 900), "b": (110, 890), "c": (105, 895)}
THREE = 'arms = ["a", "b", "c"]\n'


def p_best(snapshot):
    return np.array([arm["p_best"] for arm in snapshot["metrics"]["default"]["arms"]])


def test_thompson_weights_are_the_chances_of_being_best():
    snapshot = from_counts("", **CLOSE)
    assert weights(snapshot) == approx(p_best(snapshot))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("", [0.05, 0.9, 0.05]),
        ('control = "a"\ncontrol_share = 0.2\nfloor = 0.05', [0.2, 0.75, 0.05]),
        ('control = "b"\ncontrol_share = 0.2', [0.4, 0.2, 0.4]),
        ("floor = 0", [0, 1, 0]),
        ("cap = 0.6", [0.2, 0.6, 0.2]),
        ('better = "lower"', [0.475, 0.05, 0.475]),
        ("burn_in = 10001", [1 / 3] * 3),
        ("burn_in = 10000", [0.05, 0.9, 0.05]),
        ("tempering = 0", [1 / 3] * 3),
        ('policy = "top-two"', [0.25, 0.5, 0.25]),
        ('policy = "fixed"', [1 / 3] * 3),
        ('policy = "fixed"\ncontrol = "c"\ncontrol_share = 0.5', [0.25, 0.25, 0.5]),
        (THREE + 'policy = "fixed"\nweights = {a = 0.7, b = 0.3, c = 0}', [0.7, 0.3, 0]),
        (THREE + 'policy = "fixed"\nweights = {a = 0.33, b = 0.33, c = 0.33}', [1 / 3] * 3),
        ('arms = ["a", "c"]', [0.5, 0, 0.5]),
        ("floor = 0.5", [1 / 3] * 3),
    ],
)
def test_weights_with_one_sure_winner(settings, expected):
    assert weights(from_counts(settings, **SURE)) == approx(expected, abs=1e-9)


def test_tempering_takes_a_power_of_the_chances():
    snapshot = from_counts("tempering = 0.5", **CLOSE)
    assert weights(snapshot) == approx(p_best(snapshot) ** 0.5 / (p_best(snapshot) ** 0.5).sum())


def test_top_two_matches_drawing_a_leader_and_then_a_challenger():
    snapshot = from_counts('policy = "top-two"', **CLOSE)
    p = p_best(snapshot)
    challenger = [sum(p[j] * p[k] / (1 - p[j]) for j in range(3) if j != k) for k in range(3)]
    assert weights(snapshot) == approx((p + challenger) / 2)


def test_the_default_floor_leaves_most_traffic_free_among_many_arms():
    shares = weights(from_counts("", best=(900, 100), **{f"x{arm}": (100, 900) for arm in range(199)}))
    assert shares == approx([0.602] + [0.002] * 199)


def test_a_new_arm_gets_an_equal_share_at_most():
    snapshot = from_counts('arms = ["a", "b", "new"]', a=(1000, 9000), b=(1100, 8900))
    assert p_best(snapshot)[2] > 0.85
    assert weights(snapshot)[1:] == approx([2 / 3 - 0.05, 1 / 3])


def test_a_new_arm_that_has_proved_itself_takes_the_traffic():
    assert weights(from_counts("", a=(1000, 9000), b=(1100, 8900), new=(40, 60)))[2] == approx(0.9)


def test_weights_sum_to_one_within_any_bounds():
    random = np.random.default_rng(0)
    for _ in range(150):
        count = int(random.integers(1, 9))
        floor, cap = random.uniform(0, 1 / max(count, 2)), random.uniform(1 / count, 1)
        arms = {f"a{arm}": random.integers(1, 10 ** random.integers(1, 5), 2) for arm in range(count)}
        policy = random.choice(["thompson", "top-two"])
        settings = f'floor = {floor}\ncap = {cap}\npolicy = "{policy}"'
        shares = weights(from_counts(f"arms = {list(arms)}\n{settings}", **arms))
        assert sum(shares) == approx(1, abs=1e-12)
        assert floor - 1e-12 <= min(shares) <= max(shares) <= cap + 1e-12


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (THREE + "floor = 0.4", "floor: 0.4 for each of 3 arms"),
        ("floor = 0.6", "floor: 0.6 for each of 2 arms"),
        (THREE + "cap = 0.3", "cap: 3 arms at a cap of 0.3"),
        ("cap = 0", "cap: must be above 0"),
        ("floor = 0.3\ncap = 0.2", "floor: 0.3 is above the cap"),
        ("floor = nan", "floor: expected a share"),
        ("control_share = 0.2", "needs `control`"),
        (THREE + 'control = "a"\ncontrol_share = 0.95\nfloor = 0.05', "2 arms beside the control"),
        (THREE + 'control = "a"\ncontrol_share = 0.7\ncap = 0.5', "0.7 is above the cap"),
        (THREE + "weights = {a = 0.5, b = 0.3, c = 0.2}", 'needs `policy = "fixed"`'),
        (THREE + 'policy = "fixed"\nweights = {a = 0.5, b = 0.3, c = 0.3}', "sum to 1.1"),
        (THREE + 'policy = "fixed"\nweights = {a = 0.5, b = 0.5}', "exactly the declared `arms`"),
        ("burn_in = -1", "burn_in"),
        ('policy = "greedy"', "policy"),
    ],
)
def test_impossible_settings_are_refused_with_their_line(settings, cause):
    with pytest.raises(BetastreamError, match=r"line \d") as refusal:
        definitions(settings)
    assert cause in str(refusal.value)
