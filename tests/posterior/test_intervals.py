import itertools
import math

import numpy as np
import pytest
from scipy.special import betaln

from betastream.posterior.maths.beta import credible_intervals
from betastream.posterior.maths.intervals import anytime_interval, lifts


def test_published_confidence_sequences():
    assert anytime_interval(700, 300, tuned_for=100) == pytest.approx((0.651629, 0.745949), abs=1e-5)
    assert anytime_interval(15, 35, tuned_for=50) == pytest.approx((0.129556, 0.511896), abs=1e-5)


def test_each_end_is_where_the_bayes_factor_reaches_twenty():
    c = 1000 / (2 * math.log(20) + math.log(1 + 2 * math.log(20))) - 1
    counts = [0, 1, 2, 3, 4, 5, 8, 13, 30, 100, 1000, 10**4, 10**6, 10**9]
    for s, f in itertools.product(counts, counts):
        p, high = anytime_interval(s, f)
        assert 0 <= p <= s / max(s + f, 1) <= high <= 1
        if s >= 2:
            mixture = betaln(c * p + s, c * (1 - p) + f) - betaln(c * p, c * (1 - p))
            assert mixture - s * math.log(p) - f * math.log1p(-p) == pytest.approx(math.log(20), abs=1e-3), (
                s,
                f,
            )


@pytest.mark.parametrize("shapes", [((101, 901), (131, 871)), ((6, 96), (3, 20)), ((2, 11), (9000, 40000))])
def test_lift_intervals_hold_95_percent_of_the_posterior(shapes):
    base, other = (np.random.default_rng(seed).beta(*shape, 200_000) for seed, shape in enumerate(shapes))
    (lift,) = lifts(shapes, credible_intervals(shapes), [(1, 0)])
    assert lift["absolute"] == pytest.approx((other - base).mean(), abs=1e-3)
    for draws, ends in ((other / base - 1, lift["interval"]), (other - base, lift["absolute_interval"])):
        assert [(draws < end).mean() for end in ends] == pytest.approx([0.025, 0.975], abs=0.004)
