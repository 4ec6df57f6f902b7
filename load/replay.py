"""Measures `betastream replay` on the standard workload in each format, and on a table of 400 rows.

python -m load.replay [--units N] [--repeats N]

Each figure is the median of whole runs of the command, whose counts are checked. A rate leaves out
start-up, which is taken to be the time of the small table.
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import duckdb
import numpy as np
import orjson
import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet

from betastream.worker.warm_up import warm_up
from load.harness import records
from load.harness.workloads import SHAPES, draw, experiment_name

KINDS = ("assignments", "outcomes")
WAREHOUSE = Path(__file__).parent.parent / "docs/warehouse.md"
ABSENT = {
    "assignments": "NULL::BOOL AS withdrawn, NULL::BOOL AS erase",
    "outcomes": "NULL::VARCHAR AS metric, NULL::VARCHAR AS arm, NULL::BOOL AS correction",
}
FORMATS = ("jsonl", "csv", "parquet")


def write_files(folder, workload):
    start_ms = time.time_ns() // 1_000_000 - 7_200_000
    assigned_ms = start_ms + np.arange(len(workload)) * 3_600_000 // len(workload)
    for kind, times_ms in zip(KINDS, (assigned_ms, assigned_ms + 60_000), strict=True):
        path = folder / f"{kind}.jsonl"
        with path.open("wb") as file:
            file.writelines(value + b"\n" for _, value in getattr(records, kind)(workload, times_ms))
        table = pyarrow.json.read_json(path)
        pyarrow.csv.write_csv(table, path.with_suffix(".csv"))
        times = table["timestamp"].cast(pa.timestamp("ms", "UTC"))
        table = table.drop_columns("timestamp").append_column("timestamp", times)
        pyarrow.parquet.write_table(table, path.with_suffix(".parquet"))
    rows = "".join(f"{unit},{'ab'[unit % 2]},{int(unit % 5 == 0)}\n" for unit in range(400))
    (folder / "trial.csv").write_text("unit,arm,success\n" + rows)


def replay(*arguments, env=None):
    """Seconds on the clock, and the counts."""
    command = [sys.executable, "-m", "betastream", "replay", "--json", *arguments]
    started = time.perf_counter()
    output = subprocess.run(command, capture_output=True, check=True, env=env).stdout
    seconds = time.perf_counter() - started
    counts = Counter()
    for snapshot in map(orjson.loads, output.splitlines()):
        for arm, counted in zip(snapshot["arms"], snapshot["metrics"]["default"]["arms"], strict=True):
            counts[snapshot["experiment"], "", arm["arm"], "assigned"] = arm["assigned"]
            for field in ("successes", "failures"):
                counts[snapshot["experiment"], "default", arm["arm"], field] = counted[field]
    return seconds, counts


def warehouse(folder, suffix, workload):
    """Seconds that DuckDB takes over the query in docs/warehouse.md, reading the same files."""
    (query,) = re.findall(r"```sql\n(.*?)```", WAREHOUSE.read_text(), re.DOTALL)
    rules = "'default', INTERVAL '24 hours', 'exclude', false, 'received', NULL, NULL, now()::TIMESTAMP"
    settings = ", ".join(f"('{experiment_name(n)}', {rules})" for n in range(workload.shape.experiments))
    started, database = time.perf_counter(), duckdb.connect(config={"temp_directory": str(folder / "spill")})
    for kind, columns in ABSENT.items():
        database.sql(
            f"CREATE TABLE {kind} AS SELECT * REPLACE (unit::VARCHAR AS unit), {columns}, "
            "NULL::VARCHAR AS same_as, timestamp::TIMESTAMP AS event_time, NULL::TIMESTAMP AS record_time "
            f"FROM '{folder / kind}.{suffix}'"
        )
    rows = database.sql(re.sub(r"VALUES \('checkout'.*", f"VALUES {settings}", query)).to_arrow_table()
    seconds = time.perf_counter() - started
    if sum(rows["successes"].to_pylist()) != (workload.reported & workload.success).sum():
        sys.exit(f"{suffix}: DuckDB's counts are wrong")
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--units", type=int, default=SHAPES["standard"].units)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    workload = draw(SHAPES["standard"], options.units, seed=0)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_files(folder, workload)
        warm_up()
        small = "--table", folder / "trial.csv"
        start_s = statistics.median(replay(*small)[0] for _ in range(options.repeats))
        empty_cache = {
            "NUMBA_CACHE_DIR": str(folder / "empty"),
            "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
        }
        first_s = replay(*small, env=os.environ | empty_cache)[0]
        print(f"400 rows: {start_s:.2f} s, and {first_s:.2f} s with nothing compiled")
        for suffix in FORMATS:
            arguments = [f"--{kind}={folder / kind}.{suffix}" for kind in KINDS]
            runs = [replay(*arguments) for _ in range(options.repeats)]
            if any(counts != workload.expected() for _, counts in runs):
                sys.exit(f"{suffix}: the counts are wrong")
            seconds = statistics.median(seconds for seconds, _ in runs)
            rate = workload.events / (seconds - start_s)
            print(f"{suffix}: {workload.events:,} events in {seconds:.2f} s, {rate:,.0f} a second")
            if suffix != "parquet":
                print(
                    f"  DuckDB: {workload.events / warehouse(folder, suffix, workload):,.0f} a second",
                    flush=True,
                )


if __name__ == "__main__":
    main()
