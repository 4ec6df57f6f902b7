"""What a source implies, where the user wrote nothing."""

import pytest

from betastream.definitions.reader import parse_definitions
from tests.posterior.stories import Story

SEGMENT = '[[sources]]\ntopic = "s"\npreset = "segment"\nunit = "userId"\n'
ORDERS = SEGMENT + 'conversions = { "Order Completed" = "buy" }\n'
OUTCOMES = '[[sources]]\ntopic = "t"\nkind = "outcome"\nmetric = { value = "buy" }\n'


@pytest.mark.parametrize(
    ("config", "conversions"),
    [
        (ORDERS, {"buy"}),
        (ORDERS + '[experiments.e.metrics.buy]\nwindow = "1h"', {"buy"}),
        (SEGMENT, {"buy", "other"}),
        (SEGMENT + OUTCOMES, {"other"}),
        (OUTCOMES + "success = true", {"buy"}),
        (OUTCOMES + "success = true\n" + OUTCOMES + "success = false", set()),
        (OUTCOMES + 'success = true\nexperiment = { value = "e" }', {"buy"}),
        (OUTCOMES + 'success = true\nexperiment = { value = "f" }', set()),
        (ORDERS + '[defaults]\nmissing = "exclude"', set()),
        (ORDERS + '[experiments.e]\nmissing = "exclude"', set()),
    ],
)
def test_a_metric_with_only_successes_counts_conversions(config, conversions):
    experiment = parse_definitions(config).experiment("e")
    assert {name for name in ("buy", "other") if experiment.metric(name).missing == "failure"} == conversions


def test_an_analytics_tools_split_is_taken_as_even_and_tested():
    snapshot = Story(ORDERS).enrol(4_000, {"a": 0.1, "b": 0.2}, logged=False, lost={"b": 0.3}).snapshot()
    assert (snapshot["allocation"]["policy"], snapshot["verdict"]["state"]) == ("fixed", "withheld")
    assert "set `weights`" in snapshot["checks"]["sample_ratio"]["message"]


@pytest.mark.parametrize(
    ("settings", "logged", "policy"),
    [
        ("", True, "thompson"),
        ('policy = "top-two"', False, "top-two"),
        ("weights = { a = 0.8, b = 0.2 }", False, "fixed"),
    ],
)
def test_logged_probabilities_and_the_users_settings_win(settings, logged, policy):
    story = Story(f"{settings}\n{ORDERS}").enrol(
        4_000, {"a": 0.1, "b": 0.2}, {"a": 0.8, "b": 0.2}, logged=logged
    )
    assert (story.snapshot()["allocation"]["policy"], story.snapshot()["winner"]) == (policy, "b")
