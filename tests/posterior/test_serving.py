"""`serve`, `serve_winner` and `traffic`, and which edits release what has been claimed."""

import msgspec
import pytest

from betastream.errors import BetastreamError
from betastream.model import digest
from betastream.posterior.deciding.claims import Claims
from betastream.render.terminal import render
from tests.posterior.stories import Story, definitions, from_counts, weights
from tests.posterior.test_endings import CLEAR, GUARDED, statuses

ARMS = 'arms = ["a", "b"]\ncontrol = "a"\n'
SHIP = ARMS + "serve_winner = true\n"
LONG_AGO = "from = 2001-01-01T00:00:00Z, to = 2001-01-02T00:00:00Z"


def serve(snapshot):
    return snapshot["allocation"]["serve"]


def restarted(story, settings):
    """The snapshot of a worker that has the stored claims and these settings. The counts stay."""
    ledger = story.engine._ledger
    ledger.claims["e"] = msgspec.json.decode(msgspec.json.encode(ledger.claims["e"]), type=Claims)
    ledger.define(definitions(f'window = "1h"\n{settings}'))
    return story.snapshot()


@pytest.mark.parametrize("policy", ["thompson", "fixed"])
def test_serve_takes_all_the_weight_and_changes_no_judgement(policy):
    settings, counts = ARMS + f'policy = "{policy}"\n', {"a": (100, 900), "b": (200, 800)}
    plain, served = from_counts(settings, **counts), from_counts(settings + 'serve = "a"', **counts)
    assert (serve(plain), serve(served), weights(served)) == (None, "a", [1, 0])
    assert all(served[key] == plain[key] for key in ("winner", "checks", "metrics"))
    assert digest.running(served) == {"a", "b"}
    shapes = digest.mab_shapes(served, digest.primary_arms(served))
    assert shapes == {"a": {"alpha": 1000, "beta": 1}, "b": {"alpha": 1, "beta": 1000}}


def test_an_arm_that_nobody_has_logged_can_be_served():
    assert weights(from_counts('serve = "c"', a=(10, 90), b=(20, 80))) == [0, 0, 1]


@pytest.mark.parametrize(
    ("settings", "served"),
    [(ARMS, None), (SHIP, "b"), (ARMS + "archived = true", "b"), (SHIP + 'serve = "a"', "a")],
)
def test_a_winner_is_served_only_where_that_is_asked_for(settings, served):
    story = Story(ARMS).enrol(4_000, CLEAR)
    story.snapshot()
    assert serve(restarted(story, settings)) == served


def test_a_served_winner_outlasts_its_evidence_until_the_definitions_change():
    story = Story(SHIP).enrol(60, CLEAR)
    assert serve(story.snapshot()) is None
    assert serve(story.enrol(2_000, CLEAR).snapshot()) == "b"
    later = story.enrol(8_000, {"a": 0.2, "b": 0.1}).snapshot()
    assert (later["winner"], serve(later)) == (None, "b")
    assert serve(restarted(story, SHIP + 'serve = "a"')) == "a"
    assert serve(restarted(story, SHIP + "traffic = 0.5")) == "b"
    assert serve(restarted(story, SHIP + "error_rate = 1e-9")) != "b"


def test_the_control_is_served_once_the_winner_turns_harmful():
    story = Story(SHIP + 'primary = "default"\n' + GUARDED.replace("'failure'", "'exclude'"))
    story.enrol(2_000, CLEAR)
    in_b = [event["unit"] for kind, event in story.unsent if event.get("arm") == "b"]
    assert serve(story.snapshot()) == "b"
    for unit in range(2_000):
        crashed = unit in in_b[::2] or unit % 50 == 0
        story.send("outcome", unit, story.now_ms - 3_600_000 + unit * 1_800, metric="crash", success=crashed)
    snapshot = story.snapshot()
    assert (statuses(snapshot)[1], serve(snapshot), weights(snapshot)) == ("harmful", "a", [1, 0])


@pytest.mark.parametrize(
    ("edit", "is_released"),
    [
        ('serve = "a"', False),
        ("traffic = 0.1", False),
        (f'ignore = [{{ {LONG_AGO}, kind = "outcome", metric = "other" }}]', False),
        (f"ignore = [{{ {LONG_AGO} }}]", True),
        ("start = 2001-01-01T00:00:00Z", True),
        ("end = 2099-01-01T00:00:00Z", True),
    ],
)
def test_claims_rest_on_which_events_count_and_not_on_who_is_served(edit, is_released):
    story = Story(ARMS).enrol(4_000, CLEAR)
    story.snapshot()
    before = story.engine._ledger.claims["e"]
    restarted(story, ARMS + edit)
    assert (story.engine._ledger.claims["e"].basis != before.basis) == is_released


def test_weights_that_are_held_are_those_from_before_serve():
    story = Story(ARMS).enrol(4_000, {"a": 0.1, "b": 0.105})
    before = weights(story.snapshot())
    assert weights(restarted(story, ARMS + 'serve = "a"')) == [1, 0]
    story.enrol(2_000, CLEAR, silent={"a": 1, "b": 1})
    after = restarted(story, ARMS)
    assert (after["allocation"]["basis"], weights(after)) == ("held", before)


def test_the_snapshot_and_the_terminal_say_what_is_left_out():
    settings = f'traffic = 0.25\nend = 2099-01-01T00:00:00Z\nignore = [{{ {LONG_AGO}, kind = "outcome" }}]'
    snapshot = from_counts(ARMS + settings, a=(1, 9), b=(2, 8))
    assert (snapshot["start"], snapshot["end"]) == (None, "2099-01-01T00:00:00.000Z")
    assert snapshot["ignored"] == [
        {
            "from": "2001-01-01T00:00:00.000Z",
            "to": "2001-01-02T00:00:00.000Z",
            "kind": "outcome",
            "metric": None,
        }
    ]
    for line in (
        "25% of units take part. The rest get a.",
        "before 2099-01-01",
        "Ignored: outcomes from 2001",
    ):
        assert line in render(snapshot)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (ARMS + 'serve = "c"', "serve: 'c' is not one of the arms: a, b"),
        (ARMS + "serve = true", "serve: expected the name of an arm"),
        (ARMS + "traffic = 50", "traffic: expected a share from 0 to 1"),
        (ARMS + "traffic = nan", "traffic: expected a share from 0 to 1"),
        ("traffic = 0.5", "traffic: needs `control`"),
    ],
)
def test_settings_that_cannot_hold_are_refused(settings, message):
    with pytest.raises(BetastreamError, match=message):
        definitions(settings)
