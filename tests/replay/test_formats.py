"""Workbooks, archives and the files of statistics packages."""

import gzip
import io
import sys
import zipfile
from datetime import date, datetime
from pathlib import Path

import openpyxl
import pandas as pd
import pyreadstat
import pytest

HEADER = ["unit", "arm", "success", "enrolled", "seen"]
ROWS = [
    [123456789012, "drug", 1, datetime(2026, 1, 5, 10, 30), date(2026, 1, 5)],
    [123456789013, "drug", 0, datetime(2026, 1, 5, 11, 30), date(2026, 2, 1)],
    [3, "placebo", None, datetime(2026, 1, 6, 9, 0), None],
]
OPTIONS = "--time-column=enrolled", "--outcome-time-column=seen"
FIELDS = "successes", "failures", "missing", "late"
EXPECTED = {"drug": (1, 1, 0, 1), "placebo": (0, 0, 1, 0)}
FRAME = pd.DataFrame(ROWS, columns=HEADER)
WRITERS = {
    "dta": pyreadstat.write_dta,
    "old.dta": lambda *both, **more: pyreadstat.write_dta(*both, version=12, **more),
    "sav": pyreadstat.write_sav,
    "zsav": lambda *both, **more: pyreadstat.write_sav(*both, compress=True, **more),
    "xpt": pyreadstat.write_xport,
}
# The same rows, as LibreOffice and ReadStat's converter saved them. SAS's has its times as text.
SAMPLES = {
    kind: Path(__file__).parents[1] / f"data/tables/trial.{kind}" for kind in ("xls", "ods", "sas7bdat")
}


def workbook(**sheets):
    book, data = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(data)
    return data.getvalue()


def zipped(members):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


def saved(kind, folder, frame=FRAME, **options):
    if kind in SAMPLES:
        return SAMPLES[kind].read_bytes()
    WRITERS[kind](frame, str(folder / "saved"), **options)
    return (folder / "saved").read_bytes()


PACKINGS = {
    "plain": bytes,
    "gzipped": gzip.compress,
    "zipped": lambda content: zipped(
        {"data/": "", "data/t": content, "__MACOSX/data/._t": "", ".DS_Store": ""}
    ),
}


@pytest.mark.parametrize("packing", PACKINGS)
@pytest.mark.parametrize("kind", ["csv", "parquet", "xlsx", *WRITERS, *SAMPLES])
def test_every_format_gives_the_same_counts_whatever_its_name(replay, write, tmp_path, kind, packing):
    makers = {
        "csv": lambda: FRAME.to_csv().encode(),
        "parquet": FRAME.to_parquet,
        "xlsx": lambda: workbook(data=[HEADER, *ROWS]),
    }
    content = PACKINGS[packing](makers[kind]() if kind in makers else saved(kind, tmp_path))
    for run in replay("--table", write("t", content), *OPTIONS), replay("--table=-", *OPTIONS, stdin=content):
        assert (run.status, run.by_arm(*FIELDS)) == (0, EXPECTED), run.err


@pytest.mark.parametrize("kind", ["xlsx", "dta", "sav", *SAMPLES])
def test_a_file_that_is_cut_short_gives_one_line(table, tmp_path, kind):
    content = workbook(data=[HEADER]) if kind == "xlsx" else saved(kind, tmp_path)
    run = table(content[:-100])
    assert (run.status, run.out, len(run.err.splitlines())) == (1, "", 1)
    assert "cannot read" in run.err


def test_a_sheet_is_found_by_its_columns_and_bad_cells_are_named_by_row(table):
    rows = [
        [1, "a", True, "two\nlines"],
        [2, "a", "#DIV/0!"],
        [1234567890123456789, "a", 1],
        [4, "a", "#N/A"],
    ]
    data = [[], [], [None, "Trial 7"], *([None, *row] for row in [[*HEADER[:3], "notes"], *rows])]
    run = table(workbook(notes=[["About the trial"]], data=data))
    assert run.by_arm("successes", "missing") == {"a": (1, 1)}
    assert "sheet 'data', row 6: `success` must be" in run.err
    assert "row 7: `unit`" in run.err


def test_several_sheets_that_fit_need_the_option(table):
    content = workbook(may=[["arm", "success"], ["a", 1]], june=[["arm", "success"], ["b", 1]])
    assert "'may', 'june' each hold such a table" in table(content).err
    assert table(content, "--sheet=june").by_arm("units") == {"b": (1,)}
    assert "has no sheet 'july'" in table(content, "--sheet=july").err


def test_a_zip_must_hold_one_table(table):
    one = {"README.txt": "About", "a.csv": "arm,success\na,1\n"}
    assert table(zipped(one)).by_arm("units") == {"a": (1,)}
    assert "holds 2 tables" in table(zipped(one | {"b.csv": ""})).err


@pytest.mark.parametrize(
    ("labels", "options", "successes"),
    [
        ({1: "No", 2: "Yes"}, [], 1),
        ({1: "No", 2: "Yes"}, ["--success=1"], 2),
        ({1: "Alive", 2: "Dead"}, ["--success=dead"], 1),
        ({1: "Alive", 2: "Dead"}, ["--success=2"], 1),
    ],
)
def test_arms_go_by_their_labels_and_outcomes_by_label_or_code(table, tmp_path, labels, options, successes):
    frame = pd.DataFrame({"arm": [1, 1, 1, 1, 7], "success": [1, 1, 2, 9, 9]})
    named = {"arm": {1: "Aspirin"}, "success": labels}
    content = saved("sav", tmp_path, frame, variable_value_labels=named, missing_ranges={"success": [9]})
    assert table(content, *options).by_arm("successes", "missing") == {"Aspirin": (successes, 1), "7": (0, 1)}


SAS_DAY, SAS_S, SPSS_S = 24_111, 2_083_228_200, 13_986_988_200  # 5 January 2026, at 10:30


@pytest.mark.parametrize(
    ("kind", "number", "shown_as"),
    [
        *(("xpt", SAS_S, each) for each in ("DATETIME20.", "E8601DZ25.", "NLDATM20.", "DTDATE9.")),
        *(("xpt", SAS_DAY, each) for each in ("DATE9.", "YYMMDDN8.", "NLDATE20.", "WORDDATE18.")),
        *(("dta", SAS_S * 1000, each) for each in ("%tc", "%tC", "%tcDDmonCCYY_HH:MM:SS")),
        *(("dta", SAS_DAY, each) for each in ("%td", "%tdCCYY-NN-DD")),
        *(("sav", SPSS_S, each) for each in ("DATETIME23.2", "YMDHMS16", "SDATE10")),
    ],
)
def test_a_time_is_read_however_it_is_displayed(table, tmp_path, kind, number, shown_as):
    frame = pd.DataFrame({"arm": ["a", "a"], "success": [1, 1], "timestamp": [number, None]})
    content = saved(kind, tmp_path, frame, variable_format={"timestamp": shown_as})
    assert table(content, "--as-of=2026-01-05T11:00").by_arm("units") == {"a": (1,)}
    assert table(content, "--as-of=2026-01-04T23:00").out == ""


def test_without_the_extra_the_message_says_how_to_install_it(table, tmp_path, monkeypatch):
    content = saved("dta", tmp_path)
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    assert "pip install 'betastream[stats]'" in table(content).err
