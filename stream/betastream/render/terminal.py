"""A snapshot as plain text, for a terminal."""

import textwrap
from typing import Any

from rich.cells import cell_len

_PROSE_WIDTH = 100
_ALWAYS = ("units", "successes", "failures")
_IF_ANY = ("pending", "pending_successes", "missing", "late", "early", "crossovers")
_IGNORED = {"assignment": "enrolments", "outcome": "outcomes", None: "enrolments and outcomes"}
_LIKE_WITH_LIKE = (
    "P(best) and lift compare like with like: by the arm assigned, among units enrolled at the same time. "
    "So they may differ from what the means suggest."
)


def render(snapshot: dict[str, Any]) -> str:
    """A table for each metric, then the verdict and any warning. Columns of zeros are left out."""
    lines = [f"{printable(snapshot['experiment'])}, as of {snapshot['as_of']}"]
    for name, metric in snapshot["metrics"].items():
        is_primary = name == snapshot["primary"]
        role = " (primary)" * (is_primary and len(snapshot["metrics"]) > 1)
        role += " (guardrail)" * metric.get("guardrail", False)
        silence = "failure" if metric["missing"] == "failure" else "left out"
        rules = f"{metric['better']} is better, window {duration(metric['window_ms'])}, silence is {silence}"
        lines += ["", f"  {printable(name)}{role}: {rules}"]
        lines += _metric_table(metric["arms"], decided=is_primary and snapshot["winner"] is not None)
        lines += _prose(metric.get("message") or _LIKE_WITH_LIKE * any(map(_is_adjusted, metric["arms"])))
        if is_primary and snapshot["live"] and any(arm["pending"] for arm in metric["arms"]):
            lines += _live_table(snapshot["live"])
    columns = _counts(snapshot["arms"], ("assigned",), ("conflicts", "withdrawn"))
    columns["next share"] = [f"{arm['weight']:.1%}" for arm in snapshot["arms"]]
    if any(arm.get("status", "competing") != "competing" for arm in snapshot["arms"]):
        columns["status"] = [arm["status"] for arm in snapshot["arms"]]
    lines += ["", *_table(snapshot["arms"], columns), ""]
    for remark in _remarks(snapshot):
        lines += _prose(remark)
    return "\n".join(lines)


def beside_verdict(snapshot: dict[str, Any]) -> list[str]:
    """Sentences on the winner's lift, what beats the control, and how far there is to go."""
    verdict, winner, control = snapshot["verdict"], snapshot["winner"], snapshot["control"]
    sentences = []
    for arm in snapshot["metrics"].get(snapshot["primary"], {}).get("arms", ()):
        if arm["arm"] == winner and (lift := _lift(arm.get("lift"), "anytime_interval")):
            sentences.append(f"Lift of {winner} over {control}, with its anytime interval: {lift}.")
    if better := verdict.get("beats_control"):
        sentences.append(f"Shown to beat {control}: {', '.join(better)}.")
    if to_go := verdict.get("units_to_go"):
        sentences.append(f"Units to go: about {to_go:,}, if the weights and effects stay as they are.")
    return sentences


def printable(text: str) -> str:
    """With escapes in place of the characters that a terminal would obey or hide."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def duration(ms: int) -> str:
    """As the definitions file spells it, such as "1d 12h"."""
    parts = []
    for unit, length in (("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1_000), ("ms", 1)):
        whole, ms = divmod(ms, length)
        parts += [f"{whole}{unit}"] * (whole > 0)
    return " ".join(parts) or "0s"


def _prose(text: str) -> list[str]:
    return textwrap.wrap(printable(text), _PROSE_WIDTH, initial_indent="  ", subsequent_indent="    ")


def _metric_table(arms: list[dict[str, Any]], decided: bool) -> list[str]:
    """A verdict tends to come when the lift flatters. Only the anytime interval allows for that."""
    heading, interval = ("lift (anytime interval)", "anytime_interval") if decided else ("lift", "interval")
    columns = _counts(arms, _ALWAYS, _IF_ANY) | _estimates(arms)
    if any(lifts := [_lift(arm.get("lift"), interval) for arm in arms]):
        columns[heading] = lifts
    return _table(arms, columns)


def _is_adjusted(arm: dict[str, Any]) -> bool:
    return any(shape != arm[name] for name, shape in arm.get("compared", {}).items())


def _live_table(live: dict[str, Any]) -> list[str]:
    share = "the rate" if live["whole_window"] else f"the share converted by age {duration(live['age_ms'])}"
    return ["", f"  With pending units too: {share}", *_table(live["arms"], _estimates(live["arms"]))]


def _estimates(arms: list[dict[str, Any]]) -> dict[str, list[str]]:
    digits = 2 if all(arm["mean"] >= 0.001 for arm in arms) else 4
    columns = {
        "mean": [f"{arm['mean']:.{digits}%}" for arm in arms],
        "95% interval": [" to ".join(f"{end:.{digits}%}" for end in arm["interval"]) for arm in arms],
        "P(best)": [_chance(arm["p_best"]) for arm in arms],
    }
    if all("expected_loss" in arm for arm in arms):
        columns["expected loss"] = [f"{arm['expected_loss']:.{digits}%}" for arm in arms]
    return columns


def _lift(lift: dict[str, Any] | None, kind: str) -> str:
    if not lift or lift["relative"] is None:
        return ""
    interval = " ({:+.0%} to {:+.0%})".format(*lift[kind]) if lift.get(kind) else ""
    return f"{lift['relative']:+.1%}{interval}"


def _chance(probability: float) -> str:
    """Never rounded to a certainty."""
    return ">99.9%" if probability > 0.999 else "<0.1%" if probability < 0.001 else f"{probability:.1%}"


def _counts(
    arms: list[dict[str, Any]], always: tuple[str, ...], if_any: tuple[str, ...]
) -> dict[str, list[str]]:
    shown = [*always, *(field for field in if_any if any(arm[field] for arm in arms))]
    return {field.replace("_", " "): [f"{arm[field]:,}" for arm in arms] for field in shown}


def _table(arms: list[dict[str, Any]], columns: dict[str, list[str]]) -> list[str]:
    names = ["arm", *(printable(arm["arm"]) for arm in arms)]
    width = max(map(cell_len, names))
    padded = [[name + " " * (width - cell_len(name)) for name in names]]
    for heading, cells in columns.items():
        width = max(map(len, [heading, *cells]))
        padded.append([cell.rjust(width) for cell in (heading, *cells)])
    return [("  " + "  ".join(row)).rstrip() for row in zip(*padded, strict=True)]


def _bounds(snapshot: dict[str, Any]) -> list[str]:
    """Who and what is left out."""
    allocation, sentences = snapshot["allocation"], []
    if (traffic := allocation.get("traffic", 1)) < 1 and allocation["serve"] is None:
        sentences.append(
            f"Traffic: {traffic * 100:g}% of units take part. The rest get {allocation['control']}."
        )
    ends = [
        f"{word} {time}"
        for word, key in (("from", "start"), ("before", "end"))
        if (time := snapshot.get(key))
    ]
    if ends:
        sentences.append(f"Enrolment: {' and '.join(ends)}.")
    for each in snapshot.get("ignored", ()):
        what = _IGNORED[each["kind"]] + (f" of {each['metric']}" if each["metric"] else "")
        sentences.append(f"Ignored: {what} from {each['from']} to {each['to']}.")
    return sentences


def _remarks(snapshot: dict[str, Any]) -> list[str]:
    remarks = [
        f"Next share: {snapshot['allocation']['message']}",
        *_bounds(snapshot),
        f"Verdict: {snapshot['verdict']['message']}",
        *beside_verdict(snapshot),
    ]
    for name, check in snapshot["checks"].items():
        if check["state"] == "warning":
            remarks.append(f"Warning ({name.replace('_', ' ')}): {check['message']}")
    if snapshot["incomplete"]:
        remarks.append("Warning: the counts are incomplete: some input was lost, or a limit was reached.")
    return remarks
