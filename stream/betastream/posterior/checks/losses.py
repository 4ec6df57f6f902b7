"""Do outcomes count nowhere, or units twice? These checks read the census, so their figures are estimates."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from betastream.definitions.model import Experiment
from betastream.model import census
from betastream.model.census import Cells
from betastream.model.instants import iso
from betastream.model.tallies import CLOSED, EARLY, HEARD, name_id
from betastream.posterior.checks import ALARM, FEWEST, Check, ok, too_little_data, warning
from betastream.posterior.deciding.claims import Claims
from betastream.posterior.evidence.counts import Counts
from betastream.posterior.maths.beta import Floats
from betastream.posterior.maths.evalues import log_excess

_TOLERATED = 0.05
_LEAST_OF_ALL = 0.001
"""A burst of losses is too small to mention unless it is this much of all the outcomes."""
_LEAST_OF_USUAL = 0.75
_TRIES = 10
"""Every time is tried as the start of a fault. Sums from near times are alike, so that is about this many."""
_SUSPECT = [census.REJECTED, census.UNMATCHED, census.REACHED]
_MANY_UNITS, _MANY_UNNAMED = 500, 100
_FEWEST_BACK, _USUALLY_BACK = 3, 0.01
_IDS = "Check that assignments and outcomes spell ids alike: `betastream doctor` compares them."


class _Loss(NamedTuple):
    cause: str
    metric: int
    lost: float
    outcomes: float
    usual: float
    since_s: int


def returning(own: Cells) -> Check | None:
    """None unless the experiment has forgotten units."""
    count, units = (
        int(own["count"][own["what"] == what].sum()) for what in (census.RETURNED, census.WITNESSES)
    )
    if not units:
        return None
    evidence = {"count": count, "units": units, "limit": _USUALLY_BACK}
    message = f"Of a sample of {units:,} forgotten units, {count:,} came back."
    if count >= max(_FEWEST_BACK, _USUALLY_BACK * units):
        advice = "Each then counts again. Take out `forget_after`, and run `betastream rebuild`."
        return warning(f"{message} {advice}", **evidence)
    return (ok if units >= FEWEST else too_little_data)(message, **evidence)


def unmatched(
    counts: Counts, everyone_enrols: bool, own: Cells, shared: Cells, names: Mapping[int, str]
) -> Check:
    """`own` are the experiment's cells, and `shared` those of all experiments."""
    evidence = dict.fromkeys(("cause", "metric", "count", "outcomes", "usual_share", "since"))
    if not counts.enrolment.any():
        return too_little_data("No unit has enrolled yet.", **evidence)
    is_heard = any(rows[:, [HEARD, EARLY]].any() for rows in counts.metrics.values())
    sums, shared_sums = (np.bincount(each["what"], each["count"], census.KINDS) for each in (own, shared))
    losses = []
    if (
        max(*sums[_SUSPECT], shared_sums[census.REJECTED], shared_sums[census.UNNAMED] * (not is_heard))
        >= FEWEST
    ):
        # With no outcome of its own, an experiment may be waiting for any metric.
        seen = own["metric"] if is_heard else np.append(own["metric"], shared["metric"])
        metrics, series = {*map(name_id, counts.metrics), *seen.tolist()} - {0}, _Series(own, shared)
        losses += [*_rejected(series, metrics), *_astray(series, metrics, everyone_enrols)]
        if not is_heard and max(rows[:, CLOSED].sum() for rows in counts.metrics.values()) >= _MANY_UNITS:
            losses += _all_astray(series, metrics)
    if not losses:
        if sums[census.MATCHED] + sums[census.REACHED] < FEWEST:
            return too_little_data("Too few outcomes have been set against the enrolments.", **evidence)
        return ok("No more outcomes than usual match no enrolment, or are rejected.", **evidence)
    loss = max(losses, key=lambda each: each.lost - each.usual * each.outcomes)
    metric = names.get(loss.metric) or {name_id(name): name for name in counts.metrics}.get(loss.metric)
    since = iso(loss.since_s * 1000) if loss.since_s else None
    count, outcomes = round(loss.lost), round(loss.outcomes)
    found = f"About {count:,} of {outcomes:,} outcomes" + f" of {metric}" * bool(metric)
    found += f" since {since}" * bool(since)
    message = {
        "rejected": f"{found} were rejected, and count nowhere. The dead letters, or the bad rows, say why.",
        "named": f"{found} name this experiment but match no enrolment, and count nowhere. {_IDS}",
        "fallen": f"{found} match none of its units, where {loss.usual:.0%} is usual. {_IDS}",
        "none": f"Of about {outcomes:,} outcomes that name no experiment, none matches its units. {_IDS}",
    }[loss.cause]
    values = (
        loss.cause,
        metric,
        count,
        outcomes,
        round(float(loss.usual), 4) if loss.cause == "fallen" else None,
        since,
    )
    return warning(message, **dict(zip(evidence, values, strict=True)))


class _Series:
    """Sums from each time onwards."""

    def __init__(self, own: Cells, shared: Cells) -> None:
        self._cells = cells = census.joined([own, shared])
        times_s = census.coarse(cells["time_s"], cells["time_s"].max(initial=0))
        self.times_s, self._places = np.unique(times_s, return_inverse=True)
        self._whats = cells["what"] + np.where(cells["experiment"] == 0, 0x80, 0)
        self._held = set(self._whats.tolist())

    def has(self, what: int, is_shared: bool = False) -> bool:
        return what + 0x80 * is_shared in self._held

    def since(self, what: int, metric: int | None, is_shared: bool = False) -> Floats:
        """[(count, squares), time], of one metric or with None of all."""
        chosen = self._whats == what + 0x80 * is_shared
        if metric is not None:
            chosen &= self._cells["metric"] == metric
        places, size = self._places[chosen], len(self.times_s)
        sums = [np.bincount(places, self._cells[field][chosen], size) for field in ("count", "squares")]
        return np.array(sums, float)[:, ::-1].cumsum(axis=1)[:, ::-1]


def _rejected(series: _Series, metrics: set[int]) -> Iterator[_Loss]:
    """A dead letter that names no experiment is set against the outcomes of all, and so for its metric."""
    for is_shared in (False, True):
        for metric in (*metrics, 0) if series.has(census.REJECTED, is_shared) else ():
            lost = series.since(census.REJECTED, metric, is_shared)
            kept = series.since(census.ACCEPTED, metric or None, is_shared)
            yield from _too_many("rejected", metric, lost, kept, series)


def _astray(series: _Series, metrics: set[int], everyone_enrols: bool) -> Iterator[_Loss]:
    for metric in metrics if series.has(census.UNMATCHED) and everyone_enrols else ():
        lost, kept = series.since(census.UNMATCHED, metric), series.since(census.MATCHED, metric)
        yield from _too_many("named", metric, lost, kept, series)
    for metric in metrics if series.has(census.REACHED) else ():
        yield from _fallen(series, metric)


def enrols_everyone(experiment: Experiment, claims: Claims) -> bool:
    """Otherwise some are shown an arm with no enrolment, and their outcomes may well name the experiment."""
    is_served = experiment.allocation.serve is not None or claims.served is not None
    return (
        experiment.allocation.traffic == 1
        and experiment.end_ms is None
        and not (is_served or experiment.archived)
    )


def _too_many(cause: str, metric: int, lost: Floats, kept: Floats, series: _Series) -> Iterator[_Loss]:
    outcomes = lost[0] + kept[0]
    may_be = (lost[0] >= _LEAST_OF_ALL * outcomes[0]) & (_size(lost) >= FEWEST)
    start = _likeliest(lost[0] / outcomes.clip(1), np.full(len(outcomes), _TOLERATED), lost + kept, may_be)
    if start is not None:
        yield _Loss(cause, metric, lost[0, start], outcomes[start], 0, int(series.times_s[start]))


def _fallen(series: _Series, metric: int) -> Iterator[_Loss]:
    """Most outcomes that name no experiment match nobody, so only a fall in the matches tells.

    They must fall against all such outcomes, which rules out a quiet spell, and against the enrolments too,
    which rules out the end of the experiment, and more outcomes from other people.
    """
    reached, due = series.since(census.REACHED, metric), series.since(census.DUE, metric)[0]
    unnamed, squares = series.since(census.UNNAMED, metric, is_shared=True)
    first = np.count_nonzero(reached[0] == reached[0, 0]) - 1
    earlier, unnamed_earlier = reached[:, :1] - reached, (unnamed[first] - unnamed).clip(1)
    odds = _LEAST_OF_USUAL * np.minimum(unnamed / unnamed_earlier, due / (due[first] - due).clip(1))
    shares = earlier[0] / max(reached[0, 0], 1)
    # A sample thins with age, and each side's weights bear on the share in proportion to the other's size.
    weights = (1 - shares) * earlier[1] / earlier[0].clip(1) + shares * squares / unnamed.clip(1)
    sums = reached[0, 0] * np.array([np.ones(len(shares)), weights.clip(1)])
    start = _likeliest(shares, 1 / (1 + odds), sums, _size(earlier) >= FEWEST)
    if start is not None:
        usual = max(1 - earlier[0, start] / unnamed_earlier[start], 0)
        count = max(unnamed[start] - reached[0, start], 0)
        yield _Loss("fallen", metric, count, unnamed[start], usual, int(series.times_s[start]))


def _all_astray(series: _Series, metrics: set[int]) -> Iterator[_Loss]:
    for metric in metrics if series.has(census.UNNAMED, is_shared=True) else ():
        if (count := series.since(census.UNNAMED, metric, is_shared=True)[0, 0]) >= _MANY_UNNAMED:
            yield _Loss("none", metric, count, count, 0, 0)


def _size(sums: Floats) -> Floats:
    """Kish's effective size of a weighted sample."""
    return np.asarray(sums[0] ** 2 / sums[1].clip(1))


def _likeliest(shares: Floats, limits: Floats, sums: Floats, may_be: np.ndarray) -> int | None:
    """The start from which a share of `sums` is furthest over its limit, if it clearly is from any."""
    starts = np.flatnonzero(may_be & (shares > limits))
    if not len(starts):
        return None
    share, limit, sizes = shares[starts].clip(max=1 - 1e-9), limits[starts], _size(sums)[starts]
    surprise = share * np.log(share / limit) + (1 - share) * np.log((1 - share) / (1 - limit))
    at = np.argmax(sizes * surprise)
    if log_excess(round(share[at] * sizes[at]), round(sizes[at]), limit[at]) < ALARM + math.log(_TRIES):
        return None
    return int(starts[np.argmax(sums[0, starts] * surprise)])
