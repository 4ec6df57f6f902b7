import pytest

from betastream.definitions.reader import load_definitions, parse_definitions
from betastream.definitions.watch import Watch
from betastream.errors import BetastreamError

EXAMPLE = """
[defaults]
prior = [1, 1]
window = "24h"

[experiments.checkout]
arms = ["control", "blue"]
control = "control"
primary = "purchase"
priors = { blue = [2, 40] }
window = "1d 12h"

[experiments.checkout.metrics.purchase]
missing = "failure"
window = "72h"

[experiments.checkout.metrics.refund]
prior = [3, 3]
"""


def test_the_nearest_level_wins():
    definitions = parse_definitions(EXAMPLE)
    checkout = definitions.experiment("checkout")
    hours = [checkout.metric(name).window_ms / 3_600_000 for name in ("purchase", "refund", "undeclared")]
    assert hours == [72, 36, 36]
    assert definitions.experiment("undeclared").metric("purchase").window_ms == 86_400_000
    assert [checkout.metric("purchase").prior_of(arm) for arm in checkout.arms] == [(2, 40), (1, 1)]
    assert checkout.metric("refund").prior_of("blue") == (3, 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[defaults]\n\nwindow = 24\n", "line 3: defaults.window: expected a duration"),
        ('[defaults]\nwindow = "0s"', "line 2: defaults.window: must be longer than zero"),
        ('[defaults]\nwindw = "1h"', "line 2: defaults.windw: unknown setting; did you mean `window`"),
        ("[defaults]\nprior = [\n  0,\n  1,\n]\n", "line 2: defaults.prior: expected two positive numbers"),
        ("[defaults]\nprior = [nan, 1]", "line 2: defaults.prior"),
        ("[defaults]\nprior = [inf, 1]", "line 2: defaults.prior"),
        ('[experiments.e]\narms = ["a"]\ncontrol = "b"', "line 3: experiments.e.control: 'b' is not one of"),
        ('[experiments.e]\narms = [1, "1"]', "line 2: experiments.e.arms: lists a name twice"),
        ('[experiments.e]\n[experiments.e.metrics.m]\nmissing = "fail"', "line 3: .*'exclude' or 'failure'"),
        ("[experiment.e]\n", "line 1: experiment: unknown setting; did you mean `experiments`"),
        ("[defaults]\nwindow = 24h", "line 2"),
        ("[defaults]\nprior = [1,", "line 2"),
    ],
)
def test_a_bad_file_is_refused_with_its_line_and_cause(text, message):
    with pytest.raises(BetastreamError, match=message):
        parse_definitions(text)


def test_a_file_saved_on_windows_has_the_same_stamp(tmp_path):
    path = tmp_path / "betastream.toml"
    path.write_bytes(("# a comment" + EXAMPLE).replace("\n", "\r\n").encode("utf-8-sig"))
    assert load_definitions(path).stamp() == parse_definitions(EXAMPLE).stamp()
    assert parse_definitions(EXAMPLE.replace("72h", "71h")).stamp() != parse_definitions(EXAMPLE).stamp()


def test_a_half_saved_file_is_never_acted_on_and_a_bad_one_is_refused_once(tmp_path):
    path = tmp_path / "betastream.toml"
    path.write_text("")
    watch = Watch(path)
    path.write_text(EXAMPLE[: EXAMPLE.index("[experiments")])
    assert watch.poll() is None
    path.write_text(EXAMPLE)
    assert [watch.poll(), watch.poll(), watch.poll()] == [None, parse_definitions(EXAMPLE), None]

    path.unlink()
    assert watch.poll() is None
    with pytest.raises(BetastreamError, match="cannot read"):
        watch.poll()
    assert watch.poll() is None
