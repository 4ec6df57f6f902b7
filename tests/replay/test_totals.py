"""Tables whose rows each stand for many units."""

import json
import random

import pytest

FREQUENCIES = "arm,success,Freq\na,1,10\na,0,990\nb,1,300\nb,0,700\n"
TOTALS = "--units-column=visitors", "--successes-column=orders"


def rounded(run):
    assert run.status == 0, run.err
    return [json.loads(line, parse_float=lambda text: f"{float(text):.6g}") for line in run.out.splitlines()]


@pytest.mark.parametrize("seed", range(8))
def test_a_row_with_a_count_gives_the_snapshots_of_that_many_rows(table, write, seed):
    rng = random.Random(seed)
    header = "experiment,arm,success,timestamp,outcome_timestamp,group,probability,arm_received,withdrawn"
    rows = []
    for _ in range(rng.choice([5, 1_000])):
        at = 1_767_600_000 + int(rng.random() ** 3 * 900_000)
        cells = [rng.choice("xxxy"), rng.choice("abc"), rng.choice([0, 1, ""]), at]
        cells += [rng.choice(["", at + rng.randint(-200, 200_000)]), rng.choice(["", "EU", "US"])]
        cells += [rng.choice(["", 0.2, 0.5]), rng.choice(["", "", "a"]), rng.choice(["yes", *[""] * 20])]
        rows.append((",".join(map(str, cells)), rng.choice([0, 1, 2, 2, 2, 2, 17])))
    config = f'[experiments.x]\ncontrol = "a"\nmissing = "{["exclude", "failure"][seed % 2]}"\n'
    options = "--config", write("c.toml", config), "--as-of=1768300000"
    counted = f"{header},k\n" + "".join(f"{row},{count}\n" for row, count in rows)
    spelt_out = f"{header}\n" + "".join(f"{row}\n" * count for row, count in rows)
    assert rounded(table(counted, "--count-column=k", *options)) == rounded(table(spelt_out, *options))


@pytest.mark.parametrize("heading", ["Freq", "frequency", "COUNT", "n"])
def test_a_column_of_frequencies_is_refused_until_it_is_named_or_ruled_out(table, heading):
    content = FREQUENCIES.replace("Freq", heading)
    refused = table(content)
    assert (refused.status, refused.out, "--count-column" in refused.err) == (1, "", True)
    counted = table(content, "--count-column", heading)
    assert counted.by_arm("successes", "failures") == {"a": (10, 990), "b": (300, 700)}
    assert table(content, "--count-column=none").by_arm("units") == {"a": (2,), "b": (2,)}


@pytest.mark.parametrize(
    "content", ["unit,arm,success,n\n1,a,1,7\n", "arm,success,n\na,1,0.25\n", "arm,success,count\na,1,high\n"]
)
def test_such_a_heading_means_nothing_beside_ids_or_over_other_values(table, content):
    assert table(content).by_arm("units") == {"a": (1,)}


def test_totals_of_days_are_added_up(table):
    content = (
        "day;page;visitors;orders\n05.01.2026;old;1200;48\n05.01.2026;new;1180;61\n06.01.2026;old;900;30\n"
    )
    options = "--arm-column=page", "--time-column=day", *TOTALS
    assert table(content, *options).by_arm("successes", "failures") == {"old": (78, 2022), "new": (61, 1119)}
    assert table(content, *options, "--as-of=2026-01-05T12:00").by_arm("successes")["old"] == (48,)


def test_a_trillion_units_are_counted_exactly_and_more_than_can_be_added_are_refused(table):
    header = "arm,visitors,orders,probability\n"
    run = table(f"{header}a,{10**12},{10**11},\nb,{10**12},{10**11 + 10**10},\n", *TOTALS)
    assert run.by_arm("units", "successes") == {"a": (10**12, 10**11), "b": (10**12, 10**11 + 10**10)}
    assert json.loads(run.out)["winner"] == "b"
    assert table(f"{header}a,{10**9},1,0.5\n", *TOTALS).by_arm("units") == {"a": (10**9,)}
    assert "too many units" in table(f"{header}a,{10**12},1,0.5\n", *TOTALS).err


@pytest.mark.parametrize(
    "cell", ["12,500", "12.500", "12 500", "12\u202f500", "12'500", "12500.000", "1.25e+04"]
)
def test_a_count_may_be_written_as_people_do(table, cell):
    assert table(f"arm;visitors;orders\na;{cell};48\n", *TOTALS).by_arm("units") == {"a": (12_500,)}


def test_a_count_that_can_be_read_in_two_ways_goes_by_its_neighbours_or_stops_the_run(table):
    header = "arm,visitors,orders\n"
    assert table(f"{header}a,1200.000,48.000\n", *TOTALS).by_arm("successes") == {"a": (48,)}
    assert "may be 12 or 12000" in table(f"{header}a,120.000,12.000\n", *TOTALS).err


@pytest.mark.parametrize(
    "row", ["b,5,6", "b,-5,0", "b,2.5,1", "b,,1", "b,5,", "b,1e13,1", "b,many,1", ",5,1", "Total,10,1"]
)
def test_a_total_that_makes_no_sense_is_one_bad_row(table, row):
    run = table(f"arm,visitors,orders\na,10,1\n{row}\n", *TOTALS)
    assert (run.status, run.by_arm("units")) == (1, {"a": (10,)})
    assert "2 rows: 1 accepted, 1 bad" in run.err


@pytest.mark.parametrize(
    "options",
    [
        ["--units-column=Freq"],
        ["--count-column=Freq", *TOTALS],
        ["--count-column=Freq", "--unit-column=arm"],
        ["--count-column=Freq", "--outcomes=trial.csv"],
        [*TOTALS, "--success=1"],
    ],
)
def test_options_that_contradict_each_other_are_refused(table, options):
    assert table(FREQUENCIES, *options).status == 2
