"""`analyse` and `compare`: `replay --table`, from Python."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import orjson
import pyarrow as pa

from betastream.cli.file_options import file_options, files_of, replay_as_told
from betastream.cli.options import config_option
from betastream.definitions.reader import load_definitions
from betastream.errors import BetastreamError
from betastream.notebook.keywords import as_text, in_python, is_several, read_keywords
from betastream.notebook.results import Analysis
from betastream.replay.row_report import counted

_OPTIONS = click.command("analyse")(config_option(file_options(lambda **_: None)))
_FILES = ("table", "assignments", "outcomes", "links", "events")


def analyse(table: Any, **options: Any) -> Analysis:
    """Count a table as `betastream replay --table` does.

    `table` is a path, or an Arrow, pandas or Polars table. The options are the command's, as in
    `arm_column="treatment"`, `success=[1, 2]`, `window="30d"` or `config="betastream.toml"`.

    Raises BetastreamError if the table cannot be read. Bad rows are left out, with a warning.
    """
    analysis = _analyse(table, options)
    if analysis.bad_rows:
        left_out = (
            f"{counted(analysis.bad_rows, 'bad row')} left out; see `notes`. The first: {analysis.notes[0]}"
        )
        warnings.warn(left_out, stacklevel=2)
    for note in analysis.notes:
        if note.startswith("Warning: "):
            warnings.warn(note.removeprefix("Warning: "), stacklevel=2)
    return analysis


def compare(successes: Mapping[Any, int], units: Mapping[Any, int], **options: Any) -> Analysis:
    """Compare arms from plain counts, each a mapping or a pandas Series by arm.

    The options are those of `analyse`, such as `control="a"`, `prior=(2, 40)` or `better="lower"`.
    """
    if not (hasattr(successes, "keys") and hasattr(units, "keys")):
        raise BetastreamError('give the successes and the units by arm, as in {"old": 78, "new": 105}')
    successes, units = dict(successes), dict(units)
    if odd := successes.keys() ^ units.keys():
        raise BetastreamError(f"the arm {min(map(str, odd))!r} needs both its successes and its units")
    rows = [{"arm": str(arm), "units": str(units[arm]), "successes": str(successes[arm])} for arm in units]
    if not rows:
        raise BetastreamError("there are no arms to compare")
    totals = {"units_column": "units", "successes_column": "successes"}
    analysis = _analyse(pa.Table.from_pylist(rows), options | totals)
    if analysis.bad_rows:
        raise BetastreamError(analysis.notes[0])
    return replace(analysis, notes=[])


def _analyse(table: Any, keywords: dict[str, Any]) -> Analysis:
    is_path, notes = isinstance(table, str | os.PathLike), list[str]()
    with in_python():
        options = read_keywords(_OPTIONS, keywords, _FILES)
        options["table"] = Path(table).expanduser() if is_path else Path("table")
        for result in ("success", "failure"):
            if is_several(keywords.get(result)):  # a value may hold a comma
                options[result] = tuple(map(as_text, keywords[result]))
        definitions = load_definitions(options["config"])
        files = files_of(options, definitions)
        files = files if is_path else replace(files, tables=[], frames=[table])
        replayed = replay_as_told(options, files, definitions, notes.append)
        return Analysis(orjson.loads(orjson.dumps(replayed.snapshots())), notes, replayed.bad_rows)
