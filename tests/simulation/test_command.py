import json

import pytest
from click.testing import CliRunner

from betastream.cli import main

SMALL = ["--runs", "5", "--looks", "10"]


def simulate(*arguments, units="3000"):
    size = ["--units", units] if units else []
    return CliRunner().invoke(main, ["simulate", *SMALL, *size, *arguments])


def report(*arguments, **size):
    return json.loads(simulate(*arguments, "--json", **size).stdout)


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


def design(tmp_path, settings):
    config = tmp_path / "betastream.toml"
    config.write_text(f'[experiments.e]\narms = ["a", "b"]\npolicy = "fixed"\n{settings}')
    return "--config", str(config)


def test_a_run_that_stops_at_its_verdict_has_only_the_regret_up_to_there():
    whole, stopped = (report("--rate", "a=0.1", "--rate", "b=0.3", *stop) for stop in ([], ["--stop"]))
    assert stopped["mean_units"] == whole["mean_units"] < 1500
    assert stopped["regret"]["equal_split"] == pytest.approx(0.1 * stopped["mean_units"])
    assert stopped["regret"]["mean"] < whole["regret"]["mean"]
    assert sum(arm["traffic"] for arm in stopped["arms"]) == pytest.approx(1)


def test_the_lift_is_covered_through_a_weekly_cycle():
    cycle = ["--weekend", "0.5", "--duration", "14d"]
    summary = report("--rate", "blue=0.33", "--rate", "control=0.3", *cycle, "--runs", "20")
    assert summary["control"] == "control"
    assert summary["regret"]["equal_split"] == pytest.approx(3000 * 0.015 * 6 / 7, rel=0.01)
    assert min(summary["lift_coverage"].values()) >= 0.85


def test_a_planned_size_is_enrolled_and_followed_until_it_has_settled(tmp_path):
    planned = design(tmp_path, 'planned_units = 1000\nmissing = "failure"')
    summary = report(*planned, "--rate", "0.2", "--delay", "1h", units=None)
    assert summary["units"] == summary["median_verdict"]["units"] == 1000
    assert summary["endings"]["inconclusive"] >= 0.8
    assert "more than the experiment's `planned_units`" in simulate(*planned, "--rate", "0.2").stderr


def test_equal_arms_end_as_equivalent_within_a_margin(tmp_path):
    summary = report(*design(tmp_path, "margin = 0.3"), "--rate", "0.5", "--stop")
    assert summary["endings"]["equivalent"] == 1
    assert summary["mean_units"] < 3000


def test_the_size_for_a_power_is_near_that_of_a_single_look(tmp_path):
    planned = design(tmp_path, "planned_units = 100")
    rates = ["--rate", "a=0.2", "--rate", "b=0.3"]
    summary = report(*planned, *rates, "--power", "0.8", "--runs", "20", "--looks", "3", units=None)
    assert summary["power"]["share"] >= 0.8
    assert 0.7 * 588 < summary["units"] < 1.7 * 588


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
        ("--rate a=0.1 --rate b=0.8 --weekend 2", "above 1"),
        ("--rate a=0.1 --rate b=0.2 --power 80", "below 1"),
        ("--rate a=0.1 --rate b=0.2 --power 0.8 --units 100", "leave out --units"),
        ("--rate a=0.1 --rate b=0.1 --power 0.8", "several share the best rate"),
        ("--rate a=0.1 --rate b=0.1001 --power 0.8", "more than 10,000,000 units"),
    ],
)
def test_a_bad_design_is_refused_with_its_cause(arguments, cause):
    result = simulate(*arguments.split(), units=None)
    assert result.exit_code != 0
    assert cause in result.stderr


def test_several_processes_give_the_report_of_one(monkeypatch):
    rates = "--rate", "a=0.1", "--rate", "b=0.15"
    alone = report(*rates)
    monkeypatch.setattr("os.process_cpu_count", lambda: 2)
    monkeypatch.setattr("betastream.simulation.runner._LOOKS_A_PROCESS", 1)
    assert report(*rates) == alone
