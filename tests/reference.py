"""The counting rules, written to be read. Slow, and shares no code with the product.

Every event given is counted, whatever its date, and must be well formed. An event's "record_time"
(ms) stands for its Kafka record's time.
"""

import math
import re
import tomllib
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from fractions import Fraction

ARM_FIELDS = ("assigned", "conflicts", "withdrawn")
METRIC_FIELDS = (
    "units",
    "successes",
    "failures",
    "pending",
    "pending_successes",
    "missing",
    "late",
    "early",
    "crossovers",
)
SKEW_MS = 60_000
MOST_LINKS = 100
BUILT_IN = {"prior": [1, 1], "window": "24h", "missing": "exclude", "wait": False, "count_by": "received"}


def count(config_toml, assignments, outcomes, as_of_ms):
    """{experiment: {"arms": {arm: fields}, "metrics": {metric: {arm: fields}}}}"""
    config = tomllib.loads(config_toml)
    declared = config.get("experiments", {})
    erased = {text(event, "unit") for event in assignments if event.get("erase")}
    assignments_of = defaultdict(lambda: defaultdict(list))
    for event in assignments:
        if text(event, "unit") not in erased and (event.get("withdrawn") or event.get("arm") is not None):
            assignments_of[text(event, "experiment")][text(event, "unit")].append(event)
    from_all = assignments_of.pop(None, {})
    for units in assignments_of.values():
        for unit in units.keys() & from_all.keys():
            units[unit] += from_all[unit]
    outcomes_of = outcomes_by_unit([*assignments, *outcomes], erased)
    counts = {
        name: count_experiment(
            name,
            [declared.get(name, {}), config.get("defaults", {}), BUILT_IN],
            assignments_of[name],
            outcomes_of,
            as_of_ms,
        )
        for name in sorted({*assignments_of, *declared})
    }
    return {name: each for name, each in counts.items() if each["arms"] or name in declared}


def outcomes_by_unit(events, erased):
    """Each id's own outcomes, and those of the ids that are linked directly to it."""
    links, own = defaultdict(set), defaultdict(list)
    for event in events:
        ids = {text(event, "unit"), text(event, "same_as")} - {None}
        for one in ids:
            links[one] |= ids - {one}
            if event.get("success") is not None and one not in erased:
                own[one].append(event)
    outcomes_of = defaultdict(list)
    for one, its in own.items():
        for receiver in [one, *(links[one] if len(links[one]) <= MOST_LINKS else ())]:
            outcomes_of[receiver] += its
    return outcomes_of


def is_ignored(levels, kind, time, metric=None):
    return any(
        time_ms(each["from"]) <= time < time_ms(each["to"])
        for level in levels
        for each in level.get("ignore", ())
        if each.get("kind", kind) == kind and each.get("metric", metric) == metric
    )


def count_experiment(name, levels, assignments_of, outcomes_of, as_of_ms):
    """`levels` holds the tables of settings that apply, nearest first."""
    table = levels[0]
    arms = defaultdict(Counter)
    enrolled = []
    start = time_ms(table["start"]) if "start" in table else -math.inf
    end = time_ms(table["end"]) if "end" in table else math.inf
    for unit, events in assignments_of.items():
        real = [event for event in events if not event.get("withdrawn") and start <= time_of(event) < end]
        if not real:
            continue
        # Rule 1. Group and probability break further ties, but change no count here.
        t0, arm = min((time_of(event), text(event, "arm")) for event in real)
        if is_ignored(levels, "assignment", t0):
            continue
        arms[arm]["assigned"] += 1
        arms[arm]["conflicts"] += any(text(event, "arm") != arm for event in real)
        if any(event.get("withdrawn") for event in events):
            arms[arm]["withdrawn"] += 1
        else:
            heard = [o for o in outcomes_of[unit] if text(o, "experiment") in (name, None)]
            heard = [o for o in heard if not is_ignored(levels, "outcome", time_of(o), metric_of(o))]
            enrolled.append((t0, arm, heard))

    names = set(table.get("metrics", {})) | ({table["primary"]} if "primary" in table else set())
    names |= {metric_of(o) for t0, _, heard in enrolled for o in heard if not is_early(o, t0)}
    levels_of = {
        metric: [table.get("metrics", {}).get(metric, {}), *levels] for metric in names or {"default"}
    }
    counts = {metric: defaultdict(Counter) for metric in levels_of}
    for metric, metric_levels in levels_of.items():
        rules = {key: next(level[key] for level in metric_levels if key in level) for key in BUILT_IN}
        for t0, arm, heard in enrolled:
            where, fields = judge(t0, arm, [o for o in heard if metric_of(o) == metric], rules, as_of_ms)
            counts[metric][where].update(["units", *fields])

    every_arm = sorted({*map(str, table.get("arms", [])), *arms}.union(*counts.values()))
    return {
        "arms": {arm: {field: arms[arm][field] for field in ARM_FIELDS} for arm in every_arm},
        "metrics": {
            metric: {
                arm: posterior(counts[metric][arm], prior_of(arm, levels_of[metric])) for arm in every_arm
            }
            for metric in sorted(counts)
        },
    }


def judge(t0, arm, outcomes, rules, as_of_ms):
    """The arm where one unit counts for one metric, and the fields to which it adds one."""
    end = t0 + duration_ms(rules["window"])
    closed = as_of_ms > end  # rule 3
    belonging = [o for o in outcomes if not is_early(o, t0)]  # rule 2
    early = ["early"] if outcomes and not belonging else []
    if corrections := [o for o in belonging if o.get("correction")]:  # rule 7
        belonging = [min(corrections, key=lambda o: (-time_of(o), bool(o["success"]), received(o)))]

    def within(outcome):
        return bool(outcome.get("correction")) or time_of(outcome) <= end

    if rules["missing"] == "failure":  # rule 5
        successes = [o for o in belonging if o["success"]]
        converted = any(map(within, successes))
        if not closed:
            return arm, ["pending", *early] + ["pending_successes"] * converted
        if converted:
            return arm, ["successes"]
        return arm, ["failures", *early] + ["late"] * bool(successes)

    if not belonging:  # rule 4, from here on
        return arm, ["missing" if closed else "pending", *early]
    deciding = min(belonging, key=lambda o: (time_of(o), bool(o["success"]), received(o)))
    if rules["wait"] and not closed:
        return arm, ["pending"] + ["pending_successes"] * bool(deciding["success"])
    fields = ["successes" if deciding["success"] else "failures"] + ["late"] * (not within(deciding))
    if received(deciding) in ("", arm):
        return arm, fields
    return (arm if rules["count_by"] == "assigned" else received(deciding)), [*fields, "crossovers"]


def is_early(outcome, t0):
    if outcome.get("correction"):
        return False
    latest = time_of(outcome)
    if re.fullmatch(r"\d{4}-\d\d-\d\d", str(outcome.get("timestamp"))):
        latest += duration_ms("1d") - 1
    if text(outcome, "experiment") is None:
        return latest < t0
    return outcome.get("timestamp") is not None and latest < t0 - SKEW_MS


def received(outcome):
    """The arm that an outcome reports. None is "", which sorts first."""
    return (text(outcome, "experiment") and text(outcome, "arm")) or ""


def posterior(counts, prior):  # rule 8
    shape = {"alpha": prior[0] + counts["successes"], "beta": prior[1] + counts["failures"]}
    return shape | {field: counts[field] for field in METRIC_FIELDS}


def prior_of(arm, levels):
    return next(filter(None, (level.get("priors", {}).get(arm, level.get("prior")) for level in levels)))


def text(event, field):
    return None if event.get(field) is None else str(event[field])


def metric_of(outcome):
    return text(outcome, "metric") or "default"


def time_of(event):
    return event["record_time"] if event.get("timestamp") is None else time_ms(event["timestamp"])


def time_ms(value):
    """ISO 8601 or an epoch number, rounded down to the millisecond."""
    if re.fullmatch(r"-?\d+(\.\d+)?", str(value)):
        number = Fraction(str(value))
        per_second = (
            1 if number < 10**11 else 10**3 if number < 10**14 else 10**6 if number < 10**17 else 10**9
        )
        return math.floor(number * 1000 / per_second)
    moment = datetime.fromisoformat(str(value))
    moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return (moment - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(milliseconds=1)


def duration_ms(duration):
    return int(Fraction(duration[:-1]) * 1000 * {"s": 1, "m": 60, "h": 3600, "d": 86400}[duration[-1]])


def counts_in(snapshots):
    """The product's snapshots, cut down to the shape that `count` returns."""

    def by_arm(rows, fields):
        return {row["arm"]: {field: row[field] for field in fields} for row in rows}

    return {
        snapshot["experiment"]: {
            "arms": by_arm(snapshot["arms"], ARM_FIELDS),
            "metrics": {
                name: by_arm(metric["arms"], ("alpha", "beta", *METRIC_FIELDS))
                for name, metric in snapshot["metrics"].items()
            },
        }
        for snapshot in snapshots
    }
