"""The counting that the two Python peers share."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import orjson

# The time of the assignment, its arm, the time of the outcome, and its result.
Unit = list[Any]

_NEVER = "9999"
_counts: defaultdict[tuple[str, str], list[int]] = defaultdict(lambda: [0, 0, 0])


def apply(event: dict[str, Any], before: Unit | None) -> Unit | None:
    """Count an event. Gives the unit's new state, or None if it has not changed."""
    before = before or [_NEVER, None, _NEVER, None]
    time = event["timestamp"]  # These times sort as text.
    if time >= before[0 if "arm" in event else 2]:
        return None
    after = [time, event["arm"], *before[2:]] if "arm" in event else [*before[:2], time, event["success"]]
    for (_, arm, _, success), sign in (before, -1), (after, 1):
        if arm is not None:
            counts = _counts[event["experiment"], arm]
            counts[0] += sign
            if success is not None:
                counts[1 if success else 2] += sign
    return after


def rows() -> Iterator[tuple[bytes, bytes]]:
    for (experiment, arm), (assigned, successes, failures) in list(_counts.items()):
        counts = {"assigned": assigned, "successes": successes, "failures": failures}
        yield f"{experiment} {arm}".encode(), orjson.dumps({"experiment": experiment, "arm": arm, **counts})
