"""Fits the rates and delays that a user gives to the experiment that they describe."""

import msgspec

from betastream.definitions.model import Definitions, Experiment
from betastream.errors import BetastreamError
from betastream.model import limits

EVERY_ARM = ""
"""The key of a value that is given for no arm in particular."""


def choose_experiment(definitions: Definitions, name: str | None, arms: list[str]) -> Experiment:
    """The one named, else the only one, else the defaults. `arms` stand in if it declares none.

    It is given a control if it has none, so that there is a lift to check.
    """
    declared = definitions.experiments
    if name is None and len(declared) > 1:
        raise BetastreamError(f"choose an --experiment: {', '.join(map(repr, declared))}")
    if name is not None and declared and name not in declared:
        raise BetastreamError(f"{name!r} is not one of the experiments: {', '.join(map(repr, declared))}")
    experiment = definitions.experiment(name or next(iter(declared), ""))
    if experiment.metrics and experiment.primary_among(list(experiment.metrics)) is None:
        raise BetastreamError("the experiment has several metrics: set `primary` to the one to simulate")
    served = experiment.arms or tuple(sorted(set(arms) - {EVERY_ARM}))
    if not 2 <= len(served) <= limits.ARMS:
        raise BetastreamError(
            f"a simulation needs 2 to {limits.ARMS:,} arms: give --rate ARM=RATE for each, or declare `arms`"
        )
    control = experiment.control or ("control" if "control" in served else served[0])
    if control not in served:
        raise BetastreamError(
            f"the control {control!r} is not one of the arms: {', '.join(map(repr, served))}"
        )
    # What steers or bounds the real run would leave a simulated one with nobody to compare.
    unbounded = msgspec.structs.replace(experiment, archived=False, start_ms=None, end_ms=None, ignored=())
    return msgspec.structs.replace(unbounded.unsteered(), arms=served, control=control)


def for_each_arm(option: str, given: dict[str, float], arms: tuple[str, ...]) -> tuple[float, ...]:
    if strangers := given.keys() - {EVERY_ARM, *arms}:
        known = ", ".join(map(repr, arms))
        raise BetastreamError(f"{option}: {min(strangers)!r} is not one of the arms: {known}")
    if EVERY_ARM not in given and (lacking := set(arms) - given.keys()):
        raise BetastreamError(f"{option}: none is given for the arm {min(lacking)!r}")
    return tuple(given[arm if arm in given else EVERY_ARM] for arm in arms)
