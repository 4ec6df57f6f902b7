"""What a sample shows, as plain JSON types. Its `findings` are the sentences that call for action."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from betastream.decode.rejections import quote
from betastream.definitions.model import Definitions
from betastream.definitions.settings import duration_ms
from betastream.doctor.joining import Answers, Joined, join
from betastream.doctor.sample import Sample, TopicSample
from betastream.model.links import MOST_LINKS

_WINDOWS = ("1m", "5m", "15m", "30m", "1h", "2h", "6h", "12h", "24h", "48h", "72h", "7d", "14d", "30d", "90d")
_MOST_SKIPS = 10
_MOST_METRICS = 20
_FEW = 20
_SKEW_MS = 5_000


def diagnose(sample: Sample, definitions: Definitions, now_ms: int) -> dict[str, Any]:
    events = {event: at_ms for topic in sample.topics.values() for event, at_ms in topic.events.items()}
    joined = join(events, set().union(*(topic.links for topic in sample.topics.values())), sample.since_ms)
    by_metric: defaultdict[str, dict[str, Answers]] = defaultdict(dict)
    for (experiment, metric), answers in joined.answers.items():
        by_metric[metric][experiment] = answers
    watched_ms = now_ms - int(np.median(joined.enrolled_ms or [now_ms]))
    metrics = [_metric(name, answers, definitions, watched_ms) for name, answers in sorted(by_metric.items())]
    report = {
        "topics": [_topic(name, topic) for name, topic in sample.topics.items()],
        "absent_topics": sample.absent,
        "join": _join(joined, list(sample.topics.values())),
        "metrics": sorted(metrics, key=lambda metric: -metric["units"])[:_MOST_METRICS],
    }
    return report | {"findings": [*sample.warnings, *_findings(report), *sample.mismatches]}


def _topic(name: str, topic: TopicSample) -> dict[str, Any]:
    def total(fate: str) -> int:
        return sum(count for (_, its_fate), count in topic.tally.items() if its_fate == fate)

    return {
        "topic": name,
        "records": topic.records,
        "whole": topic.whole,
        "assignments": topic.tally["assignment", "accepted"],
        "outcomes": topic.tally["outcome", "accepted"],
        "links": topic.tally["link", "accepted"],
        "tombstones": total("tombstone"),
        "skipped": total("skipped"),
        "skipped_because": dict(topic.skips.most_common(_MOST_SKIPS)),
        "filters_that_matched_nothing": [words for words, matched in topic.filters.items() if not matched],
        "rejected": topic.rejections.total(),
        "rejected_because": {
            reason: {"records": count, "example": topic.examples[reason]}
            for reason, count in topic.rejections.most_common()
        },
        "record_time_less_event_time_ms": _percentiles(topic.lags_ms, 1, 50, 99),
    }


def _join(joined: Joined, topics: list[TopicSample]) -> dict[str, Any]:
    rejected = sum(topic.tally["outcome", "rejected"] for topic in topics)
    return {
        "whole": all(topic.whole for topic in topics),
        "enrolments": len(joined.enrolled_ms),
        "enrolments_with_outcome": joined.answered,
        "outcomes": joined.outcomes + rejected,
        "outcomes_rejected": rejected,
        "outcomes_with_assignment": joined.matched,
        "outcomes_through_links": joined.through_links,
        "links": joined.links,
        "shared_ids": joined.shared_ids,
        "early": joined.early,
        "before_assignment": len(joined.leads_ms),
        "before_assignment_ms": _percentiles(joined.leads_ms, 50, 100),
    }


def _metric(
    name: str, answers: dict[str, Answers], definitions: Definitions, watched_ms: int
) -> dict[str, Any]:
    delays_ms: list[int] = []
    late = excluding = 0
    for experiment, of_experiment in answers.items():
        settings = definitions.experiment(experiment).metric(name)
        delays_ms += of_experiment.delays_ms.values()
        late += sum(delay_ms > settings.window_ms for delay_ms in of_experiment.delays_ms.values())
        excluding += len(of_experiment.delays_ms) * (settings.missing == "exclude")
    spread = _percentiles(delays_ms, 50, 90, 99, 100)
    return {
        "metric": name,
        "units": len(delays_ms),
        "delay_ms": spread,
        "after_window": late,
        "suggested_window": spread and _window_for(spread["p99"]),
        "sample_too_short": bool(spread and 2 * spread["p99"] > watched_ms),
        "only_successes": excluding >= _FEW and not any(each.failures for each in answers.values()),
    }


def _window_for(delay_ms: int) -> str:
    fitting = (window for window in _WINDOWS if duration_ms(window) >= delay_ms)
    return next(fitting, f"{-(-delay_ms // duration_ms('1d'))}d")


def _percentiles(values: list[int], *ranks: int) -> dict[str, int] | None:
    if not values:
        return None
    found = np.percentile(values, ranks, method="inverted_cdf")
    return {f"p{rank}": int(value) for rank, value in zip(ranks, found, strict=True)}


def _findings(report: dict[str, Any]) -> Iterator[str]:
    for name in report["absent_topics"]:
        yield f"The topic {name} does not exist, or we may not read it."
    for topic in report["topics"]:
        name, lag_ms = topic["topic"], topic["record_time_less_event_time_ms"]
        if topic["rejected"]:
            yield f"{topic['rejected']:,} of {topic['records']:,} records of {name} would be dead letters."
        elif topic["skipped"] and not topic["assignments"] + topic["outcomes"] + topic["links"]:
            yield f"No record of {name} matches a source. Compare its filter with what was skipped."
        for words in topic["filters_that_matched_nothing"]:
            yield f"A filter matched no record of {name} ({words}). Check its path and its spelling."
        if lag_ms and lag_ms["p1"] < -_SKEW_MS:
            yield (
                f"Events on {name} are dated after their records were written. "
                "A clock is ahead, or local times are sent with no zone."
            )
    yield from _join_findings(report)
    for metric in report["metrics"]:
        name = quote(metric["metric"])
        if metric["only_successes"]:
            yield f'The metric {name} has only successes. If silence means failure, set missing = "failure".'
        if metric["after_window"] > 0.01 * metric["units"]:
            share = metric["after_window"] / metric["units"]
            yield (
                f"{share:.1%} of first outcomes of {name} are dated after their window. "
                f'window = "{metric["suggested_window"]}" would hold 99%.'
            )


def _join_findings(report: dict[str, Any]) -> Iterator[str]:
    joined = report["join"]
    absent = [kind for kind in ("assignments", "outcomes") if not any(t[kind] for t in report["topics"])]
    if absent:
        yield f"The sample holds no {' and no '.join(absent)}."
    elif not joined["outcomes_with_assignment"]:
        yield (
            "No outcome matches an assignment. Both must use the same id for the unit, or ids that "
            "`same_as` links, and spell the experiment alike."
            + ("" if joined["whole"] else " If they do, sample more with --records.")
        )
    if joined["shared_ids"]:
        yield (
            f"Ids with more than {MOST_LINKS} links, which pass no outcome along them: "
            f"{joined['shared_ids']:,}. Such an id is shared, as a till's is, or is a placeholder."
        )
    # Outcomes that name no experiment often come before it, and prove nothing about clocks.
    leads_ms = joined["before_assignment_ms"]
    if leads_ms and leads_ms["p100"] > _SKEW_MS:
        yield (
            f"{joined['before_assignment']:,} outcomes are dated before the assignment that they name. "
            "Those more than 60 s before do not count. Check the senders' clocks and time zones."
        )
