"""Finds the arms that are worse than the control on a guardrail."""

import numpy as np

from betastream.definitions.model import Experiment
from betastream.model.spans import START
from betastream.model.tallies import name_id
from betastream.posterior.checks import Check, arms, warns
from betastream.posterior.comparing.comparison import Results
from betastream.posterior.deciding.claims import Claims, basis_of
from betastream.posterior.evidence.strata import Strata


def guard(
    experiment: Experiment,
    names: list[str],
    served: list[int],
    results: dict[str, Results],
    strata: Strata,
    old: Claims,
) -> tuple[list[tuple[int, str, int]], Check]:
    """`Claims.harmful`, and the check. `results` has every guardrail, and `served` the arms on offer."""
    control = names.index(experiment.control) if experiment.control in names else None
    others = [arm for arm in served if arm != control]
    harmful, failed, unread, has_outcomes = [], [], [], False
    for name, each in results.items():
        basis = basis_of(experiment, name, each.metric, experiment.control)
        since_ms = {arm: time_ms for arm, its_basis, time_ms in old.harmful if its_basis == basis}
        race = each.race(experiment, each.settled(), None, False)
        if warns(each.checks.get("failures_seen")):
            unread.append(name)
        elif control is not None and others and race.table.units[:, control].any():
            has_outcomes, bar = True, race.bar(len(others) * len(results))
            reached = race.evidence(control, others, bar) >= bar
            for at in np.flatnonzero(reached.any(axis=0)).tolist():
                since_ms.setdefault(
                    name_id(names[others[at]]), int(strata.periods[reached[:, at].argmax(), START]) * 1000
                )
        harmful += [(arm, basis, time_ms) for arm, time_ms in sorted(since_ms.items())]
        failed += [(names[arm], name) for arm in others if name_id(names[arm]) in since_ms]
    return harmful, arms.guardrails(failed, unread, has_outcomes)
