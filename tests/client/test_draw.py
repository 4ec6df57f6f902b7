import math
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import chi2_contingency, chisquare
from xxhash import xxh64_intdigest

from betastream.client.draw import Lottery, shares_of, split_of

PAGE = Path(__file__).parents[2].joinpath("docs", "client.md").read_text(encoding="utf-8")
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
    rows = [
        line.replace("`", "").split("|")[1:-1]
        for line in PAGE.splitlines()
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


def split(weights):
    return split_of(shares_of({f"arm-{i}": weight for i, weight in enumerate(weights)}))


def test_the_documented_splits_hold():
    rows = re.findall(r"^\| ([\d.]+) \| ([\d.]+) \| (-?\d) \| (-?\d) \| `(\w{8})` \|$", PAGE, re.M)
    assert len(rows) >= 3
    for blue, control, blue_band, control_band, label in rows:
        hashes = (
            xxh64_intdigest(text.encode()) for text in (f"blue\0{blue_band}", f"control\0{control_band}")
        )
        assert (next(hashes) ^ next(hashes)) >> 32 == int(label, 16)
        assert split_of({"control": float(control), "unserved": 0, "blue": float(blue)}) == label


@pytest.mark.parametrize("arms", [2, 3, 10])
def test_weights_in_which_any_share_differs_threefold_never_share_a_split(arms):
    by_split = {}
    for shares in np.random.default_rng(arms).dirichlet([arms / 2] * arms, 3_000):
        by_split.setdefault(split(shares), []).append(shares)
    assert 2 < max((np.max(alike, 0) / np.min(alike, 0)).max() for alike in by_split.values()) <= 3


def test_with_fifty_arms_a_cautious_fallback_a_clear_leader_and_a_dropped_arm_each_have_their_own_split():
    others = [1] * 49
    weights = [[1, *others], [0.3, *others], [0.1, *others], [0, *others], [49, *others], [*others, 49]]
    assert len(set(map(split, weights))) == len(weights)


@pytest.mark.parametrize("arms", [2, 3, 10, 20, 50])
def test_thompson_weights_pass_through_few_splits_in_a_period(arms):
    """Among equal arms, where they wander most. A period is a 32nd of the run, and has 25 snapshots."""
    random, floor = np.random.default_rng(arms), min(0.05, 0.4 / arms)
    noise = random.standard_normal((1_000, arms))
    units, successes, weights, labels = np.zeros(arms), np.zeros(arms), np.full(arms, 1 / arms), []
    for _ in range(32 * 25):
        units += (new := random.multinomial(10 * arms, weights))
        successes += random.binomial(new, 0.1)
        mean = (successes + 1) / (units + 2)
        best = (mean + noise * np.sqrt(mean * (1 - mean) / (units + 3))).argmax(1)
        weights = floor + (1 - arms * floor) * np.bincount(best, minlength=arms) / len(best)
        labels.append(split(weights))
    counts = [len(set(period)) for period in np.reshape(labels, (32, 25))]
    assert np.median(counts) <= 4 and np.mean(np.array(counts) > 8) <= 0.2
