"""Short readings of a snapshot: its row in the list, and its posteriors as `mab` wants them."""

import math
from operator import itemgetter
from typing import Any

import orjson

Json = dict[str, Any]

# `mab` makes its own weights, so `serve` can reach it only through these.
_SURE_TO_WIN, _SURE_TO_LOSE = {"alpha": 1000.0, "beta": 1.0}, {"alpha": 1.0, "beta": 1000.0}


def compact(value: Json) -> bytes:
    """JSON to keep. The copy sheds the kilobytes of spare room that orjson leaves in its buffer."""
    return bytes(memoryview(orjson.dumps(value)))


def primary_arms(snapshot: Json) -> list[Json]:
    """Each arm's figures on the primary metric. Empty if no metric is primary."""
    arms: list[Json] = snapshot["metrics"].get(snapshot.get("primary"), {}).get("arms", [])
    return arms


def freshest_arms(snapshot: Json) -> list[Json]:
    """Each arm's live posterior where the primary metric has one, else its settled one."""
    arms: list[Json] = (snapshot.get("live") or {}).get("arms") or primary_arms(snapshot)
    return arms


def served(snapshot: Json) -> str | None:
    arm: str | None = snapshot["allocation"].get("serve")
    return arm


def running(snapshot: Json) -> set[str]:
    """The arms that may lead, or get traffic."""
    is_served = served(snapshot) is not None
    return {
        arm["arm"]
        for arm in snapshot["arms"]
        if arm.get("status", "competing") == "competing"
        or (arm["status"] == "beaten" and (arm["weight"] > 0 or is_served))
    }.difference(snapshot["allocation"]["undeclared"])


def mab_shapes(snapshot: Json, estimates: list[Json]) -> dict[str, dict[str, float]]:
    """By arm. `mab` always seeks the highest rate, and refuses a shape below 1."""
    if (chosen := served(snapshot)) is not None:
        return {
            arm["arm"]: _SURE_TO_WIN if arm["arm"] == chosen else _SURE_TO_LOSE for arm in snapshot["arms"]
        }
    lower = snapshot["metrics"][snapshot["primary"]]["better"] == "lower"
    good, bad = ("beta", "alpha") if lower else ("alpha", "beta")
    betas = {arm["arm"]: arm.get("compared", arm) for arm in estimates}
    return {arm: {"alpha": max(beta[good], 1), "beta": max(beta[bad], 1)} for arm, beta in betas.items()}


def _leader(snapshot: Json) -> Json | None:
    # An arm with no outcomes can have the highest P(best) on the strength of a flat prior. It does not lead.
    # Only the live posterior learns from pending successes.
    counts = ["successes", "failures"] + ["pending_successes"] * bool(snapshot.get("live"))
    seen = {arm["arm"] for arm in primary_arms(snapshot) if any(arm[count] for count in counts)}
    rivals = seen & running(snapshot)
    ranked = sorted(
        (arm for arm in freshest_arms(snapshot) if arm["arm"] in rivals), key=itemgetter("p_best")
    )
    is_tie = len(ranked) > 1 and math.isclose(ranked[-1]["p_best"], ranked[-2]["p_best"])
    if not ranked or is_tie:
        return None
    compared = sum(arm.get("status", "competing") in ("competing", "beaten") for arm in snapshot["arms"])
    return {key: ranked[-1][key] for key in ("arm", "mean", "p_best")} | {
        "estimate": "live" if snapshot.get("live") else "settled",
        "rivals": compared - 1,
    }


def summary(snapshot: Json) -> Json:
    checks, verdict = snapshot.get("checks", {}), snapshot.get("verdict", {})
    return {
        "experiment": snapshot["experiment"],
        "version": snapshot["version"],
        "as_of": snapshot["as_of"],
        "arms": len(snapshot["arms"]),
        "assigned": sum(arm["assigned"] for arm in snapshot["arms"]),
        "leader": _leader(snapshot),
        "verdict": verdict.get("state", "undecided"),
        "message": verdict.get("message", ""),
        "units_to_go": verdict.get("units_to_go"),
        "winner": snapshot.get("winner"),
        "serve": served(snapshot),
        "traffic": snapshot["allocation"].get("traffic", 1),
        "ignored": len(snapshot.get("ignored", ())),
        "warnings": [name for name, check in checks.items() if check["state"] == "warning"],
        "incomplete": snapshot.get("incomplete", False),
        "archived": snapshot.get("archived", False),
    }
