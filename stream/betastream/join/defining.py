"""Turns definitions into what the kernels read: rules, and fields of the experiments' names."""

import numpy as np

from betastream.definitions.model import Definitions, Experiment, Metric
from betastream.join.store.layout import RULE, Array
from betastream.join.store.names import NameTable


def counting_rules(experiment: Experiment) -> dict[str, tuple[int, bool, bool, bool]]:
    """The rule for undeclared metrics, under no name, and then those of the metrics that stand apart."""

    def rule_of(metric: Metric) -> tuple[int, bool, bool, bool]:
        return metric.window_ms, metric.missing == "failure", metric.wait, metric.count_by == "assigned"

    other, metrics = rule_of(experiment.other_metrics), experiment.implied | experiment.metrics
    own = {name: rule_of(each) for name, each in metrics.items() if each.guardrail or rule_of(each) != other}
    return {"": other} | own


def shapes_of(definitions: Definitions) -> dict[str, str]:
    """All of the definitions that the cells depend on, by experiment. Undeclared ones go under no name."""
    return {
        name: repr((sorted(counting_rules(each).items()), each.sure_primary, each.planned_units))
        for name, each in {**definitions.experiments, "": definitions.other_experiments}.items()
    }


def reshaped(table: NameTable, old: dict[str, str], new: dict[str, str]) -> Array:
    """For each name, whether it differs between the two."""
    either = list(old.keys() | new.keys())
    codes = table.codes(either)
    changed = np.full(len(table.names), old[""] != new[""])
    changed[codes] = [old.get(name, old[""]) != new.get(name, new[""]) for name in either]
    return changed


def lay_rules(table: NameTable, definitions: Definitions) -> Array:
    """Returns the rules, and points each experiment to its own."""

    def rules_of(experiment: Experiment) -> list[tuple[int, int, bool, bool, bool]]:
        rules = counting_rules(experiment)
        codes = table.codes(list(rules)).tolist()
        return [(rule[0], code, *rule[1:]) for code, rule in zip(codes, rules.values(), strict=True)]

    experiments, other = definitions.experiments, definitions.other_experiments
    rules, firsts, owns = rules_of(other), [], []
    table.undeclared = {"own_rules": len(rules) - 1, "planned_units": other.planned_units or 0}
    for experiment in experiments.values():
        its_rules = rules_of(experiment)
        firsts.append(len(rules))
        owns.append(len(its_rules) - 1)
        rules += its_rules
    leads = table.codes([experiment.sure_primary or "" for experiment in experiments.values()])
    declared = table.codes(list(experiments))
    names = table.used
    names["first_rule"], names["lead_is_open"] = 0, True
    for field, value in table.undeclared.items():
        names[field] = value
    names["first_rule"][declared], names["own_rules"][declared] = firsts, owns
    names["planned_units"][declared] = [each.planned_units or 0 for each in experiments.values()]
    names["lead_is_open"][declared], names["lead"][declared[leads > 0]] = leads == 0, leads[leads > 0]
    return np.array(rules, RULE)
