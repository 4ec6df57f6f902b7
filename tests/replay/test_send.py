"""`send`: what it writes counts as the files do, and nothing is written without a yes."""

import json
import tempfile

import pytest

from betastream.cli.file_options import files_of
from betastream.cli.replay import command
from betastream.definitions.reader import load_definitions
from betastream.replay.dating import Dating
from betastream.replay.reading import Reading
from betastream.send.backfill import Spool, gather
from tests import generate
from tests.replay.test_replay import HEADINGS, as_csv, as_jsonl
from tests.support import create_topic, list_topics, read_topic

NOW_MS = 1_800_000_000_000


@pytest.fixture
def spooled(write):
    """The options that name the files which `send` would write."""

    def spool(*arguments):
        options = command.make_context("send", list(arguments)).params
        definitions = load_definitions(options["config"])
        reading = Reading(files_of(options, definitions), definitions, Dating(NOW_MS, NOW_MS), NOW_MS, print)
        with tempfile.TemporaryFile() as assignments, tempfile.TemporaryFile() as outcomes:
            spools = {"assignment": Spool(assignments), "outcome": Spool(outcomes)}
            gather(reading.batches(with_originals=True), spools)
            for each in spools.values():
                each.file.seek(0)
            return [f"--{kind}s={write(f'{kind}.jsonl', each.file.read())}" for kind, each in spools.items()]

    return spool


def events_in(option):
    with open(option.partition("=")[2]) as file:
        return list(map(json.loads, file))


@pytest.mark.parametrize("spell", [as_jsonl, as_csv])
@pytest.mark.parametrize("seed", range(6))
def test_what_is_sent_gives_the_counts_of_the_reference(spooled, replay, write, seed, spell):
    scenario = generate.scenario(seed, record_times=False)
    files = [f"--{kind}={write(kind, spell(getattr(scenario, kind), HEADINGS[kind]))}" for kind in HEADINGS]
    run = replay(*spooled(*files), "--config", write("c.toml", scenario.config), "--as-of", scenario.as_of_ms)
    assert (run.status, run.counts) == (0, scenario.until_as_of().counts())


def test_a_tables_undated_outcome_is_dated_at_its_enrolment_and_an_overruled_one_is_left_out(spooled, write):
    content = "unit,arm,success,timestamp\n7,a,0,13/01/2026 10:30\n7,a,1,20/01/2026\n8,b,,13/01/2026\n"
    assignments, outcomes = map(events_in, spooled("--table", write("t.csv", content), "--repeats=last"))
    assert len(assignments) == 3
    won = {"unit": "7", "success": True, "experiment": "t"}
    assert outcomes == [won | {"timestamp": "2026-01-13T10:30:00.000Z"}]


def test_of_a_rows_versions_only_the_latest_is_sent(spooled, write):
    config = '[[sources]]\ntopic = "t"\npreset = "debezium"\nkind = "outcome"\nhas = "after.success"\n'
    changes = [(1, 30, True), (1, 10, False), (2, 10, True), (2, 20, None), (3, 10, False)]
    dump = [
        {
            "op": "u",
            "source": {"ts_ms": at},
            "after": {"id": row, "unit": row, "success": won, "timestamp": 9**9},
        }
        for row, at, won in changes
    ]
    _, outcomes = spooled("--config", write("c.toml", config), "--events", write("t.jsonl", dump))
    assert [(each["unit"], each["success"]) for each in events_in(outcomes)] == [(1, True), (3, False)]


def test_it_shows_what_it_will_send_and_writes_only_after_a_yes(betastream, write, brokers, name):
    rows = "".join(f"u{number},{'ab'[number % 2]},{number % 5 // 4},2026-01-05\n" for number in range(5_000))
    write("trial.csv", f"unit,arm,success,timestamp\n{rows}undefined,a,1,2026-01-05\n")
    send = "send", "--brokers", brokers, "--name", name, "--table=trial.csv"
    assert "there is no topic" in betastream(*send, "--yes").err
    assert not any(topic.startswith(name) for topic in list_topics(brokers))
    for kind in HEADINGS:
        create_topic(brokers, f"{name}.{kind}", 2)

    refused = betastream(*send, stdin="n\n")
    assert f"5,000 assignments to {name}.assignments, dated 2026-01-05" in refused.out
    assert "1,000  experiment 'trial', metric 'default', successes" in refused.out
    assert betastream(*send, stdin="").status == refused.status == 1
    assert (
        "has no ids" in betastream(*send[:-1], "--table", write("t.csv", "arm,success\na,1\n"), "--yes").err
    )

    sent = betastream(*send, stdin="y\n")
    assert (sent.status, sent.out.splitlines()[-1]) == (1, "Sent 10,000 events.")
    for kind in HEADINGS:
        values = [record.value for record in read_topic(brokers, f"{name}.{kind}")]
        assert len(values) == 5_000
        write(kind, b"\n".join(values))
    run = betastream("replay", "--json", "--assignments=assignments", "--outcomes=outcomes")
    assert run.by_arm("units", "successes") == {"a": (2_500, 500), "b": (2_500, 500)}
