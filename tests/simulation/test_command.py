import json

import pytest
from click.testing import CliRunner

from betastream.cli import main

SMALL = ["--runs", "5", "--units", "3000", "--looks", "10"]


def simulate(*arguments):
    return CliRunner().invoke(main, ["simulate", *SMALL, *arguments])


def report(*arguments):
    return json.loads(simulate(*arguments, "--json").stdout)


def test_a_clear_difference_is_found_and_traffic_follows_it():
    summary = report("--rate", "a=0.1", "--rate", "b=0.3")
    assert (summary["best"], summary["power"]["share"], summary["false_winners"]["share"]) == ("b", 1, 0)
    assert summary["regret"]["mean"] < summary["regret"]["equal_split"] / 3
    assert summary["median_verdict"]["units"] < 3000


def test_the_definitions_set_the_design(tmp_path):
    config = tmp_path / "betastream.toml"
    config.write_text(
        '[experiments.e]\narms = ["a", "b"]\npolicy = "fixed"\n'
        '[experiments.e.metrics.buy]\nmissing = "failure"\nwindow = "1h"\nbetter = "lower"'
    )
    summary = report("--config", str(config), "--rate", "0.4", "--delay", "a=1h")
    assert [arm["rate"] for arm in summary["arms"]] == pytest.approx([0.2, 0.4], abs=1e-4)
    assert (summary["best"], summary["power"]["share"]) == ("a", 1)
    assert summary["regret"]["mean"] == pytest.approx(summary["regret"]["equal_split"])


def test_a_seed_repeats_its_report():
    first, again, other = (
        simulate("--rate", "a=0.1", "--rate", "b=0.12", "--seed", seed).stdout for seed in "112"
    )
    assert first == again != other


def test_equal_rates_have_no_power_to_measure():
    assert "no one arm is best" in simulate("--rate", "a=0.1", "--rate", "b=0.1").stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--rate a=0.1", "needs 2 to 1,000 arms"),
        ("--rate a=0.1 --rate b=12", "from 0 to 1"),
        ("--rate a=0.1 --rate b=nan", "from 0 to 1"),
        ("--rate 0.1 --rate 0.2", "given twice"),
        ("--rate a=0.1 --rate b=0.2 --delay c=1h", "'c' is not one of the arms"),
        ("--rate a=0.1 --rate b=0.2 --delay soon", "expected a duration"),
        ("--rate a=0.1 --rate b=0.8 --drift 2", "above 1"),
    ],
)
def test_a_bad_design_is_refused_with_its_cause(arguments, cause):
    result = simulate(*arguments.split())
    assert result.exit_code != 0
    assert cause in result.stderr
