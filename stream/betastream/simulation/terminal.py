"""A simulation's summary as plain text."""

from typing import Any

from betastream.files.terminal import duration, printable


def render(summary: dict[str, Any]) -> str:
    regret, verdict = summary["regret"], summary["median_verdict"]
    error = "" if regret["standard_error"] is None else f" ± {regret['standard_error']:,.1f}"
    warned = [f"{name} in {share:.0%} of runs" for name, share in summary["warnings"].items() if share]
    rows = {
        "Regret": f"{regret['mean']:,.1f}{error} outcomes ({regret['equal_split']:,.1f} on an equal split)",
        "Power": _share(summary["power"]) if summary["power"] else "none to measure: no one arm is best",
        "False winners": _share(summary["false_winners"]),
        "Time to a verdict": "half of the runs or more reached none"
        if verdict is None
        else f"{verdict['units']:,} units, {duration(int(round(verdict['elapsed_ms'], -3)))} (median)",
        "Warnings": ", ".join(warned) or "none",
    }
    return "\n".join(
        [
            f"{summary['runs']:,} runs of {summary['units']:,} units",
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


def _share(estimate: dict[str, Any]) -> str:
    low, high = estimate["interval"]
    return f"{estimate['share']:.1%} of runs (95% interval {low:.1%} to {high:.1%})"
