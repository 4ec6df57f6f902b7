"""Turns definitions into what the kernels read: rules, stretches, and fields of the experiments' names."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from betastream.definitions.model import Definitions, Experiment, Metric
from betastream.join.store.layout import NEVER, RULE, STRETCH, Array
from betastream.join.store.names import NameTable

Stretches = tuple[tuple[int, int], ...]


class Rule(NamedTuple):
    window_ms: int
    conversions: bool
    waits: bool
    by_assigned: bool
    ignored: Stretches


def counting_rules(experiment: Experiment) -> dict[str, Rule]:
    """The rule for undeclared metrics, under no name, and then those of the metrics that stand apart."""
    ignored = [each for each in experiment.ignored if each.kind != "assignment"]

    def rule_of(name: str | None, metric: Metric) -> Rule:
        stretches = _joined((each.from_ms, each.to_ms) for each in ignored if each.metric in (None, name))
        conversions, by_assigned = metric.missing == "failure", metric.count_by == "assigned"
        return Rule(metric.window_ms, conversions, metric.wait, by_assigned, stretches)

    other = rule_of(None, experiment.other_metrics)
    named = {each.metric: experiment.other_metrics for each in ignored if each.metric}
    metrics = named | experiment.implied | experiment.metrics
    rules = {name: rule_of(name, metric) for name, metric in metrics.items()}
    return {"": other} | {
        name: rule for name, rule in rules.items() if metrics[name].guardrail or rule != other
    }


def _bounds(experiment: Experiment) -> tuple[int, int, Stretches]:
    """Its start and end, and all the times at which an enrolment is set aside."""
    start_ms = -NEVER if experiment.start_ms is None else experiment.start_ms
    end_ms = NEVER if experiment.end_ms is None else experiment.end_ms
    ignored = [(each.from_ms, each.to_ms) for each in experiment.ignored if each.kind != "outcome"]
    return start_ms, end_ms, _joined([(-NEVER, start_ms), (end_ms, NEVER), *ignored])


def _joined(stretches: Iterable[tuple[int, int]]) -> Stretches:
    joined: list[tuple[int, int]] = []
    for from_ms, to_ms in sorted(stretches):
        if joined and from_ms <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(to_ms, joined[-1][1])
        elif from_ms < to_ms:
            joined.append((from_ms, to_ms))
    return tuple(joined)


def shapes_of(definitions: Definitions) -> dict[str, str]:
    """All of the definitions that the cells depend on, by experiment. Undeclared ones go under no name."""
    return {
        name: repr(
            (sorted(counting_rules(each).items()), _bounds(each), each.sure_primary, each.planned_units)
        )
        for name, each in {**definitions.experiments, "": definitions.other_experiments}.items()
    }


def reshaped(table: NameTable, old: dict[str, str], new: dict[str, str]) -> Array:
    """For each name, whether it differs between the two."""
    either = list(old.keys() | new.keys())
    codes = table.codes(either)
    changed = np.full(len(table.names), old[""] != new[""])
    changed[codes] = [old.get(name, old[""]) != new.get(name, new[""]) for name in either]
    return changed


def lay_rules(table: NameTable, definitions: Definitions) -> tuple[Array, Array]:
    """Returns the rules and the stretches, and points each experiment to its own."""
    rules, stretches, places = list[tuple[int, ...]](), list[tuple[int, int]](), dict[Stretches, int]()

    def place(own: Stretches) -> tuple[int, int]:
        if own not in places:
            places[own] = len(stretches)
            stretches.extend(own)
        return places[own], len(own)

    def fields_of(experiment: Experiment) -> dict[str, int]:
        own, first, (start_ms, end_ms, aside) = counting_rules(experiment), len(rules), _bounds(experiment)
        for code, rule in zip(table.codes(list(own)).tolist(), own.values(), strict=True):
            rules.append((rule.window_ms, code, *place(rule.ignored), *rule[1:4]))
        fields = {"first_rule": first, "own_rules": len(own) - 1, "start_ms": start_ms, "end_ms": end_ms}
        fields["first_stretch"], fields["stretches"] = place(aside)
        return fields | {"planned_units": experiment.planned_units or 0}

    experiments = definitions.experiments
    table.undeclared = fields_of(definitions.other_experiments)
    fields = list(map(fields_of, experiments.values()))
    leads = table.codes([experiment.sure_primary or "" for experiment in experiments.values()])
    declared = table.codes(list(experiments))
    names = table.used
    for field, value in table.undeclared.items():
        names[field] = value
        names[field][declared] = [each[field] for each in fields]
    names["lead_is_open"] = True
    names["lead_is_open"][declared], names["lead"][declared[leads > 0]] = leads == 0, leads[leads > 0]
    return np.array(rules, RULE), np.array(stretches, STRETCH)
