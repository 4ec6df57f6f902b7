"""What `replay` prints."""

import csv
import io
from pathlib import Path

from betastream.render import spreadsheet, terminal
from tests.web.samples import first_release, judged

LOTTERY = "arm,success\nticket,1\n" + "ticket,0\n" * 10


def test_the_default_is_a_table_to_read(betastream, write):
    lines = [
        " ".join(line.split())
        for line in betastream("replay", "--table", write("t.csv", LOTTERY)).out.splitlines()
    ]
    assert lines[3] == "arm units successes failures mean 95% interval P(best) expected loss"
    assert lines[4].startswith("ticket 11 1 10 15.38% 2.09% to 38.48%")


def test_names_cannot_drive_the_terminal(betastream, write):
    run = betastream("replay", "--table", write("t\x1b[2J.csv", "arm,success\n\x1b]0;x\x07a\u202e,1\n"))
    assert r"\x1b]0;x\x07a\u202e" in run.out
    assert not {"\x1b", "\x07", "\u202e"} & set(run.out + run.err)


def test_csv_has_a_row_for_each_arm_and_no_formulas(betastream, write):
    run = betastream("replay", "--csv", "--table", write("t.csv", LOTTERY + "=1+1,1\nx;@cmd,0\n"))
    rows = {row["arm"]: row for row in csv.DictReader(io.StringIO(run.out))}
    assert list(rows) == ["'=1+1", "ticket", "x;'@cmd"]
    assert (float(rows["ticket"]["alpha"]), float(rows["ticket"]["beta"])) == (2, 11)


def test_a_winner_is_printed_with_its_anytime_lift_and_the_standing_of_the_rest():
    snapshot = judged(first_release(), {"green": "harmful"}, beats_control=["blue"], units_to_go=1_200)
    metric = snapshot["metrics"]["default"]
    metric["message"] = "=Mind this."
    metric["arms"][0]["lift"].update(relative=0.5, interval=[0.4, 0.6], anytime_interval=[0.1, 0.9])
    text = terminal.render(snapshot)
    for said in ("+50.0% (+10% to +90%)", "harmful", "Shown to beat control: blue.", "1,200", "Mind this."):
        assert said in text
    assert "+40% to +60%" not in text
    assert "+40% to +60%" in terminal.render(judged(snapshot, state="undecided"))

    blue, control, green = csv.DictReader(io.StringIO(spreadsheet.render([snapshot])))
    columns = ("winner", "beats_control", "lift_low", "lift_anytime_low", "units_to_go", "message")
    assert [blue[column] for column in columns] == ["1", "1", "0.4", "0.1", "1200", "'=Mind this."]
    assert (control["lift"], green["status"], green["winner"]) == ("", "harmful", "0")


def test_the_table_says_when_its_means_are_not_what_is_compared(betastream, write):
    rows = "arm,success,arm_received\n" + "a,1,a\na,0,a\nb,1,b\nb,0,b\n" * 20
    assert "like with like" not in betastream("replay", "--table", write("t.csv", rows)).out
    assert "like with like" in betastream("replay", "--table", write("t.csv", rows + "a,0,b\n" * 9)).out


def test_html_is_one_file_and_never_replaces_an_input(betastream, write):
    table = write("t.csv", LOTTERY)
    assert betastream("replay", "--table", table, "--html", "report.html").status == 0
    assert "ticket" in Path("report.html").read_text("utf-8")
    assert betastream("replay", "--table", table, "--html").out.lower().startswith("<!doctype html>")
    assert betastream("replay", "--table", table, "--html", table).status == 2
    assert Path(table).read_text() == LOTTERY


def test_while_windows_are_open_the_table_shows_what_the_weights_follow(betastream, write):
    table = write(
        "t.csv", "arm,timestamp,bought\n" + "a,2026-03-01,2026-03-02\na,2026-03-01,\nb,2026-03-01,\n" * 20
    )
    config = write("c.toml", '[experiments.e]\ncontrol = "b"\nmissing = "failure"\nwindow = "30d"\n')
    options = "replay", "--table", table, "--outcome-time-column=bought", "--config", config
    early, settled = betastream(*options, "--as-of=2026-03-05").out, betastream(*options).out
    assert "With pending units too: the share converted by age" in early
    assert "With pending units too" not in settled
    assert "lift" in settled
