"""A metric that the sources give only successes for counts conversions, unless the user wrote `missing`."""

from msgspec.structs import replace

from betastream.definitions.mapping import Field, Source
from betastream.definitions.model import Definitions, Experiment, Metric
from betastream.model.facts import DEFAULT_METRIC


def with_conversions(definitions: Definitions) -> Definitions:
    sources = [source for source in definitions.sources if source.kind == "outcome"]
    if not any(map(_only_succeeds, sources)):
        return definitions
    other = _implied(definitions.other_experiments, None, sources)
    named = {name for source in sources for name in _names(source, "experiment", "") or () if name}
    experiments = {
        name: _implied(definitions.experiment(name), name, sources)
        for name in {*definitions.experiments, *named}
    }
    kept = {
        name: each
        for name, each in sorted(experiments.items())
        if name in definitions.experiments or each != other
    }
    return replace(definitions, experiments=kept, other_experiments=other)


def _implied(experiment: Experiment, name: str | None, sources: list[Source]) -> Experiment:
    feeding = [
        (_names(source, "metric", DEFAULT_METRIC), _only_succeeds(source))
        for source in sources
        if (names := _names(source, "experiment", "")) is None or names & {name, ""}
    ]

    def under(metric_name: str | None, metric: Metric) -> Metric:
        only = [succeeds for metrics, succeeds in feeding if metrics is None or metric_name in metrics]
        is_implied = only and all(only) and "missing" not in metric.stated
        return replace(metric, missing="failure") if is_implied else metric

    other = under(None, experiment.other_metrics)
    named = sorted({metric for metrics, _ in feeding for metric in metrics or ()} - experiment.metrics.keys())
    implied = {metric: under(metric, experiment.other_metrics) for metric in named}
    return replace(
        experiment,
        metrics={
            metric_name: under(metric_name, metric) for metric_name, metric in experiment.metrics.items()
        },
        implied={metric_name: metric for metric_name, metric in implied.items() if metric != other},
        other_metrics=other,
    )


def _only_succeeds(source: Source) -> bool:
    success = source.fields["success"]
    return not success.paths and success.default is True


def _names(source: Source, key: str, absent: str) -> set[str] | None:
    """Those that a field can give, or None for any."""
    field = source.fields.get(key, Field())
    default = absent if field.default is None else str(field.default)
    if not field.paths:
        return {default}
    for condition in source.conditions:
        if condition.wanted and condition.field.paths == field.paths and condition.pattern is None:
            return {
                default if text is None else str(field.translations.get(text, text))
                for text in condition.texts
            }
    return None
