"""Each arm's chance of being best and its expected loss, by quadrature: within 1e-9, with no sampling.

P(k is best) is the integral of k's density times the other arms' CDFs. It is taken over z = logit(rate),
where every Beta is smooth and log-concave, on Gauss-Legendre panels that all arms share.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from betastream.posterior.maths.beta import Floats, Shapes
from betastream.posterior.maths.distinct import distinct
from betastream.runtime.jit import inlined, kernel, subroutine

_TAIL = 30  # a tail is cut where the log-density has fallen by this much
_ORDER = 16
_MASS, _CDF = 0, 1
_NODES, _WEIGHTS = legendre.leggauss(_ORDER)
_PLACES = (_NODES + 1) / 2
# [node, other]: the part of a node's mass that lies before another node, by the polynomial through them all.
_BASIS = np.linalg.inv(legendre.legvander(_NODES, _ORDER - 1))
_RUNNING = np.ascontiguousarray(legendre.legval(_NODES, legendre.legint(_BASIS, lbnd=-1)) / _WEIGHTS[:, None])


class Chances(NamedTuple):
    p_best: tuple[float, ...]
    expected_loss: tuple[float, ...]
    """How far the arm's rate is expected to lie from the best one's."""


@lru_cache(maxsize=64)
def compare(shapes: Shapes, better: str = "higher") -> Chances:
    if better == "lower":
        shapes = tuple((b, a) for a, b in shapes)
    if len(shapes) <= 1:
        return Chances((1.0,) * len(shapes), (0.0,) * len(shapes))
    copies = dict.fromkeys(shapes, 0)
    for shape in shapes:
        copies[shape] += 1
    arms = np.array([(a, b, count) for (a, b), count in copies.items()], float)
    edges = _panel_edges(arms, crowded=len(shapes) > 12)
    chances = np.zeros(len(arms))
    best_rate = _integrate(arms, edges, np.zeros((len(arms), 2, len(edges) - 1, _ORDER)), chances)
    chance_of = dict(zip(copies, chances.tolist(), strict=True))
    return Chances(
        tuple(map(chance_of.__getitem__, shapes)),
        tuple([max(best_rate - a / (a + b), 0.0) for a, b in shapes]),
    )


def compare_among(shapes: Shapes, running: list[int], better: str) -> Chances:
    """For every arm, though only those at the places `running` can be best."""
    found = compare(tuple(shapes[arm] for arm in running), better)
    if len(running) == len(shapes):
        return found
    rates = [(a if better == "higher" else b) / (a + b) for a, b in shapes]
    best_rate = max(
        (rates[arm] + loss for arm, loss in zip(running, found.expected_loss, strict=True)), default=0
    )
    chance_of = dict(zip(running, found.p_best, strict=True))
    return Chances(
        tuple(chance_of.get(arm, 0.0) for arm in range(len(shapes))),
        tuple(max(best_rate - rate, 0.0) for rate in rates),
    )


def _panel_edges(arms: Floats, crowded: bool) -> Floats:
    """The best of a crowd is known more sharply than any one arm, and needs panels half as wide."""
    edges = np.empty(100 * len(arms))
    while (count := _lay_rings(arms, 8 if crowded else 4, edges)) > len(edges):
        edges = np.empty(count)
    return distinct(edges[:count])


@kernel
def _lay_rings(arms: Floats, panels: int, edges: Floats) -> int:
    """Around each arm, rings of panels that double in width. Widths are powers of two, so arms share them.

    An arm that cannot be best gets none, and its copies become 0. Returns how many edges there are to hold.
    """
    beaten_below, count = -math.inf, 0
    for arm in range(len(arms)):
        beaten_below = max(beaten_below, _span(arms[arm, 0], arms[arm, 1])[0])
    for arm in range(len(arms)):
        a, b = arms[arm, 0], arms[arm, 1]
        low, high = _span(a, b)
        if high <= beaten_below:
            arms[arm, 2] = 0
            continue
        centre = math.log((a + 1) / (b + 1))  # where the density bends, even if a shape is near 0
        width = 2.0 ** np.floor(math.log2(math.sqrt(1 / (a + 1) + 1 / (b + 1)) * 10 / panels))
        while True:
            middle = np.rint(centre / width) * width
            for step in range(-panels, panels + 1):
                if count < len(edges):
                    edges[count] = middle + step * width
                count += 1
            if middle - panels * width <= low and high <= middle + panels * width:
                break
            width *= 2
    return count


@subroutine
def _span(a: float, b: float) -> tuple[float, float]:
    """Bounds on z. At u from the mode, the log-density has fallen by at least h u² / (2 + |u|)."""
    h = a * b / (a + b)
    reach = (_TAIL + math.sqrt(_TAIL * (_TAIL + 8 * h))) / (2 * h)
    mode = math.log(a / b)
    return mode - reach, mode + reach


@kernel
def _integrate(arms: Floats, edges: Floats, work: Floats, chances: Floats) -> float:
    """Fill in the chance of one copy of each arm, and return the expected best rate.

    `arms` is [arm, (alpha, beta, copies)]. `work` is zeros, [arm, (mass, CDF), panel, node].
    """
    for arm in range(len(arms)):
        if arms[arm, 2]:
            _tabulate(arms[arm, 0], arms[arm, 1], edges, work[arm, _MASS], work[arm, _CDF])
    total = best_rate = 0.0
    for panel in range(len(edges) - 1):
        for node in range(_ORDER):
            all_below = _all_below(arms, work, panel, node)
            if all_below < 1e-30:
                continue
            mass = 0.0
            for arm in range(len(arms)):
                if work[arm, _MASS, panel, node]:
                    win = work[arm, _MASS, panel, node] * all_below / work[arm, _CDF, panel, node]
                    chances[arm] += win
                    mass += win * arms[arm, 2]
            if mass:
                z = edges[panel] + (edges[panel + 1] - edges[panel]) * _PLACES[node]
                total += mass
                best_rate += mass / (1 + math.exp(min(-z, 600.0)))
    for arm in range(len(arms)):
        chances[arm] /= total
    return best_rate / total


@inlined
def _all_below(arms: Floats, work: Floats, panel: int, node: int) -> float:
    """The chance that every arm lies below a node."""
    chance = 1.0
    for arm in range(len(arms)):
        cdf, copies = work[arm, _CDF, panel, node], arms[arm, 2]
        if copies:
            chance *= cdf if copies == 1 else max(cdf, 0.0) ** copies
        if chance < 1e-30:
            break
    return chance


@subroutine
def _tabulate(a: float, b: float, edges: Floats, masses: Floats, cdfs: Floats) -> None:
    """One arm's mass and CDF at each node."""
    mode, total = math.log(a / b), 0.0
    for panel in range(len(edges) - 1):
        start, end = edges[panel] - mode, edges[panel + 1] - mode
        before = total
        if _log_density(a, b, min(max(start, 0.0), end)) > -_TAIL:
            for node in range(_ORDER):
                density = math.exp(_log_density(a, b, start + (end - start) * _PLACES[node]))
                masses[panel, node] = mass = density * _WEIGHTS[node] * (end - start)
                total += mass
                for other in range(_ORDER):
                    cdfs[panel, other] += mass * _RUNNING[node, other]
        for node in range(_ORDER):
            cdfs[panel, node] += before
    scale = 1 / total
    for panel in range(len(edges) - 1):
        for node in range(_ORDER):
            masses[panel, node] *= scale
            cdfs[panel, node] *= scale


@subroutine
def _log_density(a: float, b: float, u: float) -> float:
    """At u from the mode, where it is 0."""
    if a > b:  # with the smaller shape leading, no large terms cancel
        a, b, u = b, a, -u
    near = min(u, 600.0)  # beyond it exp overflows, and the logarithm is a straight line
    return a * u - (a + b) * (math.log1p(a / (a + b) * math.expm1(near)) + (u - near))
