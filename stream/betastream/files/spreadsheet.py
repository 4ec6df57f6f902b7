"""Snapshots as CSV: a row for each experiment, metric and arm."""

import csv
import io
import re
from typing import Any

from betastream.files.terminal import printable
from betastream.tallies import COUNT_NAMES

_FORMULA = re.compile(r'(?:^|;)(?=[ "]*[=+@-])')
_ARM_FIELDS = ("assigned", "conflicts", "withdrawn", "weight")
_METRIC_FIELDS = ("units", *COUNT_NAMES, "alpha", "beta", "mean", "p_best", "expected_loss")


def render(snapshots: list[dict[str, Any]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(
        [
            "experiment",
            "metric",
            "arm",
            *_METRIC_FIELDS,
            "interval_low",
            "interval_high",
            *_ARM_FIELDS,
            "as_of",
        ]
    )
    for snapshot in snapshots:
        for name, metric in snapshot["metrics"].items():
            for arm, counts in zip(snapshot["arms"], metric["arms"], strict=True):
                writer.writerow(
                    [
                        *map(_inert, (snapshot["experiment"], name, arm["arm"])),
                        *(counts[field] for field in _METRIC_FIELDS),
                        *counts["interval"],
                        *(arm[field] for field in _ARM_FIELDS),
                        snapshot["as_of"],
                    ]
                )
    return text.getvalue()


def _inert(name: str) -> str:
    """A name that no spreadsheet will run as a formula, even one that splits cells at semicolons."""
    return _FORMULA.sub(r"\g<0>'", printable(name))
