import json
from dataclasses import dataclass

import pytest
from click.testing import CliRunner

from betastream.cli import main
from tests import reference


@dataclass
class Run:
    status: int
    out: str
    err: str

    @property
    def counts(self):
        return reference.counts_in(map(json.loads, self.out.splitlines()))

    def by_arm(self, *fields):
        """Those fields of each arm, where there is one experiment with one metric."""
        (experiment,) = self.counts.values()
        (metric,) = experiment["metrics"].values()
        return {arm: tuple(counts[field] for field in fields) for arm, counts in metric.items()}


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes bytes, text, or events as JSON Lines in the working folder, and returns the name."""
    monkeypatch.chdir(tmp_path)

    def write(name, content):
        if isinstance(content, list):
            content = "".join(f"{row if isinstance(row, str) else json.dumps(row)}\n" for row in content)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    return write


@pytest.fixture
def betastream():
    def run(*arguments, stdin=None):
        result = CliRunner().invoke(main, list(map(str, arguments)), input=stdin, catch_exceptions=False)
        return Run(result.exit_code, result.stdout, result.stderr)

    return run


@pytest.fixture
def replay(betastream):
    return lambda *arguments, **more: betastream("replay", "--json", *arguments, **more)


@pytest.fixture
def table(replay, write):
    return lambda content, *options: replay("--table", write("trial.csv", content), *options)


@pytest.fixture
def replay_events(replay, write):
    def run(assignments, outcomes, *arguments):
        files = "--assignments", write("a.jsonl", assignments), "--outcomes", write("o.jsonl", outcomes)
        return replay(*files, *arguments)

    return run
