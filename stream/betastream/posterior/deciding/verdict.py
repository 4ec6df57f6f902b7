"""Names a winner, and the arms that are beaten or that beat the control.

Each claim is looked for at the end of every period, so a backlog or a file gives what a worker that had
watched all along would have found. Between those looks, a worker goes by the claims that it remembers.
"""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from msgspec.structs import replace

from betastream.definitions.model import Experiment
from betastream.posterior.comparing.fit import paired
from betastream.posterior.comparing.race import Race
from betastream.posterior.deciding.claims import Claims, stands
from betastream.posterior.maths.evalues import log10
from betastream.posterior.maths.intervals import anytime_ratio

# Among more arms than the first, only so many of the best are tried as the arm that beats the others.
_FEW_ARMS, _CHAMPIONS = 10, 3
_TIE = 1e-9


@dataclass(frozen=True)
class Verdict:
    state: str
    message: str
    claims: Claims
    leader: int | None = None
    log_e: float | None = None
    beats_control: list[int] = field(default_factory=list)
    to_go: list[tuple[int, float, float]] = field(default_factory=list)
    """For each rival still to be beaten: its place, the leader's log odds ratio, and the evidence so far."""

    def describe(self, arms: list[str], race: Race | None, weights: list[float]) -> dict[str, Any]:
        known = race is not None and self.log_e is not None
        return {
            "state": self.state,
            "leader": None if self.leader is None else arms[self.leader],
            "log10_e": None if self.log_e is None else log10(self.log_e),
            "log10_e_needed": log10(race.log_e(race.bar())) if race and known else None,
            "message": self.message,
            "beats_control": [arms[arm] for arm in self.beats_control],
            "units_to_go": race and self._units_to_go(race, weights),
        }

    def _units_to_go(self, race: Race, weights: list[float]) -> int | None:
        if self.leader is None or not self.to_go:
            return None
        units, own, needs = race.table.units, weights[self.leader], []
        for rival, effect, evidence in self.to_go:
            if effect <= _TIE or not own * weights[rival]:
                return None
            if race.progress is not None:
                done = float(race.progress[-1])
                needs.append(race.planned_units * min(done * (race.bar() / evidence - 1), 1 - done))
                continue
            rate = race.table.hits[:, [self.leader, rival]].sum() / units[:, [self.leader, rival]].sum()
            gain = effect**2 / 2 * rate * (1 - rate) * own * weights[rival] / (own + weights[rival])
            needs.append((race.bar() - evidence) / gain)
        return max(math.ceil(float(f"{max(needs):.2g}")), 1) if max(needs) < 1e15 else None


def reach_verdict(
    experiment: Experiment, arms: list[str], ids: list[int], running: list[int], race: Race, old: Claims
) -> Verdict:
    """`running` are the places of the arms that take part, and `ids` every arm's `name_id`."""
    place_of = {ids[arm]: arm for arm in running}
    beaten = {
        place_of[arm]: (place_of[by], 0) for arm, by in old.beaten if arm in place_of and by in place_of
    }
    if len(running) < 2:
        return Verdict(
            "undecided", "There are no two arms to compare.", Claims(old.basis, harmful=old.harmful)
        )
    if not race.table.units.any():
        return Verdict("undecided", "No enrolment period has settled with an outcome yet.", old)
    ranked = _ranked(race, running)
    _add_beaten(race, ranked, beaten)
    leader, scores, variances = _leader(race, ranked, beaten)
    others = [arm for arm in ranked if arm != leader]
    evidence, bar = race.evidence(leader, others), race.bar()

    # An arm that another has beaten is no rival, but the leader's own victories must go on holding.
    periods = np.arange(len(evidence))[:, None]
    is_out = periods >= [beaten[arm][1] if arm in beaten else len(evidence) for arm in others]
    matters = ~is_out | [arm in beaten and beaten[arm][0] == leader for arm in others]
    reached = np.asarray(((evidence >= bar) | is_out).all(axis=1) & (evidence >= bar).any(axis=1))
    reached[-1] |= old.winner == ids[leader] and place_of.keys() <= set(old.field)
    won = bool(stands(reached, np.where(matters, evidence, np.inf).min(axis=1)))
    rivals = [at for at, arm in enumerate(others) if arm not in beaten]
    closest = min(rivals or np.flatnonzero(matters[-1]).tolist() or [0], key=evidence[-1].__getitem__)

    control = arms.index(experiment.control) if experiment.control in arms else None
    beats = _beats_control(race, ids, running, control, old) if control in running else set()
    beats |= {leader} if won and control in others else set()
    alike = not won and _alike(experiment, race, leader, [others[at] for at in rivals], old.equivalent)
    claims = replace(
        old,
        winner=ids[leader] if won else None,
        field=sorted(place_of) if won else [],
        beaten=sorted((ids[arm], ids[by]) for arm, (by, _) in beaten.items()),
        beats_control=sorted(ids[arm] for arm in beats),
        control=ids[control] if beats and control is not None else None,
        equivalent=alike,
    )
    tied = not won and any(abs(scores[at]) < _TIE < variances[at] for at in rivals)
    known = won or (not tied and variances.max() > _TIE)
    state, to_go, name, rival = "undecided", [], arms[leader], arms[others[closest]]
    if won:
        state, message = "winner", f"{name} beats every other arm."
    elif alike:
        state, message = (
            "equivalent",
            f"The competing arms differ by less than {(experiment.margin or 0) * 100:g}%.",
        )
    elif race.progress is not None and race.progress[-1] > 1 - _TIE:
        state, message = "inconclusive", f"The {race.planned_units:,} planned units have shown no winner."
    elif known:
        message = f"{name} leads, but the evidence that it beats {rival} is not yet enough."
        to_go = [(others[at], scores[at] / (variances[at] + _TIE), evidence[-1, at]) for at in rivals]
    else:
        message = "The best arms are tied." if tied else "The outcomes so far do not tell the arms apart."
    log_e = race.log_e(float(evidence[-1, closest])) if known else None
    to_go = [each for each in to_go if each[2] < bar]
    return Verdict(state, message, claims, leader if known else None, log_e, sorted(beats), to_go)


def _ranked(race: Race, running: list[int]) -> list[int]:
    """By how far each arm lies above its strata's rates."""
    units, hits = race.table
    pooled = hits.sum(axis=1, keepdims=True) / np.maximum(units.sum(axis=1, keepdims=True), _TIE)
    seen = units.sum(axis=0)
    excess = np.where(seen, (hits - units * pooled).sum(axis=0) / (seen + 10), -np.inf).tolist()
    return sorted(running, key=lambda arm: -excess[arm])


def _add_beaten(race: Race, ranked: list[int], beaten: dict[int, tuple[int, int]]) -> None:
    """`beaten` gives each arm's victor, and the period at whose end that was shown."""
    bar, unbeaten = race.bar(math.comb(len(ranked), 2)), [arm for arm in ranked if arm not in beaten]
    found = []
    for rank, champion in enumerate(unbeaten[: _FEW_ARMS if len(ranked) <= _FEW_ARMS else _CHAMPIONS]):
        others = [arm for arm in unbeaten if arm != champion]
        reached = race.evidence(champion, others, bar) >= bar
        found += [
            (reached[:, at].argmax(), rank, champion, others[at])
            for at in np.flatnonzero(reached.any(axis=0))
        ]
    for period, _, champion, arm in sorted(found):
        if champion not in beaten:
            beaten.setdefault(arm, (champion, int(period)))


def _leader(race: Race, ranked: list[int], beaten: dict[int, Any]) -> tuple[int, np.ndarray, np.ndarray]:
    """And its scores against the others. Start from the best ranked, and move to any rival that is ahead."""
    leader = next(arm for arm in ranked if arm not in beaten)
    for moves in range(_CHAMPIONS + 1):
        others = [arm for arm in ranked if arm != leader]
        scores, variances = race.scores(leader, others)
        ahead = np.where([arm in beaten for arm in others], 0, scores)
        if ahead.min() > -_TIE or moves == _CHAMPIONS:
            break
        leader = others[ahead.argmin()]
    return leader, scores, variances


def _beats_control(race: Race, ids: list[int], running: list[int], control: Any, old: Claims) -> set[int]:
    others = [arm for arm in running if arm != control]
    known = [old.control == ids[control] and ids[arm] in old.beats_control for arm in others]
    bar = race.bar(len(others))
    evidence = race.reversed().evidence(control, others, 0 if any(known) else bar)
    reached = evidence >= bar
    reached[-1] |= known
    return {arm for arm, beats in zip(others, stands(reached, evidence), strict=True) if beats}


def _alike(experiment: Experiment, race: Race, leader: int, rivals: list[int], was_alike: bool) -> bool:
    """Whether every rival's rate is shown to lie within the margin. It stays so while the estimates do."""
    if not experiment.margin or not rivals:
        return False
    table = race.table if race.better == "higher" else race.table.reversed()
    for own, theirs in paired(table, leader)[rivals].tolist():
        ends = anytime_ratio(own, theirs, race.error_rate)
        if ends and was_alike:
            ends = [own[0] / sum(own) / (theirs[0] / sum(theirs)) - 1]
        if not ends or max(map(abs, ends)) > experiment.margin:
            return False
    return True
