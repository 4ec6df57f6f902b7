"""What many runs of one design come to."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from betastream.posterior.beta import Beta
from betastream.posterior.checks import warns
from betastream.simulation.run import Look, shortfalls
from betastream.simulation.world import World


@dataclass(frozen=True)
class Result:
    """Of one run."""

    last: Look
    first_verdict: Look | None
    winners: set[str]
    """Every arm that was named at some look."""
    warnings: set[str]
    """Every check that warned at some look."""
    checks: list[str]


def follow(looks: Iterable[Look]) -> Result:
    first_verdict, winners, warnings = None, set(), set()
    for look in looks:
        if (winner := look.snapshot["winner"]) is not None:
            first_verdict = first_verdict or look
            winners.add(winner)
        warnings |= {name for name, check in look.snapshot["checks"].items() if warns(check)}
    return Result(look, first_verdict, winners, warnings, list(look.snapshot["checks"]))


def summarise(world: World, results: list[Result]) -> dict[str, Any]:
    """The fields are those of docs/simulate.md."""
    arms, gaps, runs = world.experiment.arms, shortfalls(world), len(results)
    leaders = [arm for arm, gap in zip(arms, gaps, strict=True) if gap < 1e-12]
    best = leaders[0] if len(leaders) == 1 else None
    regrets = np.array([result.last.regret for result in results])
    found = sum(1 for r in results if r.first_verdict and r.first_verdict.snapshot["winner"] == best)
    assigned = np.mean([[arm["assigned"] for arm in r.last.snapshot["arms"]] for r in results], axis=0)
    warned = Counter(name for result in results for name in result.warnings)
    # A run with no verdict counts as later than any other, or the median would flatter a weak design.
    verdicts = sorted((r.first_verdict for r in results if r.first_verdict), key=lambda look: look.units)
    median = verdicts[runs // 2] if len(verdicts) > runs // 2 else None
    return {
        "runs": runs,
        "units": world.units,
        "best": best,
        "regret": {
            "mean": float(regrets.mean()),
            "standard_error": float(regrets.std(ddof=1) / runs**0.5) if runs > 1 else None,
            "equal_split": float(gaps.mean() * world.units * (1 + world.drift) / 2),
        },
        "power": None if best is None else _share(found, runs),
        "false_winners": _share(sum(bool(result.winners - {best}) for result in results), runs),
        "median_verdict": median and {"units": median.units, "elapsed_ms": median.elapsed_ms},
        "arms": [
            {"arm": arm, "rate": rate, "traffic": units / world.units}
            for arm, rate, units in zip(arms, world.counted_rates().tolist(), assigned.tolist(), strict=True)
        ],
        "warnings": {name: warned[name] / runs for name in results[0].checks},
    }


def _share(count: int, runs: int) -> dict[str, Any]:
    low, high = Beta(0.5, 0.5).update(count, runs - count).interval()
    return {"share": count / runs, "interval": [low if count else 0.0, high if count < runs else 1.0]}
