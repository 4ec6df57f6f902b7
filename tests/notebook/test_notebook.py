"""The engine from Python."""

import html
import json
import re
from datetime import date, datetime, timedelta
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from click.testing import CliRunner
from playwright.sync_api import expect
from scipy.stats import kstest

import betastream
from betastream.cli import main
from tests.web.conftest import browser, page  # noqa: F401

COLUMNS = {
    "id": [1, 2, 3, 4],
    "Treatment": ["drug", "drug", "placebo", "placebo"],
    "status": ["cured, at last", "ill", None, "cured, at last"],
    "at": [datetime(2026, 1, 5, 10, 30)] * 4,
    "on": [date(2026, 1, 5), date(2026, 1, 6), None, date(2026, 2, 1)],
}
OPTIONS = {
    "unit_column": "id",
    "arm_column": "treatment",
    "outcome_column": "status",
    "time_column": "at",
    "outcome_time_column": "on",
    "experiment": "trial",
    "control": "placebo",
}
TABLES = {
    "arrow": lambda: pa.table(COLUMNS),
    "pandas": lambda: pd.DataFrame(COLUMNS | {"notes": [1, "a", [], None]}),
    "pandas, typed": lambda: (
        pd.DataFrame(COLUMNS).astype({"Treatment": "category", "on": "datetime64[ns]"}).set_index("id")
    ),
    "polars": lambda: pl.DataFrame(COLUMNS).cast({"Treatment": pl.Categorical}),
    "path": lambda: "trial.csv",
}


def printed(*arguments):
    return [json.loads(line) for line in CliRunner().invoke(main, [*arguments, "--json"]).stdout.splitlines()]


def counts(result):
    return result.to_pandas().set_index("arm")[["successes", "failures"]].T.to_dict("list")


@pytest.mark.parametrize("kind", TABLES)
def test_any_table_gives_the_snapshots_of_the_command(kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(COLUMNS).to_csv("trial.csv")
    flags = [f"--{keyword.replace('_', '-')}={value}" for keyword, value in OPTIONS.items()]
    more = {
        "success": pd.Series(["cured, at last"]).unique(),
        "window": timedelta(days=7),
        "as_of": date(2026, 3, 1),
    }
    result = betastream.analyse(TABLES[kind](), **OPTIONS, **more)
    flags += ["--failure=ill", "--window=7d", "--as-of=2026-03-01"]
    assert result.snapshots == printed("replay", "--table=trial.csv", *flags)
    assert counts(result) == {"drug": [1, 1], "placebo": [1, 0]}


def test_faults_are_exceptions_or_warnings_in_the_terms_of_python():
    table = pa.table({"arm": ["a", "b"], "success": [1, 7]})
    with pytest.warns(UserWarning, match="1 bad row left out.* row 2"):
        assert betastream.analyse(table).bad_rows == 1
    with pytest.raises(TypeError, match="did you mean 'arm_column'"):
        betastream.analyse(table, arm_col="arm")
    for wrong, cause in (({"arm_column": "x"}, "arm_column="), ({"window": 7}, "expected a duration")):
        with pytest.raises(betastream.BetastreamError, match=cause):
            betastream.analyse(table, **wrong)
    with pytest.raises(betastream.BetastreamError, match="expected a path"):
        betastream.analyse(42)


def test_plain_counts_give_the_snapshots_of_their_rows():
    rows = pd.DataFrame({"arm": ["a"] * 40 + ["b"] * 60, "success": [1, 0, 0, 0] * 10 + [1, 0] * 30})
    options = {"control": "a", "prior": (2, 3), "as_of": "2026-01-01"}
    groups = rows.groupby("arm")["success"]
    result = betastream.compare(groups.sum(), groups.size(), **options)
    assert result.snapshots == betastream.analyse(rows, **options).snapshots
    assert pl.DataFrame(result)["alpha"].to_list() == [12, 32]
    assert "Verdict" in repr(result)
    assert betastream.analyse(rows).to_pandas()["lift"].dtype == float


@pytest.mark.parametrize("successes", [{"a": 11}, {"a": -1}, {"a": 0.5}, {"b": 1}, [1]])
def test_counts_that_make_no_sense_are_refused(successes):
    with pytest.raises(betastream.BetastreamError):
        betastream.compare(successes, {"a": 10})


def test_a_simulation_is_that_of_the_command():
    result = betastream.simulate(
        {"a": 0.1, "b": 0.4}, units=600, runs=3, looks=4, delay={"": "1h"}, stop=True
    )
    flags = "--rate=a=0.1", "--rate=b=0.4", "--units=600", "--runs=3", "--looks=4", "--delay=1h", "--stop"
    assert [result.summary] == printed("simulate", *flags)
    assert result.to_pandas()["units"].mean() == result.summary["mean_units"]
    assert "Power" in html.unescape(result._repr_html_())


def test_draws_follow_the_distribution_and_their_seed():
    beta = betastream.Beta(3, 40)
    assert kstest(beta.sample(5_000, seed=1), "beta", (3, 40)).pvalue > 0.01
    assert beta.sample(3, seed=1).tolist() == beta.sample(3, seed=1).tolist() != beta.sample(3).tolist()


def test_the_manual_runs_as_printed():
    manual, names = (Path(__file__).parents[2] / "docs/notebooks.md").read_text("utf-8"), {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)), names)
    assert counts(names["result"]) == {"drug": [100, 0], "placebo": [50, 50]}


def test_in_a_notebook_the_charts_are_drawn_and_names_stay_text(page, tmp_path):  # noqa: F811
    odd = '"></iframe><img src=x onerror=alert(1)>'
    result = betastream.compare({"a": 10, odd: 30}, {"a": 100, odd: 100})
    (tmp_path / "notebook.html").write_text(f"<!doctype html>{result._repr_html_() * 2}", "utf-8")
    page.goto((tmp_path / "notebook.html").as_uri())
    frame = page.frame_locator("iframe").last
    expect(frame.locator("main svg path").first).to_be_attached()
    expect(frame.locator("main")).to_contain_text(odd)
    assert page.locator("iframe").count() == 2
