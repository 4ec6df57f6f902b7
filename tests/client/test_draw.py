import math
import re
from collections import Counter
from pathlib import Path

import pytest
from scipy.stats import chi2_contingency, chisquare
from xxhash import xxh64_intdigest

from betastream.client.draw import Lottery

UNITS = [str(number).encode() for number in range(40_000)]


def arms_under(weights, experiment="checkout"):
    lottery = Lottery(experiment, weights)
    return [lottery.draw(unit).arm for unit in UNITS]


def documented_hash(experiment, arm, unit):
    return xxh64_intdigest(unit, seed=xxh64_intdigest(experiment.encode() + b"\0" + arm.encode()))


def test_the_draw_is_the_documented_formula():
    weights = {"a": 0.05, "b": 0.5, "c": 0.2, "é": 0.25}

    def documented(unit):
        return min(
            weights, key=lambda a: -math.log1p(-documented_hash("checkout", a, unit) / 2**64) / weights[a]
        )

    assert arms_under(weights) == [documented(unit) for unit in UNITS]


def test_the_documented_vectors_hold():
    page = Path(__file__).parents[2].joinpath("docs", "client.md").read_text(encoding="utf-8")
    rows = [
        line.replace("`", "").split("|")[1:-1]
        for line in page.splitlines()
        if re.search(r"\| `\w{16}`", line)
    ]
    assert len(rows) >= 4
    for experiment, unit, blue, control, *arms in ([cell.strip() for cell in row] for row in rows):
        assert documented_hash(experiment, "blue", unit.encode()) == int(blue, 16)
        assert documented_hash(experiment, "control", unit.encode()) == int(control, 16)
        lotteries = [Lottery(experiment, {"blue": w, "control": 1 - w}) for w in (0.1, 0.5, 0.9)]
        assert [lottery.draw(unit.encode()).arm for lottery in lotteries] == arms


@pytest.mark.parametrize("weights", [[0.5, 0.5], [0.2, 0.75, 0.05], [0.02] * 50])
def test_sequential_ids_split_by_the_weights(weights):
    counts = Counter(arms_under({f"arm-{i}": weight for i, weight in enumerate(weights)}))
    observed = [counts[f"arm-{i}"] for i in range(len(weights))]
    assert chisquare(observed, [weight * len(UNITS) for weight in weights]).pvalue > 0.001


def test_experiments_split_independently():
    pairs = Counter(
        zip(arms_under({"a": 1, "b": 1}, "one"), arms_under({"a": 1, "b": 1}, "two"), strict=True)
    )
    assert chi2_contingency([[pairs[x, y] for y in "ab"] for x in "ab"]).pvalue > 0.001


def test_an_arm_of_weight_zero_is_never_drawn():
    assert set(arms_under({"a": 0, "b": 1e-300, "c": 0})) == {"b"}


@pytest.mark.parametrize(
    "after", [{"a": 1, "b": 1, "c": 2}, {"a": 1, "b": 1, "c": 1, "new": 1}, {"b": 1, "c": 1}]
)
def test_a_change_to_one_arm_moves_only_the_units_that_must_move(after):
    moves = zip(arms_under({"a": 1, "b": 1, "c": 1}), arms_under(after), strict=True)
    gross = Counter((old, new) for old, new in moves if old != new)
    assert not {old for old, _ in gross} & {new for _, new in gross}, "no arm both loses and gains units"


@pytest.mark.parametrize("weights", [{}, {"a": 0}, {"a": -1, "b": 2}, {"a": math.nan}, {"a": math.inf}])
def test_impossible_weights_are_refused(weights):
    with pytest.raises(ValueError, match="weights must be"):
        Lottery("checkout", weights)
