"""A simulation's summary as plain text."""

from typing import Any

from betastream.render.terminal import duration, printable


def render(summary: dict[str, Any]) -> str:
    regret, verdict = summary["regret"], summary["median_verdict"]
    error = "" if regret["standard_error"] is None else f" ± {regret['standard_error']:,.1f}"
    warned = [f"{name} in {share:.0%} of runs" for name, share in summary["warnings"].items() if share]
    wanted = summary["wanted_power"]
    solved = "" if wanted is None else f", the fewest that gave a power of {100 * wanted:g}%"
    rows = {
        "Regret": f"{regret['mean']:,.1f}{error} outcomes ({regret['equal_split']:,.1f} on an equal split)",
        "Power": _share(summary["power"]) if summary["power"] else "none to measure: no one arm is best",
        "False winners": _share(summary["false_winners"]),
        "Endings": ", ".join(f"{state} {share:.1%}" for state, share in summary["endings"].items() if share),
        "Time to a verdict": "half of the runs or more reached none"
        if verdict is None
        else f"{verdict['units']:,} units, {duration(int(round(verdict['elapsed_ms'], -3)))} (median)",
        "Mean size": f"{summary['mean_units']:,.0f} units, stopping at the verdict",
        "Lift coverage": _coverage(summary["lift_coverage"]),
        "Warnings": ", ".join(warned) or "none",
    }
    return "\n".join(
        [
            f"{summary['runs']:,} runs of {'up to ' * summary['stopped']}{summary['units']:,} units{solved}",
            "",
            "  true rate  traffic  arm",
            *(
                f"  {arm['rate']:9.2%}  {arm['traffic']:7.1%}  {printable(arm['arm'])}"
                for arm in summary["arms"]
            ),
            "",
            *(f"  {label:<19}{text}" for label, text in rows.items()),
        ]
    )


def _coverage(coverage: dict[str, float | None]) -> str:
    kinds = {"interval": "of 95% intervals at the end", "anytime_interval": "of anytime intervals throughout"}
    shares = [f"{share:.1%} {kinds[kind]}" for kind, share in coverage.items() if share is not None]
    return ", ".join(shares) or "none to measure: no lift had an interval"


def _share(estimate: dict[str, Any]) -> str:
    low, high = estimate["interval"]
    return f"{estimate['share']:.1%} of runs (95% interval {low:.1%} to {high:.1%})"
