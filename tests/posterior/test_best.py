import math

import numpy as np
import pytest
from scipy.special import betaln

from betastream.posterior.maths.best import compare


def chance_second_is_higher(a, b, c, d):
    """The closed form, for a whole c."""
    i = np.arange(c)
    return np.exp(betaln(a + i, b + d) - np.log(d + i) - betaln(1 + i, d) - betaln(a, b)).sum()


def test_published_values():
    two = compare(((40, 60), (70, 90)))
    assert two.p_best == pytest.approx((0.2737282538, 0.7262717462), abs=1e-9)
    assert two.expected_loss == pytest.approx((0.0481119843, 0.0106119843), abs=1e-9)
    three = compare(((40, 600), (70, 900), (100, 1400)))
    assert (three.p_best[1], three.expected_loss[1]) == pytest.approx((0.5996839677, 0.0030241311), abs=1e-9)
    six = compare(((1989, 21290), (40, 474), (64, 730), (71, 818), (52, 659), (59, 718)))
    assert six.p_best == pytest.approx((0.2963, 0.1760, 0.2034, 0.1690, 0.0614, 0.0939), abs=2e-4)
    assert compare(((91, 11), (3, 1))).p_best[0] == pytest.approx(0.7125928041, abs=1e-9)
    assert compare(((12, 1), (1, 2))).p_best[0] == pytest.approx(90 / 91, abs=1e-9)


@pytest.mark.parametrize(
    ("shape", "arms"), [((5e7, 9.5e8), 2), ((0.001, 0.001), 3), ((1, 1), 1000), ((3, 4), 1)]
)
def test_equal_arms_have_equal_chances(shape, arms):
    assert compare((shape,) * arms).p_best == pytest.approx([1 / arms] * arms, abs=1e-12)


def test_two_arms_agree_with_the_closed_form():
    random = np.random.default_rng(1)
    for _ in range(300):
        a, b, d = 10 ** random.uniform(-6, 4, 3)
        c = int(10 ** random.uniform(0, 3))
        assert compare(((a, b), (c, d))).p_best[1] == pytest.approx(
            chance_second_is_higher(a, b, c, d), abs=1e-9
        )


@pytest.mark.parametrize("arms", [2, 5, 12, 13, 200, 1000])
def test_many_arms_agree_with_the_closed_form(arms):
    """The best of Beta(a, 1) arms is Beta(sum of a, 1), and each wins in proportion to its a."""
    random = np.random.default_rng(arms)
    for low, high in [(-6, -5), (-3, -2.9), (-1, 1), (0, 0.1), (2, 3), (11, 12), (-6, 12)]:
        a = 10 ** random.uniform(low, high, arms)
        higher = compare(tuple((shape, 1) for shape in a))
        assert higher.p_best == pytest.approx(a / a.sum(), abs=1e-9)
        assert higher.expected_loss == pytest.approx(a.sum() / (a.sum() + 1) - a / (a + 1), abs=1e-9)
        assert compare(tuple((1, shape) for shape in a), "lower") == higher


def test_a_trillion_outcomes_agree_with_the_normal_limit():
    a, b, shift = 1e11, 9e11, 4e5
    deviation = math.sqrt(2 * a * b / (a + b))
    expected = (1 + math.erf(shift / deviation / math.sqrt(2))) / 2
    assert compare(((a, b), (a + shift, b - shift))).p_best[1] == pytest.approx(expected, abs=1e-6)


def test_any_shapes_give_chances_that_sum_to_one():
    random = np.random.default_rng(2)
    for _ in range(200):
        shapes = 10 ** random.uniform(-6, 12, (random.integers(2, 20), 2))
        p_best, loss = compare(tuple(map(tuple, shapes.tolist())))
        assert sum(p_best) == pytest.approx(1)
        assert all(0 <= value <= 1 for value in p_best + loss)
