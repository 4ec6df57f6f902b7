"""The options that name files and say how to read them, shared by `replay`, `explain` and `send`."""

import atexit
import codecs
import gc
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from betastream.cli.options import Command, duration
from betastream.definitions.model import Definitions, Experiment, Metric
from betastream.runtime.heap import reuse_freed_buffers

# The readers are imported late, so that --help and usage errors need neither pyarrow nor Numba.
if TYPE_CHECKING:
    from betastream.replay.reading import Files
    from betastream.replay.run import Replayed
    from betastream.replay.table.layout import Layout

_COLUMNS = {
    "unit": "The participant's or user's id. Without one, each row of a --table is a unit.",
    "same_as": "A second id of the same person.",
    "arm": "The arm assigned.",
    "outcome": "The outcome.",
    "time": "When the unit was assigned.",
    "outcome_time": "When the outcome happened.",
    "experiment": "The experiment.",
    "group": "The site or segment.",
    "probability": "The chance that the arm had.",
    "received": "The arm really received.",
    "count": "How many units each row of a --table stands for, or none.",
    "units": "In a --table of totals, the number of units.",
    "successes": "In a --table of totals, the number of successes.",
}
_RULES = ("window_ms", "missing", "better", "count_by", "prior")
_YEAR_10000_MS = 253_402_300_800_000
_FILE = click.Path(dir_okay=False, allow_dash=True, path_type=Path)


def _window(text: str) -> int:
    if (window_ms := duration(text)) == 0:
        raise click.BadParameter("must be longer than zero")
    return window_ms


def _encoding(context: click.Context, option: click.Parameter, name: str) -> str:
    try:
        "".encode(codecs.lookup(name).name)
    except LookupError as error:
        raise click.BadParameter(f"{name!r} is not a text encoding") from error
    return name


def _values(context: click.Context, option: click.Parameter, text: str | None) -> tuple[str, ...]:
    return () if text is None else tuple(value.strip() for value in text.split(","))


def _prior(text: str) -> tuple[float, ...]:
    shapes = tuple(map(click.FLOAT, text.split(",")))
    if len(shapes) != 2 or not all(1e-6 <= shape <= 1e12 for shape in shapes):
        raise click.BadParameter("expected two positive numbers (1e-6 to 1e12), such as 1,1")
    return shapes


_READING = [
    click.option("--assignments", type=_FILE, multiple=True, help="A file of assignments. May be repeated."),
    click.option("--outcomes", type=_FILE, multiple=True, help="A file of outcomes. May be repeated."),
    click.option("--links", type=_FILE, multiple=True, help="A file of pairs of ids. May be repeated."),
    click.option("--table", type=_FILE, help="One table with a row for each unit, or for each total."),
    click.option(
        "--events",
        multiple=True,
        metavar="[TOPIC=]FILE",
        help="JSON Lines, read by the [[sources]] of a topic. May be repeated.",
    ),
    click.option("--as-of", metavar="TIME", help="Leave out events dated after this.  [default: now]"),
    *(
        click.option(f"--{role.replace('_', '-')}-column", metavar="HEADING", help=text)
        for role, text in _COLUMNS.items()
    ),
    click.option("--success", metavar="A,B", callback=_values, help="The outcomes that are a success."),
    click.option(
        "--failure",
        metavar="A,B",
        callback=_values,
        help="The outcomes that are a failure. With --success too, any other is no outcome.",
    ),
    click.option("--experiment", "experiment_name", metavar="NAME", help="For a file with no such column."),
    click.option("--metric", metavar="NAME", help="For a file with no such column."),
    click.option(
        "--dates",
        type=click.Choice(["day-first", "month-first", "year-first", "serial", "sas", "epoch"]),
        help="How to read dates that could be read in two ways.",
    ),
    click.option(
        "--repeats",
        type=click.Choice(["first", "last", "any"]),
        help="Which row of a --table decides where a unit's rows disagree.",
    ),
    click.option("--sheet", metavar="NAME", help="Of a workbook, if several hold such a table."),
    click.option("--encoding", default="utf-8", callback=_encoding, help="Of text files."),
]
_OVERRIDES = [
    click.option("--control", metavar="ARM", help="Overrides the definitions."),
    click.option("--prior", metavar="ALPHA,BETA", type=_prior, help="Overrides the definitions."),
    click.option("--window", "window_ms", metavar="30d", type=_window, help="Overrides the definitions."),
    click.option("--missing", type=click.Choice(["exclude", "failure"]), help="Overrides the definitions."),
    click.option("--better", type=click.Choice(["higher", "lower"]), help="Overrides the definitions."),
    click.option(
        "--count-by", type=click.Choice(["received", "assigned"]), help="Overrides the definitions."
    ),
]


def reading_options(command: Command) -> Command:
    """The command hands their values to `files_of`."""
    for option in reversed(_READING):
        command = option(command)
    return command


def file_options(command: Command) -> Command:
    """Those, and the settings that may be overridden. The command hands their values to `replay_files`."""
    for option in reversed(_OVERRIDES):
        command = option(command)
    return reading_options(command)


def names_files(options: dict[str, Any]) -> bool:
    return any(options[option] for option in ("assignments", "outcomes", "table", "events"))


def replay_files(options: dict[str, Any], definitions: Definitions, title: str | None = None) -> Replayed:
    """Count the files, and account for their rows on standard error. `title` names a table's experiment."""
    # Numba and SciPy leave a great many objects. Combing them for cycles, while they load and again at
    # exit, would take a quarter of a small run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    sys.setswitchinterval(0.0002)  # or the thread that counts would wait 5 ms after each kernel
    reuse_freed_buffers()
    return replay_as_told(options, files_of(options, definitions, title), definitions, say)


def replay_as_told(
    options: dict[str, Any], files: Files, definitions: Definitions, say: Callable[[str], None]
) -> Replayed:
    from betastream.replay.run import replay

    now_ms = time.time_ns() // 1_000_000
    return replay(files, _overridden(definitions, options), as_of_ms(options, now_ms), now_ms, say)


def files_of(options: dict[str, Any], definitions: Definitions, title: str | None = None) -> Files:
    from betastream.replay.reading import Files

    kinds = ("assignments", "outcomes", "links")
    tables: list[Any] = [(holds, path) for holds in kinds for path in options[holds]]
    tables += [("table", options["table"])] * (options["table"] is not None)
    dumps = [_dump(text, definitions) for text in options["events"]]
    return Files(tables, dumps, _layout(options, definitions, title), options["encoding"])


def say(line: str) -> None:
    from betastream.render.terminal import printable

    # Not click.echo, which would write past the progress bar's hold on the stream.
    print(printable(line), file=sys.stderr)


def _layout(options: dict[str, Any], definitions: Definitions, title: str | None) -> Layout:
    from betastream.replay.table.layout import Layout

    if both := set(options["success"]) & set(options["failure"]):
        raise click.UsageError(f"{both.pop()!r} is in both --success and --failure.")
    headings = {role: heading for role in _COLUMNS if (heading := options[f"{role}_column"]) is not None}
    if rows_are_units := headings.get("count") == "none":
        del headings["count"]
    _check_counts(options, headings)
    layout = Layout(
        headings,
        options["experiment_name"],
        options["metric"],
        options["success"],
        options["failure"],
        options["dates"],
        options["sheet"],
        options["repeats"],
        rows_are_units,
    )
    if options["table"] is None:
        return layout
    declared = list(definitions.experiments) or [
        options["table"].name.partition(".")[0].strip("-") or "table"
    ]
    experiment = layout.experiment or title or (declared[0] if len(declared) == 1 else None)
    metric = layout.metric or definitions.experiment(experiment or "").primary_among([])
    return replace(layout, experiment=experiment, metric=metric)


def _check_counts(options: dict[str, Any], headings: dict[str, str]) -> None:
    counts = [f"--{role}-column" for role in ("count", "units", "successes") if role in headings]
    if options["repeats"] and options["table"] is None:
        raise click.UsageError("--repeats is for a --table. Among events, a unit's first outcome decides.")
    if not counts:
        return
    if counts not in (["--count-column"], ["--units-column", "--successes-column"]):
        raise click.UsageError("Give --count-column, or else both --units-column and --successes-column.")
    if options["table"] is None or names_files(options | {"table": None}) or "unit" in headings:
        raise click.UsageError(
            f"With {counts[0]} rows have no ids, so give one --table and no --unit-column."
        )
    if "units" in headings and ("outcome" in headings or options["success"] or options["failure"]):
        raise click.UsageError(
            "A total has no outcome of its own: leave out --outcome-column and its values."
        )


def _dump(text: str, definitions: Definitions) -> tuple[str, Path]:
    topics = sorted({source.topic for source in definitions.sources})
    topic, _, path = text.partition("=")
    if path and topic in topics:
        return topic, Path(path)
    if len(topics) == 1:
        return topics[0], Path(text)
    if topics:
        raise click.UsageError(f"Write --events TOPIC=FILE, with one of the topics {', '.join(topics)}.")
    raise click.UsageError("--events needs a --config that has [[sources]].")


def as_of_ms(options: dict[str, Any], now_ms: int) -> int:
    from betastream.model.times import NOT_A_TIME, read_time

    if (text := options["as_of"]) is None:
        return now_ms
    time_ms = read_time(text)
    if not NOT_A_TIME < time_ms < _YEAR_10000_MS:
        raise click.UsageError(
            f"--as-of takes a time such as 2026-03-02 or 2026-03-02T10:00:00Z, not {text!r}."
        )
    return time_ms


def _overridden(definitions: Definitions, options: dict[str, Any]) -> Definitions:
    change, control = msgspec.structs.replace, options["control"]
    rules = {rule: options[rule] for rule in _RULES if options[rule] is not None}
    rules |= {"priors": {}} if "prior" in rules else {}
    stated = {rule.removesuffix("_ms") for rule in rules} & {"window", "missing", "prior"}

    def under(metric: Metric) -> Metric:
        return change(metric, **rules, stated=metric.stated | stated)

    def overridden(experiment: Experiment) -> Experiment:
        if control and experiment.arms and control not in experiment.arms:
            raise click.UsageError(f"--control {control!r} is not one of {', '.join(experiment.arms)}.")
        experiment = change(experiment, control=control or experiment.control)
        metrics, implied = (
            {name: under(each) for name, each in some.items()}
            for some in (experiment.metrics, experiment.implied)
        )
        return change(
            experiment, metrics=metrics, implied=implied, other_metrics=under(experiment.other_metrics)
        )

    experiments = {name: overridden(experiment) for name, experiment in definitions.experiments.items()}
    return change(
        definitions, experiments=experiments, other_experiments=overridden(definitions.other_experiments)
    )
