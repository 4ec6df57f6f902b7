"""Do outcomes arrive in a way that lets the counts so far be believed?"""

import numpy as np

from betastream.definitions.model import Metric
from betastream.model.tallies import ASSIGNED, FAILURES, PENDING_SUCCESSES, SUCCESSES
from betastream.posterior.checks import ALARM, FEWEST, Check, ok, too_little_data, warning
from betastream.posterior.evidence.counts import Detail, Ints
from betastream.posterior.maths.evalues import log10, log_unevenness

_SECOND_BITS = 10  # delays under a second are all alike
_LOPSIDED = 0.05  # how far from a half the chance that a success is the sooner must lie to matter

# Outcomes have stopped when this many were due, and no more than a trickle came.
_DUE = 30
_TRICKLE, _STRAYS = 0.1, 2


def arrival(metric: Metric, delays: Ints, is_one_second: bool) -> Check:
    """Whether one kind of outcome is reported sooner, which tilts the rate while units are pending."""
    totals = delays.sum(axis=0)
    is_undated = is_one_second and not delays[1:].any()  # as in a file with no times
    if totals.min() < FEWEST / 2 or is_undated:
        unknown = dict.fromkeys(("log10_e", "success_sooner", "success_delay_ms", "failure_delay_ms"))
        return too_little_data("Too few dated outcomes of each kind to compare their delays.", **unknown)
    success_bits, failure_bits = (2 * delays.cumsum(axis=0) >= totals).argmax(axis=0).tolist()
    bins = np.vstack([delays[: _SECOND_BITS + 1].sum(axis=0), delays[_SECOND_BITS + 1 :]])
    bins = bins[bins.any(axis=1)]
    successes, failures = (bins / totals).T
    sooner = float((failures * (successes.cumsum() - successes / 2)).sum())
    log_e = log_unevenness(bins[:, :1], bins.sum(axis=1, keepdims=True))[0]
    evidence = {
        "log10_e": log10(log_e),
        "success_sooner": sooner,
        "success_delay_ms": 1 << success_bits,
        "failure_delay_ms": 1 << failure_bits,
    }
    if log_e < ALARM or abs(sooner - 0.5) < _LOPSIDED:
        return ok("Successes and failures take about as long to arrive.", **evidence)
    first, second, tilt = (
        ("Successes", "failures", "high") if sooner > 0.5 else ("Failures", "successes", "low")
    )
    if metric.wait:
        return ok(f"{first} arrive sooner than {second}, which `wait` allows for.", **evidence)
    message = f"{first} arrive sooner than {second}, so rates are too {tilt} while units are pending."
    advice = "Arms are compared by closed windows only. `wait = true` does the same for the counts."
    return warning(f"{message} {advice}", **evidence)


def outcomes_stopped(metric: Metric, detail: Detail, as_of_ms: int | None) -> tuple[Check, int | None]:
    """And the time at which there will be more to judge, with no new event."""
    lag_ms = _delivery_lag_ms(detail)
    read = 0 if as_of_ms is None else int(np.searchsorted(detail.timeline_ms, as_of_ms - lag_ms, "right"))
    unread_ms = detail.timeline_ms[read : read + 1].tolist()
    return _stopped(metric, detail, read), unread_ms[0] + lag_ms if unread_ms else None


def _delivery_lag_ms(detail: Detail) -> int:
    """How long nine in ten recent outcomes took to reach us, with some to spare.

    The latest outcomes of a batch were hardly held up, so any stretch is recent that is shorter than its lag.
    """
    if not detail.lags[:, 1:].any():
        return 0
    since = detail.lags[::-1].cumsum(axis=0).cumsum(axis=1)
    bits = (since >= 0.9 * since[:, -1:]).argmax(axis=1)
    lags_ms = np.where(bits, 2_500 << bits, 0)
    stretches_ms = detail.timeline_ms[detail.timeline[:, 1] > 0][-1] - detail.timeline_ms[::-1]
    return int(lags_ms[stretches_ms < lags_ms].max(initial=0))


def _stopped(metric: Metric, detail: Detail, read: int) -> Check:
    """Whether outcomes have dried up while assignments go on.

    For each recent stretch, what was due is the lesser of what the earlier outcomes per unit and per second
    predict: so neither a lull nor a burst of enrolment is an alarm. Only the first `read` steps count, as
    the outcomes of later ones may be on their way.
    """
    starts_ms, (units, outcomes) = detail.timeline_ms[:read], detail.timeline[:read].T
    forgotten_units, forgotten_outcomes = _forgotten(metric, detail)
    enrolling_ms = starts_ms[units > 0]
    if outcomes.sum() + forgotten_outcomes < FEWEST or len(enrolling_ms) < 2:
        message = "Too few recent assignments or outcomes to know their pace."
        return too_little_data(message, silent_units=0, expected_outcomes=0.0)
    units_since, outcomes_since = units[::-1].cumsum()[::-1], outcomes[::-1].cumsum()[::-1]
    units_before = forgotten_units + units_since[0] - units_since
    outcomes_before = forgotten_outcomes + outcomes_since[0] - outcomes_since
    before_ms = starts_ms - (detail.period_starts_ms[0] if forgotten_units else enrolling_ms[0])
    silence_ms = np.maximum(enrolling_ms[-1] - starts_ms, 0)
    due = outcomes_before * np.minimum(
        units_since / np.maximum(units_before, 1), silence_ms / np.maximum(before_ms, 1)
    )
    # Every shorter stretch must be quiet too, so that the warning ends as soon as outcomes return.
    quiet = np.logical_and.accumulate((outcomes_since <= _STRAYS + _TRICKLE * due)[::-1])[::-1]
    # Senders flush in batches, so a short gap means nothing.
    long_enough = silence_ms >= min(max(metric.window_ms / 100, 2_000), 60_000)
    due = due * (quiet & long_enough & (units > 0) & (outcomes_before >= FEWEST))
    step = int(due.argmax())
    if due[step] < _DUE:
        return ok("Outcomes keep pace with assignments.", silent_units=0, expected_outcomes=0.0)
    return warning(
        f"Outcomes have stopped: about {due[step]:,.0f} were due during the last {units_since[step]:,} "
        f"assignments, and {outcomes_since[step]:,} came. Check their sender.",
        silent_units=int(units_since[step]),
        expected_outcomes=round(float(due[step]), 1),
    )


def _forgotten(metric: Metric, detail: Detail) -> tuple[int, int]:
    """Units and outcomes that have left the timeline. They keep the pace known through a long outage."""
    totals, (units, outcomes) = detail.periods.sum(axis=(0, 1)).tolist(), detail.timeline.sum(axis=0).tolist()
    if totals[ASSIGNED] <= units:
        return 0, 0
    heard = totals[SUCCESSES] + totals[PENDING_SUCCESSES] + totals[FAILURES] * (metric.missing == "exclude")
    return totals[ASSIGNED] - units, max(heard - outcomes, 0)
