"""`replay --table`: a row for each unit, as people save it."""

import pytest

from betastream.model import limits

CLEAN = """\
patient_id,arm,cured,enrolled,seen,notes
1,drug,1,2026-01-13,2026-01-14,fine
2,drug,0,2026-01-02,2026-02-01,
3,drug,NA,2026-01-03,NA,lost
4,placebo,1,2026-01-04,2026-01-05,
5,placebo,,2026-01-05,,
"""
OPTIONS = (
    *("--unit-column=patient_id", "--outcome-column=cured", "--window=7d"),
    *("--time-column=enrolled", "--outcome-time-column=seen"),
)
FIELDS = ("successes", "failures", "missing", "late", "early")
EXPECTED = {"drug": (1, 1, 1, 1, 0), "placebo": (1, 0, 1, 0, 0)}


def each_line(change):
    return "".join(change(line) + "\n" for line in CLEAN.splitlines())


SAVED = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "semicolons": CLEAN.replace(",", ";").replace("fine", "fine, thanks"),
    "tabs": CLEAN.replace(",", "\t"),
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "headings as words": CLEAN.replace("patient_id,arm", " Patient ID ,ARM"),
    "yes and no": CLEAN.replace("drug,1", "drug,Yes").replace("drug,0", "drug,FALSE").replace("o,1", "o,1.0"),
    "blank rows": CLEAN.replace("\n3", "\n\n  \n,,,,,\n,,\n3") + "\n\n",
    "title": 'sep=,\n"Trial 7; arm, cured\n\n' + CLEAN,
    "spaces and quotes": each_line(lambda line: ", ".join(f'"{cell}"' for cell in line.split(","))),
    "no-break spaces": CLEAN.replace("drug,1", "drug\xa0, 1"),
    "last column empty": each_line(lambda line: line + ","),
    "two files joined": CLEAN.replace("\n4", "\n" + CLEAN.splitlines()[0] + "\n4"),
    "notes of several lines": CLEAN.replace("fine", '"fine\n6,drug,1,2026-01-13,2026-01-14,x"'),
    "other bytes in a column not read": CLEAN.replace("fine", "très bien").encode("cp1252"),
}


@pytest.mark.parametrize("way", SAVED)
def test_however_it_is_saved_the_counts_are_the_same(table, way):
    run = table(SAVED[way], *OPTIONS)
    assert (run.status, run.by_arm(*FIELDS)) == (0, EXPECTED)


@pytest.mark.parametrize(
    ("cell", "style"),
    [
        *(
            (cell, None)
            for cell in ["31/01/2026 14:05", "1/31/26 2:05 PM", "31.1.2026 14:05:00", "2026/01/31 14:05"]
        ),
        *((cell, None) for cell in ["31 Jan 2026 14:05", "31-JAN-26 14:05", "31JAN2026:14:05:00"]),
        *((cell, None) for cell in ["January 31st, 2026 2:05pm", "Sat, 31 Jan 2026 15:05:00 +0100"]),
        ("2026-01-31 14:05:00.000 UTC", None),
        ("46053.586806", "serial"),
        ("24137.586806", "sas"),
        ("2085487500", "sas"),
        ("26/01/31 14:05", "year-first"),
        ("Saturday, January 31, 2026 15:05 GMT+0100", None),
    ],
)
def test_a_time_in_another_spelling_is_the_same_instant(table, cell, style):
    content, options = f"arm;success;timestamp\na;1;{cell}\n", [f"--dates={style}"] if style else []
    assert table(content, *options, "--as-of=2026-01-31T14:05:00Z").by_arm("units") == {"a": (1,)}
    before = table(content, *options, "--as-of=2026-01-31T14:04:59.999Z")
    assert (before.status, before.counts) == (0, {})


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["01/01/2026", "01/02/2026"], "day and month are ambiguous in '01/02/2026' (trial.csv, line 3)"),
        (["13/01/2026", "01/13/2026"], "the dates disagree"),
        (["46053"], "--dates serial"),
        (["26-01-31"], "may be the year"),
        (["20260131"], "--dates year-first"),
    ],
)
def test_dates_that_can_be_read_in_two_ways_stop_the_run(table, cells, cause):
    run = table("arm,success,timestamp\n" + "".join(f"a,1,{cell}\n" for cell in cells))
    assert (run.status, run.out) == (1, "")
    assert cause in run.err


def test_a_sas_day_is_not_read_as_a_serial_date_sixty_years_early(table):
    run = table("arm,success,timestamp\na,1,24137\n", "--dates=serial")
    assert (run.status, run.out) == (1, "")
    assert "give --dates sas" in run.err


def test_only_real_days_and_month_names_are_read(table):
    cells = ["3 Sept 2025", "3rd September 25", "3 Junk 2025", "Sep 2025", "31 Sep 2025", "3 Sep 2025 25:00"]
    run = table("arm,success,timestamp\n" + "".join(f"a,1,{cell}\n" for cell in cells))
    assert "2 accepted, 4 bad" in run.err


@pytest.mark.parametrize(
    ("other", "options", "units"),
    [
        ("02/02/2026", ["--dates=day-first"], 0),
        ("02/02/2026", ["--dates=month-first"], 1),
        ("13/02/2026", [], 0),
        ("02/13/2026", [], 1),
    ],
)
def test_an_option_or_another_date_settles_day_and_month(table, other, options, units):
    run = table(f"arm,success,timestamp\na,1,01/02/2026\na,1,{other}\n", *options, "--as-of=2026-01-15")
    assert f"2 rows: {units} accepted" in run.err


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--success=dead,Dependent"], (3, 2, 1)),
        (["--failure=well"], (4, 1, 1)),
        (["--success=dead,dependent", "--failure=well"], (3, 1, 2)),
    ],
)
def test_options_name_the_values_and_the_account_shows_how_each_was_read(table, options, expected):
    run = table("arm,success\na,dead\na,DEAD.\na,dependent\na,well\na,unknown\na,NA\n", *options)
    assert run.by_arm("successes", "failures", "missing") == {"a": expected}
    assert "'unknown' (1)" in run.err


def test_success_1_finds_yes_and_a_value_never_met_is_pointed_out(table):
    assert table("arm,success\na,Yes\na,no\n", "--success=1").by_arm("successes", "failures") == {"a": (1, 1)}
    assert "no outcome cell holds 'curd'" in table("arm,success\na,cured\n", "--success=curd").err


def test_a_bad_cell_rejects_its_whole_row_which_is_named_by_its_first_line(table):
    run = table(
        'unit,arm,success,notes\n1,a,1,"two\nlines"\n2,a,maybe,\n3,a\n\n1.23457E+11,a,1,\n4,,1,\n5,a,0,"open\n6,a,0,\n'
    )
    assert (run.status, run.by_arm("units", "successes")) == (1, {"a": (2, 1)})
    assert sorted(line.split(":")[0] for line in run.err.splitlines()[:5]) == [
        f"trial.csv, line {line}" for line in (4, 5, 7, 8, 9)
    ]
    assert "8 rows: 2 accepted, 1 blank, 5 bad" in run.err
    assert "match no enrolment" not in run.err


def test_cells_of_several_lines_are_read_across_the_pieces_of_a_large_file(table):
    rows = 3 * limits.RECORD_BYTES // 1_000
    run = table("arm,success,notes\n" + ('a,1,"' + "line one.\n" * 99 + '"\n') * rows + "a,maybe,\n")
    assert run.by_arm("successes") == {"a": (rows,)}
    assert f"line {100 * rows + 2}: `success`" in run.err


def test_a_quote_never_closed_costs_one_row_of_a_large_file(table):
    rows = 3 * limits.RECORD_BYTES // 100
    run = table('arm,success,notes\na,1,"\n' + f"a,1,{'x' * 95}\n" * rows)
    assert run.by_arm("successes") == {"a": (rows,)}
    assert "line 2: a quote is opened and never closed" in run.err


def test_text_in_another_encoding_needs_the_option(table):
    content = "arm,success\nplacébo,1\ndrug,0\n".encode("cp1252")
    assert "line 2: a cell is not utf-8 text" in table(content).err
    assert table(content, "--encoding=cp1252").by_arm("units") == {"drug": (1,), "placébo": (1,)}


def test_arms_that_differ_only_by_case_are_counted_apart_and_pointed_out(table):
    run = table("arm,success\nDrug,1\ndrug,0\n")
    assert run.by_arm("units") == {"Drug": (1,), "drug": (1,)}
    assert "the arms 'Drug' and 'drug' of experiment 'trial' differ only by case" in run.err


def test_as_of_shows_what_was_known_on_the_day(table):
    run = table(CLEAN, *OPTIONS, "--as-of=2026-01-11")
    assert run.by_arm("units", "successes", "missing", "pending") == {
        "drug": (2, 0, 2, 0),
        "placebo": (2, 1, 0, 1),
    }
    assert "4 accepted, 1 left out" in run.err
    assert "outcomes left out of accepted rows, as dated after the as-of time: 1" in run.err


def test_a_column_of_conversion_dates_can_be_the_outcome(table):
    run = table(
        CLEAN, "--time-column=enrolled", "--outcome-time-column=seen", "--window=7d", "--missing=failure"
    )
    assert run.by_arm("successes", "failures", "late") == {"drug": (1, 2, 1), "placebo": (1, 1, 0)}


def test_the_table_is_the_one_experiment_and_metric_that_the_definitions_declare(table, write):
    config = write("c.toml", "[experiments.stroke.metrics.dead]\nprior = [2, 40]\n")
    run = table("arm,success\na,1\n", "--config", config)
    assert run.counts["stroke"]["metrics"]["dead"]["a"]["alpha"] == 3


def test_crossovers_withdrawals_groups_and_probabilities(table):
    content = (
        "arm;success;arm_received;withdrawn;group;probability\na;1;b;no;NA;0,5\nb;1;NA;yes;EU;50%\nb;0;;;;\n"
    )
    run = table(content)
    assert (run.status, run.by_arm("units", "crossovers")) == (0, {"a": (0, 0), "b": (2, 1)})
    assert run.counts["trial"]["arms"]["b"] == {"assigned": 2, "conflicts": 0, "withdrawn": 1}
    assert table(content, "--count-by=assigned").by_arm("units", "crossovers") == {"a": (1, 1), "b": (1, 0)}


def test_ids_exported_as_numbers_and_accents_stored_apart_still_match(replay, write):
    assignments = write("a.csv", "experiment,unit,arm\ne,100000,a\ne,42,a\ne,123456789012,a\ne,Zo\xeb,a\n")
    outcomes = write(
        "o.csv", "unit,success\n1e+05,1\n42.0,1\n1.23456789012E+11,1\nZoe\u0308,1\n1.23457E+11,1\n"
    )
    run = replay("--assignments", assignments, "--outcomes", outcomes)
    assert run.by_arm("successes") == {"a": (4,)}
    assert "line 6: `unit`" in run.err
    assert "1.23457E+11, which is rounded" in run.err


@pytest.mark.parametrize("content", ["", "arm,success\n", "arm,success\n\n,\n"])
def test_a_table_with_no_rows_counts_nothing(table, content):
    run = table(content)
    assert (run.status, run.counts) == (0, {})
    assert "0 accepted" in run.err


def test_a_table_may_be_json_lines(replay, write):
    rows = [{"Arm": "a", "success": "yes"}, {"Arm": "a"}, "[1]", {"Arm": ["a"], "success": 1}]
    run = replay("--table", write("t.jsonl", rows))
    assert run.by_arm("successes", "missing") == {"a": (1, 1)}
    assert "4 rows: 2 accepted, 2 bad" in run.err


@pytest.mark.parametrize("spell", ["2026-01-{:02}".format, "{} Jan 2026".format])
def test_an_outcome_dated_by_a_day_alone_is_not_early_for_a_unit_that_enrolled_that_day(table, spell):
    days = {"before": spell(4), "same": spell(5), "last": spell(12), "after": spell(13)}
    days["midnight"] = "2026-01-05 00:00"
    content = "arm,at,on\n" + "".join(f"{arm},2026-01-05 10:30,{day}\n" for arm, day in days.items())
    run = table(content, "--time-column=at", "--outcome-time-column=on", "--missing=failure", "--window=7d")
    assert run.by_arm("successes", "early", "late") == {
        "before": (0, 1, 0),
        "same": (1, 0, 0),
        "last": (1, 0, 0),
        "after": (0, 0, 1),
        "midnight": (0, 1, 0),
    }


def test_one_cause_on_many_rows_gives_a_few_examples_and_the_count(table):
    run = table("arm,success\n" + "".join(f"a,'s {number}\n" for number in range(1_000)) + ",1\n")
    named = [line for line in run.err.splitlines() if line.startswith("trial.csv, line")]
    assert (run.status, len(named) < 10, named[-1]) == (1, True, "trial.csv, line 1002: `arm` is required")
    assert "1,000 rows are bad like line 2: `success` must be" in run.err


def test_successes_that_the_default_window_leaves_out_are_pointed_out(table):
    content = "arm,at,on\na,2026-01-05,2026-01-09\nb,2026-01-05,2026-01-10\nb,2026-01-05,\n"
    options = "--time-column=at", "--outcome-time-column=on", "--missing=failure"
    assert "Warning: 2 of 2 successes" in table(content, *options).err
    assert "after the default window of 1d" in table(content, *options[:2]).err
    assert "window" not in table(content, *options, "--window=7d").err


def test_options_set_the_control_and_the_prior(table):
    run = table("arm,success\na,1\nb,1\nb,0\n", "--control=b", "--prior=2,40")
    assert run.by_arm("alpha", "beta") == {"a": (3, 40), "b": (3, 41)}
    assert '"control":"b"' in run.out
