"""Reads the definitions file. The nearest level wins: metric, experiment, `[defaults]`."""

import tomllib
from pathlib import Path
from typing import Annotated, Any

import msgspec

from betastream.definitions.allocation import check_allocation, read_allocation
from betastream.definitions.conversions import with_conversions
from betastream.definitions.model import Allocation, Definitions, Experiment, Metric
from betastream.definitions.presets import TRACKERS
from betastream.definitions.settings import KeyPath, Name, SettingError, Table
from betastream.definitions.sources import read_sources
from betastream.definitions.stretches import read_ignored, read_start_and_end
from betastream.definitions.webhooks import read_webhooks
from betastream.errors import BetastreamError

_Shape = Annotated[float, msgspec.Meta(ge=1e-6, le=1e12)]
_Prior = tuple[_Shape, _Shape]
_ErrorRate = Annotated[float, msgspec.Meta(ge=1e-9, le=0.5)]
_Units = Annotated[int, msgspec.Meta(ge=2, le=10**15)]
_Margin = Annotated[float, msgspec.Meta(gt=0, lt=1)]
_PRIOR = "two positive numbers (1e-6 to 1e12), such as [1, 1]"


def load_definitions(path: Path | None) -> Definitions:
    """With no path, everything is counted under the defaults."""
    return Definitions() if path is None else parse_definitions(read_text(path), str(path))


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise BetastreamError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise BetastreamError(f"{path} is not UTF-8 text, which TOML requires: save it as UTF-8") from error


def parse_definitions(text: str, origin: str = "definitions") -> Definitions:
    try:
        return _definitions(Table(tomllib.loads(text)))
    except tomllib.TOMLDecodeError as error:
        last_line = f"at line {len(text.splitlines())}, the end of the file"
        raise BetastreamError(f"{origin}: {str(error).replace('at end of document', last_line)}") from error
    except SettingError as error:
        setting = ".".join(str(key) for key in error.path if isinstance(key, str))
        raise BetastreamError(f"{origin}, line {_line_of(error.path, text)}: {setting}: {error}") from error


def _definitions(root: Table) -> Definitions:
    built_in = Definitions()
    tables = [
        Table(values, ("sources", n))
        for n, values in enumerate(root.take("sources", list, [], "[[sources]] tables"))
    ]
    by_table = [(table, read_sources(table)) for table in tables]
    sources = tuple(source for _, its_sources in by_table for source in its_sources)
    is_tracked = any(
        table.values.get("preset") in TRACKERS and source.kind == "assignment"
        for table, its in by_table
        for source in its
    )
    defaults = root.table("defaults")
    other = _inherited(defaults, Experiment(allocation=Allocation(fixed_unless_logged=is_tracked)))
    check_allocation(defaults, other.allocation, other.arms, other.control)
    hold_ms = defaults.duration_ms("hold", built_in.hold_ms)
    grace_ms = defaults.duration_ms("grace", built_in.grace_ms)
    defaults.finish()
    experiments = {
        name: _experiment(table, other) for name, table in root.named_tables("experiments").items()
    }
    webhooks = read_webhooks(root)
    root.finish()
    return with_conversions(Definitions(experiments, other, sources, hold_ms, grace_ms, webhooks))


def _inherited(table: Table, outer: Experiment) -> Experiment:
    """The settings that may stand in `[defaults]` as well as in an experiment."""
    return Experiment(
        control=_name(table, "control", outer.control),
        other_metrics=_metric(table, outer.other_metrics),
        allocation=read_allocation(table, outer.allocation),
        forget_after_ms=table.duration_ms("forget_after", outer.forget_after_ms),
        error_rate=table.take(
            "error_rate", _ErrorRate, outer.error_rate, "a chance from 1e-9 to 0.5, such as 0.05"
        ),
        planned_units=table.take(
            "planned_units", _Units, outer.planned_units, "a count of units, at least 2"
        ),
        margin=table.take(
            "margin", _Margin, outer.margin, "a relative lift above 0 and below 1, such as 0.02"
        ),
        ignored=outer.ignored + read_ignored(table),
    )


def _experiment(table: Table, defaults: Experiment) -> Experiment:
    inherited = _inherited(table, defaults)
    arms = _names(table, "arms")
    if defaults.allocation.fixed_unless_logged:  # the tool has the list of arms, so `weights` is enough
        arms = arms or tuple(sorted(inherited.allocation.weights))
    metrics = {}
    for name, metric_table in table.named_tables("metrics").items():
        guardrail = metric_table.take("guardrail", bool, False, "true or false")
        if guardrail and inherited.control is None:
            raise metric_table.error("guardrail", "needs `control` to name an arm")
        metrics[name] = msgspec.structs.replace(
            _metric(metric_table, inherited.other_metrics), guardrail=guardrail
        )
        metric_table.finish()
        _check_declared(metric_table, "priors", list(metric_table.values.get("priors", ())), arms)
    primary = _name(table, "primary", None)
    if primary is not None and primary not in metrics:
        if any(not metric.guardrail for metric in metrics.values()) and primary != "default":
            raise table.error("primary", f"{primary!r} is not one of the metrics: {', '.join(metrics)}")
        metrics[primary] = inherited.other_metrics
    start_ms, end_ms = read_start_and_end(table)
    experiment = msgspec.structs.replace(
        inherited,
        start_ms=start_ms,
        end_ms=end_ms,
        arms=arms,
        groups=_names(table, "groups"),
        primary=primary,
        metrics=metrics,
        archived=table.take("archived", bool, False, "true or false"),
    )
    table.finish()
    _check_declared(table, "priors", list(table.values.get("priors", ())), arms)
    if "control" in table.values:
        _check_declared(table, "control", [experiment.control], arms)
    check_allocation(table, experiment.allocation, arms, experiment.control)
    return experiment


def _metric(table: Table, outer: Metric) -> Metric:
    metric = Metric(
        prior=table.take("prior", _Prior, outer.prior, _PRIOR),
        # A nearer `prior` overrides the per-arm priors of the levels above it.
        priors=({} if "prior" in table.values else outer.priors)
        | table.take("priors", dict[str, _Prior], {}, f"a table of arms, each with {_PRIOR}"),
        window_ms=table.duration_ms("window", outer.window_ms),
        missing=table.choice("missing", ("exclude", "failure"), outer.missing),
        wait=table.take("wait", bool, outer.wait, "true or false"),
        count_by=table.choice("count_by", ("received", "assigned"), outer.count_by),
        better=table.choice("better", ("higher", "lower"), outer.better),
        stated=outer.stated
        | {key.rstrip("s") for key in table.values.keys() & {"prior", "priors", "window", "missing"}},
    )
    if metric.window_ms == 0:
        raise table.error("window", "must be longer than zero")
    return metric


def _name(table: Table, key: str, default: str | None) -> str | None:
    name = table.take(key, Name, default, "a name")
    return None if name is None else str(name)


def _names(table: Table, key: str) -> tuple[str, ...]:
    names = sorted(map(str, table.take(key, list[Name], [], "a list of names")))
    if len(set(names)) < len(names):
        raise table.error(key, "lists a name twice")
    return tuple(names)


def _check_declared(table: Table, key: str, named: list[Any], arms: tuple[str, ...]) -> None:
    for arm in named:
        if arms and arm not in arms:
            raise table.error(key, f"{arm!r} is not one of the arms: {', '.join(arms)}")


def _line_of(path: KeyPath, text: str) -> int:
    """Where a setting starts. tomllib keeps no positions, so find the longest head of the file without it."""
    lines = text.split("\n")

    def head(count: int) -> tuple[int, Any]:
        while True:
            try:
                return count, tomllib.loads("\n".join(lines[:count]) + "\n")
            except tomllib.TOMLDecodeError:
                count -= 1  # cut inside a value of several lines

    while path and not _holds(tomllib.loads(text), path):
        path = path[:-1]  # an inherited setting: point at the table that inherits it
    without, within = 0, len(lines)
    while within - without > 1:
        middle = (without + within) // 2
        without, within = (without, middle) if _holds(head(middle)[1], path) else (middle, within)
    return head(without)[0] + 1


def _holds(document: Any, path: KeyPath) -> bool:
    try:
        for key in path:
            document = document[key]
    except LookupError:
        return False
    return True
