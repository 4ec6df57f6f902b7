"""`replay` over files of events."""

import csv
import gzip
import io
import json
import os
import pty
import subprocess
import sys
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet
import pytest

from betastream.model import limits
from tests import generate, reference

TEN, ELEVEN = "2026-03-02T10:00:00Z", "2026-03-02T11:00:00Z"
HEADINGS = {
    "assignments": ["experiment", "unit", "arm", "timestamp", "probability", "group", "withdrawn"],
    "outcomes": ["unit", "success", "experiment", "metric", "timestamp", "arm", "correction"],
}


def assigned(unit, **more):
    return {"experiment": "e", "unit": unit, "arm": "a", **more}


def won(unit, **more):
    return {"unit": unit, "success": True, **more}


def as_jsonl(events, headings):
    return "".join(json.dumps(event) + "\n" for event in events).encode()


def as_csv(events, headings):
    text = io.StringIO()
    writer = csv.DictWriter(text, headings)
    writer.writeheader()
    writer.writerows(events)
    return text.getvalue().encode()


def as_parquet(events, headings):
    def column(heading):
        values = [event.get(heading) for event in events]
        if heading == "timestamp":
            return pa.array(map(reference.time_of, events), pa.timestamp("ms", "Asia/Tokyo"))
        if heading == "probability":
            return pa.array(values, pa.float32())
        if heading in ("success", "withdrawn", "correction"):
            return pa.array([None if value is None else bool(value) for value in values], pa.bool_())
        return pa.array([reference.text(event, heading) for event in events], pa.string()).dictionary_encode()

    return parquet_of({heading: column(heading) for heading in headings})


def parquet_of(columns):
    data = io.BytesIO()
    pyarrow.parquet.write_table(pa.table(columns), data)
    return data.getvalue()


@pytest.fixture
def replay_scenario(replay, write):
    def run(scenario, spell, pack=bytes):
        files = [
            f"--{kind}={write(kind, pack(spell(getattr(scenario, kind), headings)))}"
            for kind, headings in HEADINGS.items()
        ]
        result = replay(*files, "--config", write("c.toml", scenario.config), "--as-of", scenario.as_of_ms)
        assert result.status == 0, result.err
        return result.counts

    return run


@pytest.mark.parametrize("spell", [as_jsonl, as_csv, as_parquet])
@pytest.mark.parametrize("case", generate.worked_cases(), ids=lambda case: case.name)
def test_worked_case(replay_scenario, case, spell):
    assert generate.pick(replay_scenario(case, spell), case.expect) == case.expect


@pytest.mark.parametrize("spell", [as_jsonl, as_csv, as_parquet])
@pytest.mark.parametrize("seed", range(20))
def test_every_format_agrees_with_the_reference_gzipped_or_not(replay_scenario, seed, spell):
    scenario = generate.scenario(seed, record_times=False)
    assert (
        replay_scenario(scenario, spell, gzip.compress if seed % 2 else bytes)
        == scenario.until_as_of().counts()
    )


def test_bad_rows_are_named_the_rest_is_counted_and_every_row_is_accounted_for(replay_events):
    run = replay_events(
        [assigned("u", timestamp=TEN), "{broken", " ", assigned("v", timestamp=ELEVEN), {"unit": "w"}],
        [
            won("u", timestamp=TEN),
            won("u", timestamp=TEN),
            won("x", timestamp=TEN),
            won("u", success="maybe"),
        ],
        "--as-of=2026-03-02T10:30:00Z",
    )
    assert (run.status, run.by_arm("units", "successes")) == (1, {"a": (1, 1)})
    assert [line.partition(":")[0] for line in run.err.splitlines()[:3]] == [
        "a.jsonl, line 2",
        "a.jsonl, line 5",
        "o.jsonl, line 4",
    ]
    assert "a.jsonl: 5 rows: 1 accepted, 1 left out as dated after the as-of time, 1 blank, 2 bad" in run.err
    assert "o.jsonl: 4 rows: 3 accepted, 1 bad" in run.err
    assert "match no enrolment, and count nowhere: 1" in run.err
    assert "repeat another, and count once: 1" in run.err


@pytest.mark.parametrize(
    ("missing", "expected"), [("exclude", (2, 0, 1, 0, 0)), ("failure", (2, 1, 0, 0, 0))]
)
@pytest.mark.parametrize("window", ["1s", "36500d"])
def test_with_no_times_every_outcome_is_in_time_and_every_window_closed(
    replay_events, missing, expected, window
):
    run = replay_events(
        [assigned(unit) for unit in "uvw"],
        [won("u"), won("v", experiment="e")],
        f"--missing={missing}",
        f"--window={window}",
    )
    assert (run.status, run.by_arm("successes", "failures", "missing", "pending", "late")) == (
        0,
        {"a": expected},
    )


def test_among_dated_rows_only_an_outcome_that_names_its_experiment_may_be_undated(replay_events):
    run = replay_events(
        [assigned("w"), assigned("u", timestamp=TEN), assigned("v", timestamp=TEN)],
        [won("u", experiment="e"), won("v")],
        "--missing=failure",
    )
    assert (run.status, run.by_arm("units", "successes", "late")) == (1, {"a": (2, 1, 0)})
    assert "a.jsonl, line 1: it has no time" in run.err
    assert "o.jsonl, line 2: it has no time" in run.err


def test_a_date_in_a_later_file_makes_the_undated_rows_before_it_bad(replay_events):
    run = replay_events([assigned("u")], [won("u", timestamp=TEN)])
    assert (run.status, run.counts) == (1, {})
    assert "a.jsonl: 1 row: 0 accepted, 1 bad" in run.err


def test_events_in_the_future_are_left_out_unless_the_as_of_time_is_later_still(replay_events):
    events = [assigned("u", timestamp=TEN), *(assigned(unit, timestamp="2099-01-01") for unit in "vw")]
    today = replay_events(events, [])
    assert (today.status, today.by_arm("units")) == (0, {"a": (1,)})
    assert "ahead of the clock (the first is a.jsonl, line 2)" in today.err
    assert replay_events(events, [], "--as-of=2200-01-01").by_arm("units") == {"a": (3,)}


def test_a_line_too_long_is_one_bad_row_and_later_lines_keep_their_numbers(replay_events):
    huge = assigned("v", padding="x" * 3 * limits.RECORD_BYTES)
    run = replay_events([assigned("u"), huge, assigned("w"), "?"], [])
    assert run.by_arm("units") == {"a": (2,)}
    assert "line 2: the line is longer" in run.err
    assert "line 4: " in run.err


def test_json_lines_as_windows_saves_them(replay, write):
    text = "\ufeff" + "\r\n".join(json.dumps(assigned(unit)) for unit in "uv")
    assert replay("--assignments", write("a.jsonl", text)).by_arm("units") == {"a": (2,)}
    wide = write("wide.jsonl", text[1:].encode("utf-16"))
    assert "--encoding" in replay("--assignments", wide).err
    assert replay("--assignments", wide, "--encoding=utf-16").by_arm("units") == {"a": (2,)}


def test_standard_input_and_several_files(replay, write):
    piped = gzip.compress(as_parquet([assigned("u", timestamp=TEN)], HEADINGS["assignments"]))
    other = write("a.jsonl", [assigned("v", timestamp=TEN)])
    assert replay("--assignments=-", "--assignments", other, stdin=piped).by_arm("units") == {"a": (2,)}


@pytest.mark.parametrize("spell", [as_jsonl, as_csv])
def test_options_name_the_columns_of_a_warehouse_export(replay, write, spell):
    seen = [{"user": 1, "variant": "a", "at": TEN}, {"user": 2, "variant": "b", "at": TEN}]
    orders = [{"user": 1.0, "state": "paid", "at": ELEVEN}, {"user": 2, "state": None, "at": ELEVEN}]
    run = replay(
        *(
            "--assignments",
            write("a", spell(seen, seen[0])),
            "--outcomes",
            write("o", spell(orders, orders[0])),
        ),
        *("--experiment=e", "--unit-column=user", "--arm-column=variant", "--time-column=at"),
        *("--outcome-column=state", "--success=paid"),
    )
    assert (run.status, run.by_arm("successes", "missing")) == (0, {"a": (1, 0), "b": (0, 1)})
    assert "1 skipped as holding no outcome" in run.err


def test_parquet_keeps_its_types_and_names_bad_rows_by_number(replay, write):
    old = datetime(1969, 7, 20, 20, 17, 0, 999, UTC)
    columns = {"unit": [1, 2, None], "arm": [0.0, 1.0, 1.0], "success": [1.0, float("nan"), 0.0]}
    table = write("t.parquet", parquet_of(columns | {"timestamp": [old] * 3}))
    run = replay("--table", table, "--as-of=1969-07-20T20:17:00Z")
    assert run.by_arm("successes", "pending") == {"0": (1, 0), "1": (0, 1)}
    assert "t.parquet, row 3: `unit` is required" in run.err


def test_a_dump_of_a_topic_is_read_by_its_sources(replay, write):
    config = '[[sources]]\ntopic = "web"\npreset = "segment"\nunit = "userId"\nconversions = ["Paid"]\n'
    viewed = {"event": "Experiment Viewed", "properties": {"experiment_id": "e", "variation_id": "a"}}
    dump = [
        {"type": "track", "userId": "u", "event": "Scrolled", "timestamp": TEN},
        {"type": "track", "userId": "u", "timestamp": TEN, **viewed},
        {"type": "track", "userId": "v", **viewed},
        {"type": "track", "userId": "u", "event": "Paid", "timestamp": ELEVEN},
    ]
    run = replay("--config", write("c.toml", config), "--events", write("web.jsonl", dump))
    assert run.by_arm("units", "successes") == {"a": (1, 1)}
    assert "web.jsonl, line 3: it has no time" in run.err
    assert "4 rows: 2 accepted, 1 skipped as matching no source, 1 bad" in run.err


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (
            "a.jsonl.gz",
            gzip.compress(as_jsonl(map(assigned, range(99)), None))[:-20],
            "cannot read a.jsonl.gz",
        ),
        ("a.parquet", b"PAR1 and no more", "cannot read a.parquet"),
        ("a.xlsx", b"PK\x03\x04", "cannot read a.xlsx"),
        ("a.json", json.dumps([assigned("u")], indent=2), "one JSON array"),
        ("a.csv", "experiment,user,arm\ne,u,a\n", "no column is headed 'unit'"),
        ("a.csv", "experiment,unit,arm,arm\ne,u,a,b\n", "2 columns are headed 'arm'"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_a_file_that_cannot_be_read_gives_one_line_and_no_counts(replay, write, name, content, cause):
    run = replay("--assignments", write(name, content))
    assert (run.status, run.out, len(run.err.splitlines())) == (1, "", 1)
    assert cause in run.err


def test_a_terminal_shows_a_progress_bar(write):
    ours, theirs = pty.openpty()
    command = [
        sys.executable,
        "-m",
        "betastream",
        "replay",
        "--assignments",
        write("a.jsonl", [assigned("u")]),
    ]
    subprocess.run(
        command, stdout=subprocess.DEVNULL, stderr=theirs, env=os.environ | {"TERM": "xterm"}, check=True
    )
    shown = os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)
    assert b"100%" in shown
