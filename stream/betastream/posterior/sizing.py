"""Makes a snapshot fit in a record. Detail gives way first, then metrics, and last of all arms."""

from dataclasses import replace
from typing import Any

import orjson

from betastream.definitions.model import Experiment
from betastream.posterior.evidence.counts import Counts

BUDGET_BYTES = 900_000
"""Under Kafka's default limit on a record. Detail is left out to stay within it."""
_ARM_ROW_BYTES = 450
_ESTIMATES = ("proportion", "anytime_interval", "lift", "compared")
# For the snapshot's head, the record's key and the batch around them.
_FRAME_BYTES = 4_000


def with_fewer_metrics(experiment: Experiment, counts: Counts, room_bytes: int) -> Counts:
    """With about as many as fit: the primary and the guardrails, then the declared ones, then the rest."""
    if len(counts.metrics) == 1:
        return counts
    each_bytes = len(orjson.dumps(counts.arms)) + _ARM_ROW_BYTES * len(counts.arms) + 1
    guardrails = sum(metric.guardrail for metric in experiment.metrics.values())
    kept = _by_importance(experiment, list(counts.metrics))[
        : max(room_bytes * 3 // 4 // each_bytes - 1, 2 + guardrails)
    ]
    return replace(counts, metrics={name: counts.metrics[name] for name in sorted(kept)})


def fit(experiment: Experiment, body: dict[str, Any], metrics: list[str], room_bytes: int) -> None:
    """`metrics` are all that the experiment has. Parts of `body` are replaced, and never edited."""

    def is_over(limit_bytes: int) -> bool:
        if omitted := sorted(set(metrics) - body["metrics"].keys()):
            body["omitted_metrics"] = omitted
        return len(orjson.dumps(body)) > min(limit_bytes, room_bytes - _FRAME_BYTES)

    for part in ("groups", "periods", "estimates", "bounds", "live"):
        if not is_over(BUDGET_BYTES):
            return
        if _trim(body, part):
            body["trimmed"].append(part)
    while is_over(room_bytes) and len(body["metrics"]) > 1:
        del body["metrics"][_by_importance(experiment, list(body["metrics"]))[-1]]
    while is_over(room_bytes) and len(body["arms"]) > 1:
        _leave_out_arms(body)


def _by_importance(experiment: Experiment, metrics: list[str]) -> list[str]:
    primary = experiment.primary_among(metrics)
    return sorted(
        metrics,
        key=lambda name: (
            name != primary,
            not experiment.metric(name).guardrail,
            name not in experiment.metrics,
        ),
    )


def _trim(body: dict[str, Any], part: str) -> bool:
    """Whether there was anything to leave out."""
    if part == "estimates":
        for metric in body["metrics"].values():
            metric["arms"] = [{k: v for k, v in row.items() if k not in _ESTIMATES} for row in metric["arms"]]
        return True
    if part == "bounds":
        if check := body["checks"].get("missing"):
            body["checks"] = body["checks"] | {
                "missing": check | {"evidence": check["evidence"] | {part: None}}
            }
        return bool(check)
    had, body[part] = body[part] is not None, None
    return had


def _leave_out_arms(body: dict[str, Any]) -> None:
    """The fifth with the least weight, which the others share."""
    named = (body["winner"], body["control"])
    arms = sorted(body["arms"], key=lambda arm: (arm["arm"] in named, arm["weight"], arm["assigned"]))
    count = -(-len(arms) // 5)
    kept, total = {arm["arm"] for arm in arms[count:]}, sum(arm["weight"] for arm in arms[count:]) or 1
    body["omitted_arms"] = body.get("omitted_arms", 0) + count
    body["arms"] = [arm | {"weight": arm["weight"] / total} for arm in body["arms"] if arm["arm"] in kept]
    for metric in body["metrics"].values():
        metric["arms"] = [arm for arm in metric["arms"] if arm["arm"] in kept]
    for holder, key in ((body["allocation"], "undeclared"), (body["verdict"], "beats_control")):
        holder[key] = [arm for arm in holder[key] if arm in kept]
