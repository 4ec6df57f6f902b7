"""The first replay of a small file compiles nothing, and gives what compiled kernels do."""

import json
import os
import random
import subprocess
import sys

import pytest
from click.testing import CliRunner

from betastream.cli import main
from betastream.replay import reading

DEFINITIONS = """
[experiments.e]
control = "a"
primary = "buy"
metrics.buy = { window = "1h", missing = "failure" }
metrics.rate = { window = "1d" }
"""


def leaves(value, path=""):
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {where: leaf for key, each in items for where, leaf in leaves(each, f"{path}/{key}").items()}
    return {path: value}


def test_a_first_replay_compiles_nothing_and_agrees_with_compiled_kernels(tmp_path, monkeypatch):
    rng, assignments, outcomes = random.Random(1), [], []
    for number in range(120):
        unit, time_ms = rng.choice([-number, f"é{number}"]), 1_767_000_000_000 + 70_000 * number
        drawn = {
            "arm": rng.choice("abc"),
            "probability": rng.choice([0.2, 0.35, 1]),
            "group": rng.choice("xy"),
        }
        assignments += [{"experiment": rng.choice("eef"), "unit": unit, "timestamp": time_ms} | drawn]
        if number % 9 == 0:
            assignments += [{"unit": unit, "same_as": f"other{number}"}, assignments[-1] | {"arm": "b"}]
            unit = f"other{number}"
        for metric in rng.sample(["buy", "rate"], rng.randrange(3)):
            when = rng.choice([time_ms + rng.randrange(-9_000, 5_000_000), "2025-12-29", "2025-12-29T12:00Z"])
            outcomes += [{"unit": unit, "metric": metric, "success": rng.random() < 0.6, "timestamp": when}]
    assignments += [{"unit": assignments[5]["unit"], "withdrawn": True, "erase": True}]
    (tmp_path / "d.toml").write_text(DEFINITIONS)
    arguments = ["replay", "--json", "--as-of", "2025-12-29T12:30Z", "--config", str(tmp_path / "d.toml")]
    for kind, events in (("assignments", assignments), ("outcomes", outcomes)):
        (tmp_path / kind).write_text("".join(json.dumps(event) + "\n" for event in events))
        arguments += [f"--{kind}", str(tmp_path / kind)]

    cache = {
        "NUMBA_CACHE_DIR": str(tmp_path / "cache"),
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
    }
    command = [sys.executable, "-m", "betastream", *arguments]
    first = subprocess.run(command, env=os.environ | cache, capture_output=True, text=True, check=True)
    assert not list(tmp_path.rglob("*.nbc"))

    monkeypatch.setattr(reading, "_SMALL_BYTES", 0)
    compiled = CliRunner().invoke(main, arguments)
    found, expected = (leaves(list(map(json.loads, run.stdout.splitlines()))) for run in (first, compiled))
    assert found == {path: pytest.approx(v, 1e-9) if type(v) is float else v for path, v in expected.items()}
    assert first.stderr == compiled.stderr
    assert sum(count for path, count in found.items() if path.endswith("/successes")) > 50
