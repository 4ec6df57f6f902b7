"""What the studies share."""

from betastream.definitions.reader import parse_definitions

WINDOW_MS = 86_400_000


def experiment(arms, settings=""):
    """With a window of a day, and arms named a0, a1, ..."""
    names = [f"a{arm}" for arm in range(arms)]
    return parse_definitions(f"[experiments.study]\narms = {names}\n{settings}").experiments["study"]


def rows(snapshot):
    return snapshot["metrics"]["default"]["arms"]


def holds(interval, rate):
    return interval[0] <= rate <= interval[1]
