"""Says in plain words why a unit counts where it does. The verdicts are the join's."""

from betastream.join.explain import Enrolment, Explanation, Judgement, Outcome
from betastream.join.rules import SKEW_MS
from betastream.model.instants import iso
from betastream.model.links import MOST_LINKS
from betastream.render.terminal import duration, printable

_PLACES = {"successes": "a success", "failures": "a failure", "pending": "pending", "missing": "missing"}
_LEFT_OUT = {
    "start": "it has no assignment from the experiment's `start` on. Its next one will enrol it",
    "end": "it was first assigned after the experiment's `end`",
    "ignore": "it enrolled in a stretch of time that `ignore` takes back",
}


def render(experiment: str, unit: str, found: Explanation, dated: bool = True) -> str:
    """`dated` is false for files with no times, whose events were all given the same one."""
    lines = [f"Unit {unit!r} in experiment {experiment!r}"]
    if dated and found.as_of_ms is not None:
        lines[0] += f", as of {iso(found.as_of_ms)}"
    lines += ["", "Facts held", *(f"  {fact}" for fact in _facts(found, dated) or ["none"]), ""]
    if found.enrolment is None:
        lines += _not_enrolled(found)
    elif found.enrolment.left_out_by:
        lines.append(f"It counts nowhere: {_LEFT_OUT[found.enrolment.left_out_by]}.")
    else:
        lines += _enrolled(found.enrolment, found.withdrawn)
        for metric, judgement in found.metrics.items():
            place = next(words for field, words in _PLACES.items() if field in judgement.counts)
            lines += ["", f"Metric {metric!r}: {place} in arm {judgement.arm!r}"]
            lines += [f"  {reason}" for reason in _reasons(judgement, found.enrolment, dated)]
        if found.metrics:
            lines += ["", "In any other metric that the experiment has, the unit is silent."]
    if found.is_shared:
        lines += ["", f"With more than {MOST_LINKS} links, it passes none of its outcomes along them."]
    if found.links_to_shared:
        lines += [
            "",
            f"An id that it is linked to has more than {MOST_LINKS} links, and passes it no outcome.",
        ]
    if found.other_experiments:
        lines += ["", f"The unit is enrolled in {', '.join(map(repr, found.other_experiments))}."]
    return "\n".join(map(printable, lines))


def _facts(found: Explanation, dated: bool) -> list[str]:
    facts: list[tuple[int | None, str]] = []
    if first := found.enrolment:
        words = f"assigned to arm {first.arm!r}"
        words += "" if first.group is None else f", in group {first.group!r}"
        words += "" if first.probability is None else f", with probability {first.probability}"
        facts.append((first.time_ms, words))
    facts += [(outcome.time_ms, _outcome(outcome)) for outcome in found.outcomes]
    facts.sort(key=lambda fact: (fact[0] is None, fact[0]))
    lines = [f"{iso(ms) if dated and ms is not None else 'undated':24}  {words}" for ms, words in facts]
    lines += [f"a row whose latest version{_changed(ms)} gives the unit no outcome" for ms in found.voids]
    if found.links:
        lines.append(f"links to {found.links:,} other ids" if found.links > 1 else "a link to one other id")
    return lines + ["a withdrawal"] * found.withdrawn


def _changed(changed_ms: int | None) -> str:
    return "" if changed_ms is None else f", of {iso(changed_ms)},"


def _outcome(outcome: Outcome) -> str:
    words = f"{_result(outcome)} for metric {outcome.metric!r}"
    remarks = {
        f"a row's latest version{_changed(outcome.changed_ms)}".rstrip(","): outcome.of_row,
        "a correction": outcome.correction,
        f"reports arm {outcome.arm!r}": outcome.arm is not None,
        "names no experiment": not outcome.names_experiment,
        "of a linked id": outcome.through_link,
        "early, so it does not count": outcome.early,
        "`ignore` leaves it out": outcome.ignored,
    }
    said = [remark for remark, applies in remarks.items() if applies]
    return f"{words} ({'; '.join(said)})" if said else words


def _not_enrolled(found: Explanation) -> list[str]:
    lines = ["It counts nowhere: no assignment enrols it in this experiment (rule 1)."]
    if found.outcomes:
        lines.append("Its outcomes count once an assignment arrives.")
    if found.forgotten_before_ms is not None:
        before = iso(found.forgotten_before_ms)
        lines.append(
            f"If it was enrolled before {before}, it has been forgotten, and is in the frozen counts."
        )
    return [*lines, "Names are compared exactly: check their case and spaces."]


def _enrolled(enrolment: Enrolment, withdrawn: bool) -> list[str]:
    lines = [f"Its first assignment enrols it in arm {enrolment.arm!r} (rule 1)."]
    if enrolment.conflict:
        lines.append("It was assigned to another arm too. That changes nothing, but adds one to `conflicts`.")
    if withdrawn:
        lines.append("It was withdrawn, so it is in no metric. It is in `assigned` and `withdrawn` (rule 7).")
    return lines


def _reasons(judgement: Judgement, enrolment: Enrolment, dated: bool) -> list[str]:
    rule, counts, deciding = judgement.rule, judgement.counts, judgement.deciding
    end = iso(enrolment.time_ms + rule.window_ms)
    state = "is open until" if "pending" in counts else "runs to"
    reasons = [
        f"Its window of {duration(rule.window_ms)} {state} {end} (rule 3)."
        if dated
        else "The files give no times, so the window is closed and every outcome is within it."
    ]
    if "early" in counts:
        reasons.append(
            f"All its outcomes are dated before the assignment (by over {SKEW_MS // 1000} s, for those "
            "that name the experiment), so it is silent, and adds one to `early` (rule 2)."
        )
    if deciding and deciding.correction:
        reasons.append(
            f"The latest correction, {_cite(deciding, dated)}, replaces its other outcomes (rule 7)."
        )
    by_rule = _conversion if rule.missing == "failure" else _report
    return reasons + by_rule(judgement, enrolment, dated)


def _conversion(judgement: Judgement, enrolment: Enrolment, dated: bool) -> list[str]:
    counts, deciding = judgement.counts, judgement.deciding
    if "pending" in counts:
        reasons = ['Under missing = "failure" a unit is pending until its window closes (rule 5).']
        return reasons + ["It has succeeded, so it adds one to `pending_successes`."] * (
            "pending_successes" in counts
        )
    if deciding and "successes" in counts:
        return [f"The window closed with {_cite(deciding, dated)} counting within it (rule 5)."]
    reasons = [
        'The window closed with no success in it, which under missing = "failure" is a failure (rule 5).'
    ]
    if deciding and "late" in counts:
        reasons.append(f"There is {_cite(deciding, dated)}, after the window: it adds one to `late`.")
    return reasons


def _report(judgement: Judgement, enrolment: Enrolment, dated: bool) -> list[str]:
    counts, deciding = judgement.counts, judgement.deciding
    if deciding is None:
        state = (
            "is pending while its window is open"
            if "pending" in counts
            else "is missing once its window closes"
        )
        return [
            f'Under missing = "exclude" a silent unit {state}, and moves neither alpha nor beta (rule 4).'
        ]
    reasons = (
        []
        if deciding.correction
        else [f"Its first outcome that belongs, {_cite(deciding, dated)}, decides (rule 4)."]
    )
    more = {
        "pending": "With wait = true it is pending in its own arm until its window closes.",
        "pending_successes": "Meanwhile it adds one to `pending_successes`.",
        "late": "That is after the window: it still counts, and adds one to `late`.",
        "crossovers": f"The outcome reports arm {deciding.arm!r}, so it adds one to `crossovers`, and "
        + (
            "counts there."
            if judgement.arm != enrolment.arm
            else 'count_by = "assigned" keeps it in its own arm.'
        ),
    }
    return reasons + [reason for field, reason in more.items() if field in counts]


def _cite(outcome: Outcome, dated: bool) -> str:
    if not dated or outcome.time_ms is None:
        return f"an undated {_result(outcome)}"
    return f"a {_result(outcome)} at {iso(outcome.time_ms)}"


def _result(outcome: Outcome) -> str:
    return "success" if outcome.success else "failure"
