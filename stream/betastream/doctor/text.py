"""The report, for a terminal."""

from collections.abc import Iterator
from typing import Any

from betastream.render.terminal import duration, printable

_RANKS = {"p1": "1%", "p50": "median", "p90": "90%", "p99": "99%", "p100": "longest"}


def render(report: dict[str, Any]) -> str:
    sections = [list(_topic(topic)) for topic in report["topics"]]
    sections.append(list(_join(report["join"])))
    sections += [list(_metric(metric)) for metric in report["metrics"] if metric["units"]]
    sections.append(["Findings", *(f"  - {finding}" for finding in report["findings"] or ["None."])])
    return "\n\n".join("\n".join(map(printable, section)) for section in sections)


def _topic(topic: dict[str, Any]) -> Iterator[str]:
    yield f"Topic {topic['topic']}: {'all' if topic['whole'] else 'the latest'} {topic['records']:,} records"
    for fate in ("assignments", "outcomes", "links", "tombstones", "skipped"):
        if topic[fate]:
            yield f"  {topic[fate]:>9,} {fate}"
    for cause, count in topic["skipped_because"].items():
        yield f"  {count:>13,} {cause}"
    if topic["rejected"]:
        yield f"  {topic['rejected']:>9,} rejected"
    for reason, found in topic["rejected_because"].items():
        yield f"  {found['records']:>13,} {reason}, such as: {found['example']}"
    if lag_ms := topic["record_time_less_event_time_ms"]:
        yield f"  Clock skew (record time less event time): {_spread(lag_ms)}"


def _join(joined: dict[str, Any]) -> Iterator[str]:
    yield "Join rate" + ("" if joined["whole"] else " (an assignment from before the sample is not seen)")
    yield f"  {_share(joined['outcomes_with_assignment'], joined['outcomes'])} outcomes match an assignment"
    if joined["links"]:
        yield f"  {joined['outcomes_through_links']:,} of those through one of {joined['links']:,} links"
    if rejected := joined["outcomes_rejected"]:
        yield f"  {_share(rejected, joined['outcomes'])} outcomes would be dead letters"
    yield f"  {_share(joined['enrolments_with_outcome'], joined['enrolments'])} enrolments have an outcome"
    if joined["early"]:
        yield f"  {joined['early']:,} outcomes are early, and would not count"
    if leads_ms := joined["before_assignment_ms"]:
        yield f"  {joined['before_assignment']:,} precede the assignment that they name: {_spread(leads_ms)}"


def _metric(metric: dict[str, Any]) -> Iterator[str]:
    yield f"Metric {metric['metric']}: {metric['units']:,} first outcomes"
    yield f"  Delay after assignment: {_spread(metric['delay_ms'])}"
    caveat = " or longer: the sample is too recent to show slower outcomes" * metric["sample_too_short"]
    yield f'  Suggested window: "{metric["suggested_window"]}"{caveat}'


def _share(part: int, whole: int) -> str:
    return f"{part:,} of {whole:,}" + (f" ({part / whole:.1%})" if whole else "")


def _spread(percentiles_ms: dict[str, int]) -> str:
    return ", ".join(f"{_RANKS[rank]} {_roughly(ms)}" for rank, ms in percentiles_ms.items())


def _roughly(ms: int) -> str:
    return "-" * (ms < 0) + " ".join(duration(abs(ms)).split()[:2])
