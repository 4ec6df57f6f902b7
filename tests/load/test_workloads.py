"""The counts that the load scripts expect, against the plain reference."""

import json
from collections import Counter

import numpy as np
import pytest

from load.harness import records
from load.harness.progress import RESULTS, middle_rate
from load.harness.traffic import FIELDS, Mix, Traffic
from load.harness.workloads import SHAPES, draw
from tests import reference

NOW_MS = 1_800_000_000_000


def well_formed(stream):
    for _, value in stream:
        try:
            event = json.loads(value)
        except ValueError:
            continue
        if "unit" in event and event.get("success") != "maybe" and event.get("timestamp") != "yesterday":
            yield event | {"record_time": NOW_MS}


def reference_counts(definitions, assignments, outcomes, as_of_ms, fields):
    counts = Counter()
    events = list(well_formed(assignments)), list(well_formed(outcomes))
    for name, experiment in reference.count(definitions, *events, as_of_ms).items():
        for arm, row in experiment["arms"].items():
            counts[name, "", arm, "assigned"] = row["assigned"]
        for metric, arms in experiment["metrics"].items():
            counts.update(
                {(name, metric, arm, field): row[field] for arm, row in arms.items() for field in fields}
            )
    return +counts


@pytest.mark.parametrize("shape", [name for name in SHAPES if name != "fat"])
def test_a_workload_knows_its_own_counts(shape):
    workload = draw(SHAPES[shape], 400, seed=3)
    times_ms = np.full(len(workload), NOW_MS)
    assignments = list(records.assignments(workload, times_ms))
    outcomes = list(records.outcomes(workload, times_ms + 1_000))

    assert len(assignments) + len(outcomes) == workload.events
    counted = reference_counts(workload.definitions(""), assignments, outcomes, NOW_MS + 60_000, RESULTS)
    assert workload.expected() == counted


def test_live_traffic_knows_its_own_counts():
    mix = Mix(experiments=2, delay_ms=300, window_ms=500, repeated=0.2, late=0.2, missing=0.2, malformed=0.1)
    traffic = Traffic(mix, seed=3)
    batches = [traffic.batch(NOW_MS + 20 * tick, 50 if tick < 40 else 0) for tick in range(100)]
    assignments = [record for batch in batches for record in batch.assignments]
    outcomes = [record for batch in batches for record in batch.outcomes]

    assert not traffic.outstanding
    assert {field for *_, field in traffic.expected} == {"assigned", *FIELDS}
    assert traffic.expected == reference_counts(
        mix.definitions(), assignments, outcomes, NOW_MS + 9_000, FIELDS
    )


def test_the_rate_leaves_out_a_slow_start_and_a_slow_end():
    curve = [(0.0, 1), (50.0, 100), (52.0, 500), (54.0, 900), (99.0, 1_000)]
    assert middle_rate(curve, events=2_000) == pytest.approx(400)
