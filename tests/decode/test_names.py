import pytest

from betastream.decode.names import Names
from betastream.definitions.reader import parse_definitions
from betastream.model import limits
from tests.decode.decoding import ASSIGNMENT, OUTCOME, assignment, decode, decoder_for, facts_in, reasons


@pytest.fixture
def two_of_each(monkeypatch):
    for limit in ("EXPERIMENTS", "ARMS", "METRICS", "GROUPS"):
        monkeypatch.setattr(limits, limit, 2)


def refused(names, topic, field, values, **fixed):
    base = (ASSIGNMENT if topic == "assignments" else OUTCOME) | fixed
    decoded = decode(topic, [base | {field: value} for value in values], decoder=decoder_for(names=names))
    return [values[index] for index, reason in reasons(decoded).items() if reason == "too_many_names"]


def names_for(config=""):
    return Names(parse_definitions(config))


@pytest.mark.parametrize(
    ("topic", "field"),
    [("assignments", "arm"), ("assignments", "group"), ("outcomes", "metric"), ("outcomes", "arm")],
)
def test_past_a_limit_new_names_are_refused_and_only_that_experiment_is_incomplete(two_of_each, topic, field):
    names = names_for()
    assert refused(names, topic, field, ["x", "y", "z", "x", "z"], experiment="e") == ["z", "z"]
    assert refused(names, topic, field, ["z"], experiment="other") == []
    assert refused(names, topic, field, ["y", "z"], experiment="e") == ["z"]
    assert names.incomplete("e")
    assert not names.incomplete("other")


def test_a_declared_name_is_admitted_past_the_limit_even_by_an_edit(two_of_each):
    names = names_for()
    assert refused(names, "assignments", "arm", ["x", "y", "z"]) == ["z"]
    names.definitions = parse_definitions('experiments.e.arms = ["z"]')
    assert refused(names, "assignments", "arm", ["x", "y", "z", "w"]) == ["w"]


def test_metrics_that_name_no_experiment_share_one_limit_and_may_be_anyones(two_of_each):
    names = names_for("[experiments.e.metrics.purchase]")
    assert refused(names, "outcomes", "metric", ["x", "y", "z", "purchase", "default"]) == ["z"]
    assert names.incomplete("e")


def test_archiving_an_experiment_frees_its_place(two_of_each):
    names = names_for()
    assert refused(names, "assignments", "experiment", ["x", "y", "z"]) == ["z"]
    assert not names.incomplete("x")
    names.definitions = parse_definitions("experiments.x.archived = true")
    assert refused(names, "assignments", "experiment", ["x", "y", "z", "w"]) == ["w"]


def test_there_is_a_limit_on_all_names_together(monkeypatch):
    monkeypatch.setattr(limits, "NAMES", 2)
    assert refused(names_for(), "assignments", "experiment", ["x", "y", "z"]) == ["z"]


def test_a_rejected_record_uses_up_no_name(two_of_each):
    names = names_for()
    assert refused(names, "assignments", "arm", ["p", "q", "r"], timestamp="never") == []
    assert names.drain() == []
    assert refused(names, "assignments", "group", ["g", "h"]) == []
    assert refused(names, "assignments", "arm", ["new"], group="one too many") == ["new"]
    assert refused(names, "assignments", "arm", ["b", "new"]) == ["new"]


def test_workers_learn_what_others_admitted_and_refused(two_of_each):
    one, other = names_for(), names_for()
    refused(one, "assignments", "arm", ["x", "y", "z"])
    other.learn(one.drain())
    assert other.incomplete("e")
    assert refused(other, "assignments", "arm", ["z", "y"]) == ["z"]
    assert one.drain() == other.drain() == []


@pytest.mark.parametrize("field", ["arm", "experiment"])
def test_a_flood_of_unique_names_is_bounded_and_spares_other_experiments(monkeypatch, field):
    monkeypatch.setattr(limits, "EXPERIMENTS", 1_000)
    names = names_for()
    decoder = decoder_for(names=names)
    healthy = ASSIGNMENT | {"experiment": "healthy"}
    first = decode("assignments", [healthy], decoder=decoder)
    for batch in range(70):
        flood = [ASSIGNMENT | {field: f"{batch}-{number}"} for number in range(1_000)]
        last = decode("assignments", [healthy, *flood], decoder=decoder)
    assert facts_in(first) == facts_in(last) == [assignment("healthy", "u", "a")]
    assert len(last.blocks[0].names) < 55_000
    assert len(names.drain()) < 2_010
    assert not names.incomplete("healthy")
