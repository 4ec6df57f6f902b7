"""What many runs of one design come to."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from betastream.posterior.checks import warns
from betastream.posterior.maths.beta import Beta
from betastream.simulation.run import ENDINGS, Look
from betastream.simulation.world import World, primary_of


@dataclass(frozen=True)
class Result:
    """Of one run. It keeps no snapshot, as there may be many runs."""

    ending: str
    """The state of the first verdict, or with none that of the last look."""
    winner: str | None
    """Of the first verdict."""
    units: int
    """Enrolled by the first verdict, or by the end."""
    elapsed_ms: int
    winners: set[str]
    """Every arm that was named at some look."""
    warned: dict[str, bool]
    """For each check, whether it warned at some look."""
    assigned: list[int]
    regret: float
    equal_regret: float
    covered: dict[str, bool]
    """For each arm with a lift, whether its interval held the truth at the last look."""
    always_covered: dict[str, bool]
    """Whether its anytime interval did at every look."""


def follow(world: World, looks: Iterable[Look]) -> Result:
    verdict, winners = None, set()
    warned: dict[str, bool] = {}
    always_covered: dict[str, bool] = {}
    for look in looks:
        if verdict is None and look.state in ENDINGS:
            verdict = look
        winners.add(look.snapshot["winner"])
        for name, check in look.snapshot["checks"].items():
            warned[name] = warned.get(name, False) or warns(check)
        for arm, held in lifts_covered(world, look, "anytime_interval").items():
            always_covered[arm] = always_covered.get(arm, True) and held
    end = verdict or look
    return Result(
        ending=end.state,
        winner=end.snapshot["winner"],
        units=end.units,
        elapsed_ms=end.elapsed_ms,
        winners=winners - {None},
        warned=warned,
        assigned=[arm["assigned"] for arm in look.snapshot["arms"]],
        regret=look.regret,
        equal_regret=look.equal_regret,
        covered=lifts_covered(world, look, "interval"),
        always_covered=always_covered,
    )


def lifts_covered(world: World, look: Look, kind: str) -> dict[str, bool]:
    """For each arm that has an interval of this kind for its relative lift, whether it holds the truth."""
    rates = dict(zip(world.experiment.arms, world.counted_rates().tolist(), strict=True))
    rows = look.snapshot["metrics"][primary_of(world.experiment)]["arms"]
    return {
        row["arm"]: interval[0] <= rates[row["arm"]] / rates[look.snapshot["control"]] - 1 <= interval[1]
        for row in rows
        if row.get("lift") and (interval := row["lift"][kind])
    }


def summarise(world: World, results: list[Result]) -> dict[str, Any]:
    """The fields are those of docs/simulate.md."""
    best, runs = world.best(), len(results)
    regrets = np.array([result.regret for result in results])
    assigned = np.sum([result.assigned for result in results], axis=0)
    endings = Counter(result.ending for result in results)
    checks = dict.fromkeys(name for result in results for name in result.warned)
    # A run with no verdict counts as later than any other, or the median would flatter a weak design.
    verdicts = sorted((r.units, r.elapsed_ms) for r in results if r.ending in ENDINGS)
    median = verdicts[runs // 2] if len(verdicts) > runs // 2 else None
    arms = zip(world.experiment.arms, world.counted_rates().tolist(), assigned / assigned.sum(), strict=True)
    return {
        "runs": runs,
        "units": world.units,
        "best": best,
        "control": world.experiment.control,
        "regret": {
            "mean": float(regrets.mean()),
            "standard_error": float(regrets.std(ddof=1) / runs**0.5) if runs > 1 else None,
            "equal_split": float(np.mean([result.equal_regret for result in results])),
        },
        "power": None if best is None else share([result.winner == best for result in results]),
        "false_winners": share([bool(result.winners - {best}) for result in results]),
        "endings": {state: endings[state] / runs for state in (*ENDINGS, "undecided", "withheld")},
        "median_verdict": median and {"units": median[0], "elapsed_ms": median[1]},
        "mean_units": float(np.mean([result.units for result in results])),
        "lift_coverage": {
            "interval": _mean([held for r in results for held in r.covered.values()]),
            "anytime_interval": _mean([held for r in results for held in r.always_covered.values()]),
        },
        "arms": [{"arm": arm, "rate": rate, "traffic": float(traffic)} for arm, rate, traffic in arms],
        "warnings": {name: _mean([r.warned.get(name, False) for r in results]) for name in checks},
    }


def share(happened: list[bool]) -> dict[str, Any]:
    """With Jeffreys's 95% interval."""
    count, runs = sum(happened), len(happened)
    low, high = Beta(0.5, 0.5).update(count, runs - count).interval()
    return {"share": count / runs, "interval": [low if count else 0.0, high if count < runs else 1.0]}


def _mean(happened: list[bool]) -> float | None:
    return sum(happened) / len(happened) if happened else None
