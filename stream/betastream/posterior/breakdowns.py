"""Counts by enrolment period and by group, cut to a size that a chart can show."""

from typing import Any

import numpy as np

from betastream.posterior.evidence import Detail, Ints
from betastream.tallies import ASSIGNED, FAILURES, SUCCESSES

MOST_ARMS = 20
MOST_GROUP_CELLS = 3_000


def by_period(arms: list[str], detail: Detail) -> dict[str, Any] | None:
    if not len(detail.periods):
        return None
    starts = np.datetime_as_string(detail.period_starts_ms.astype("datetime64[ms]"), timezone="UTC")
    return {"length_ms": detail.period_ms, "starts": starts.tolist(), **_series(arms, detail.periods)}


def by_group(arms: list[str], detail: Detail) -> dict[str, Any] | None:
    if not detail.groups:
        return None
    most = MOST_GROUP_CELLS // min(len(arms), MOST_ARMS)
    shown = _largest(detail.by_group[:, :, ASSIGNED].sum(axis=1), most)
    return {
        "names": [detail.groups[group] for group in shown],
        "omitted_groups": len(detail.groups) - len(shown),
        **_series(arms, detail.by_group, shown),
    }


def _series(arms: list[str], table: Ints, rows: list[int] | slice = slice(None)) -> dict[str, Any]:
    shown = _largest(table[:, :, ASSIGNED].sum(axis=0), MOST_ARMS)
    columns = table[:, shown][rows][:, :, [ASSIGNED, SUCCESSES, FAILURES]].transpose(1, 2, 0).tolist()
    return {
        "omitted_arms": len(arms) - len(shown),
        "arms": [
            {"arm": arms[arm], "assigned": assigned, "successes": successes, "failures": failures}
            for arm, (assigned, successes, failures) in zip(shown, columns, strict=True)
        ],
    }


def _largest(sizes: Ints, most: int) -> list[int]:
    """Their indexes, in the original order."""
    return sorted(np.argsort(-sizes, kind="stable")[:most].tolist())
