"""Snapshots as CSV: a row for each experiment, metric and arm."""

import csv
import io
import re
from collections.abc import Iterator
from typing import Any

from betastream.model.tallies import COUNT_NAMES
from betastream.render.terminal import printable

_FORMULA = re.compile(r'(?:^|;)(?=[ "]*[=+@-])')
_ARM_FIELDS = ("assigned", "conflicts", "withdrawn", "weight")
_METRIC_FIELDS = ("units", *COUNT_NAMES, "alpha", "beta", "mean", "p_best", "expected_loss")
_LIFT = ("lift", "lift_low", "lift_high", "lift_anytime_low", "lift_anytime_high")
_COMPARISON = ("status", *_LIFT, "message", "verdict", "winner", "beats_control", "units_to_go")
HEADINGS = (
    *("experiment", "metric", "arm", *_METRIC_FIELDS, "interval_low", "interval_high"),
    *(*_ARM_FIELDS, "as_of", *_COMPARISON),
)


def render(snapshots: list[dict[str, Any]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(HEADINGS)
    writer.writerows([_inert(cell) if type(cell) is str else cell for cell in row] for row in rows(snapshots))
    return text.getvalue()


def rows(snapshots: list[dict[str, Any]]) -> Iterator[list[Any]]:
    """Under HEADINGS."""
    for snapshot in snapshots:
        for name, metric in snapshot["metrics"].items():
            for arm, counts in zip(snapshot["arms"], metric["arms"], strict=True):
                yield [
                    *(snapshot["experiment"], name, arm["arm"]),
                    *(counts[field] for field in _METRIC_FIELDS),
                    *counts["interval"],
                    *(arm[field] for field in _ARM_FIELDS),
                    snapshot["as_of"],
                    *_comparison(snapshot, name, arm, counts.get("lift") or {}),
                ]


def _comparison(
    snapshot: dict[str, Any], metric: str, arm: dict[str, Any], lift: dict[str, Any]
) -> list[Any]:
    """The verdict is about the primary metric, so the others' rows leave it empty."""
    verdict, name = snapshot["verdict"], arm["arm"]
    won, beats_control = int(name == snapshot["winner"]), int(name in verdict.get("beats_control", ()))
    judged = [verdict["state"], won, beats_control, verdict.get("units_to_go")]
    return [
        arm.get("status"),
        lift.get("relative"),
        *(end for kind in ("interval", "anytime_interval") for end in lift.get(kind) or (None, None)),
        snapshot["metrics"][metric].get("message"),
        *(judged if metric == snapshot["primary"] else [None] * len(judged)),
    ]


def _inert(name: str) -> str:
    """A name that no spreadsheet will run as a formula, even one that splits cells at semicolons."""
    return _FORMULA.sub(r"\g<0>'", printable(name))
