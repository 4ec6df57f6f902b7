"""The SQL in the docs gives the engine's counts."""

import re
import tomllib
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pytest

from betastream.decode.fields.columns import build_block
from betastream.decode.names import Names
from betastream.definitions.reader import parse_definitions
from betastream.engine import Engine
from tests import generate, reference

(QUERY,) = re.findall(
    r"```sql\n(.*?)```", (Path(__file__).parents[2] / "docs/warehouse.md").read_text(), re.DOTALL
)


def table(events, texts, flags):
    columns = {name: pa.array([reference.text(e, name) for e in events], pa.string()) for name in texts}
    for name in flags:
        columns[name] = pa.array([None if e.get(name) is None else bool(e[name]) for e in events], pa.bool_())
    stated = [reference.time_of(e) if "timestamp" in e else None for e in events]
    columns["event_time"] = pa.array(stated, pa.timestamp("ms"))
    columns["record_time"] = pa.array([e.get("record_time", 0) for e in events], pa.timestamp("ms"))
    return pa.table(columns)


def sql_time(time_ms):
    return "NULL" if time_ms is None else f"epoch_ms({time_ms})"


def warehouse(scenario):
    database = duckdb.connect(config={"threads": 1})
    database.register(
        "assignments",
        table(scenario.assignments, ["experiment", "unit", "same_as", "arm"], ["withdrawn", "erase"]),
    )
    outcomes = table(
        scenario.outcomes, ["unit", "same_as", "experiment", "metric", "arm"], ["success", "correction"]
    )
    database.register("outcomes", outcomes)
    return database


def engine_counts(scenario, definitions):
    engine, names = Engine(definitions), Names(definitions)
    engine.advance(scenario.as_of_ms)
    for kind, events in (("assignment", scenario.assignments), ("outcome", scenario.outcomes)):
        columns = {field: [event.get(field) for event in events] for field in set().union(*events)}
        record_times = np.array([event.get("record_time", 0) for event in events])
        block, rejections = build_block(kind, columns, record_times.take, 2 * generate.START_MS, names)
        assert not rejections
        engine.add(block)
    return reference.counts_in(engine.snapshots())


@pytest.mark.parametrize("seed", range(30))
def test_the_query_agrees_with_the_engine(seed):
    scenario = generate.scenario(seed, units=60)
    if seed % 3:
        scenario = generate.with_stretches(generate.with_links(scenario, seed, hubs=True), seed)
    definitions, config = parse_definitions(scenario.config), tomllib.loads(scenario.config)
    settings, ignored, expected = [], ["(NULL, NULL, NULL, NULL, NULL)"], set()
    for experiment, counts in engine_counts(scenario, definitions).items():
        own = config.get("experiments", {}).get(experiment, {})
        times = ", ".join(map(sql_time, (own.get("start"), own.get("end"), scenario.as_of_ms)))
        for each in own.get("ignore", []) + config.get("defaults", {}).get("ignore", []):
            names = [f"'{each[key]}'" if key in each else "NULL" for key in ("kind", "metric")]
            ignored.append(
                f"('{experiment}', {', '.join([*names, sql_time(each['from']), sql_time(each['to'])])})"
            )
        for metric, arms in counts["metrics"].items():
            rule = definitions.experiment(experiment).metric(metric)
            settings.append(
                f"('{experiment}', '{metric}', INTERVAL '{rule.window_ms} milliseconds', '{rule.missing}', "
                f"{rule.wait}, '{rule.count_by}', {times})"
            )
            expected |= {
                (experiment, metric, arm, *(fields[field] for field in reference.METRIC_FIELDS))
                for arm, fields in arms.items()
                if fields["units"]
            }
    tables = iter([settings, ignored])
    query = re.sub(r"VALUES .*", lambda _: f"VALUES {', '.join(next(tables))}", QUERY)
    assert set(warehouse(scenario).sql(query).fetchall()) == expected


def test_the_query_runs_as_printed():
    bought = {"unit": "u", "metric": "purchase", "success": True, "timestamp": "2027-01-02"}
    seen = {"experiment": "checkout", "unit": "u", "arm": "blue", "timestamp": "2027-01-01"}
    rows = warehouse(generate.Scenario("", "", [seen], [bought], 0)).sql(QUERY).fetchall()
    assert rows == [("checkout", "purchase", "blue", 1, 1, 0, 0, 0, 0, 0, 0, 0)]
