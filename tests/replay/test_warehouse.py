"""The SQL in the docs gives the engine's counts."""

import re
from datetime import datetime, timedelta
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


def warehouse(scenario):
    database = duckdb.connect(config={"threads": 1})
    database.register(
        "assignments", table(scenario.assignments, ["experiment", "unit", "arm"], ["withdrawn"])
    )
    outcomes = table(scenario.outcomes, ["unit", "experiment", "metric", "arm"], ["success", "correction"])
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
    definitions = parse_definitions(scenario.config)
    as_of = datetime(1970, 1, 1) + timedelta(milliseconds=scenario.as_of_ms)
    settings, expected = [], set()
    for experiment, counts in engine_counts(scenario, definitions).items():
        for metric, arms in counts["metrics"].items():
            rule = definitions.experiment(experiment).metric(metric)
            settings.append(
                f"('{experiment}', '{metric}', INTERVAL '{rule.window_ms} milliseconds', '{rule.missing}', "
                f"{rule.wait}, '{rule.count_by}', TIMESTAMP '{as_of}')"
            )
            expected |= {
                (experiment, metric, arm, *(fields[field] for field in reference.METRIC_FIELDS))
                for arm, fields in arms.items()
                if fields["units"]
            }
    query = re.sub(r"VALUES .*", f"VALUES {', '.join(settings)}", QUERY)
    assert set(warehouse(scenario).sql(query).fetchall()) == expected


def test_the_query_runs_as_printed():
    bought = {"unit": "u", "metric": "purchase", "success": True, "timestamp": "2027-01-02"}
    seen = {"experiment": "checkout", "unit": "u", "arm": "blue", "timestamp": "2027-01-01"}
    rows = warehouse(generate.Scenario("", "", [seen], [bought], 0)).sql(QUERY).fetchall()
    assert rows == [("checkout", "purchase", "blue", 1, 1, 0, 0, 0, 0, 0, 0, 0)]
