import itertools
import math

import pytest
from scipy import stats

from betastream import Beta

SHAPES = [1e-6, 0.5, 1, 7, 600, 1000, 1e6, 1e9, 1e12]


@pytest.mark.parametrize(
    ("prizes", "chance"), [(1, 0.0769886068), (10, 0.2390009687), (100, 0.6627966642), (1000, 0.9971750967)]
)
def test_bayes_lottery(prizes, chance):
    posterior = Beta().update(successes=prizes, failures=10 * prizes)
    assert posterior.probability_between(1 / 12, 1 / 10) == pytest.approx(chance, abs=1e-10)


def test_one_prize_and_ten_blanks():
    posterior = Beta(1, 1).update(1, 10)
    assert posterior == Beta(2, 11)
    assert posterior.density(0.1) == pytest.approx(4.6025554)
    assert (posterior.mean, posterior.variance) == pytest.approx(stats.beta(2, 11).stats())
    assert posterior.interval() == pytest.approx(stats.beta(2, 11).interval(0.95))


def test_the_density_agrees_with_scipy_from_no_data_to_trillions():
    for a, b in itertools.product(SHAPES, SHAPES):
        beta = Beta(a, b)
        for rate in (beta.mean, beta.mean - math.sqrt(beta.variance), 0.3):
            if 0 < rate < 1:
                assert beta.density(rate) == pytest.approx(stats.beta.pdf(rate, a, b), rel=1e-7), beta


def test_the_density_at_the_ends_and_beyond():
    assert [Beta(1, 3).density(rate) for rate in (-1, 0, 1, 2)] == [0, 3, 0, 0]
    assert Beta(0.5, 0.5).density(1) == math.inf


def test_quantiles_invert_the_cdf_even_where_scipy_does_not():
    for a, b in itertools.product(SHAPES[2:], SHAPES[2:]):
        beta = Beta(a, b)
        assert [beta.cdf(end) for end in beta.interval()] == pytest.approx([0.025, 0.975], abs=1e-4), beta


def test_a_far_tail_keeps_its_digits():
    assert Beta(1, 100).probability_between(0.5, 2) == pytest.approx(0.5**100, rel=1e-9, abs=0)


@pytest.mark.parametrize("shape", [0, -1, math.nan, math.inf, "2", None, True])
def test_a_bad_shape_is_refused(shape):
    with pytest.raises(ValueError, match="beta must be a positive, finite number"):
        Beta(1, shape)


def test_bad_questions_are_refused():
    for ask in (
        lambda beta: beta.probability_between(0.6, 0.4),
        lambda beta: beta.probability_between(0.6, math.nan),
        lambda beta: beta.quantile(1.5),
        lambda beta: beta.interval(95),
        lambda beta: beta.update(-1, 0),
    ):
        with pytest.raises(ValueError):
            ask(Beta(2, 3))
