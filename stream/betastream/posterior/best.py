"""Each arm's chance of being best and its expected loss, by quadrature: within 1e-9, with no sampling.

P(k is best) is the integral of k's density times the other arms' CDFs. It is taken over z = logit(rate),
where every Beta is smooth and log-concave, on Gauss-Legendre panels that all arms share.
"""

import math
from collections import Counter
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from betastream.jit import kernel, subroutine
from betastream.posterior.beta import Floats, Shapes

_TAIL = 30  # a tail is cut where the log-density has fallen by this much
_ORDER = 16
_NODES, _WEIGHTS = legendre.leggauss(_ORDER)
_PLACES = (_NODES + 1) / 2
# [node, other]: the part of a node's mass that lies before another node, by the polynomial through them all.
_BASIS = np.linalg.inv(legendre.legvander(_NODES, _ORDER - 1))
_RUNNING = np.ascontiguousarray(legendre.legval(_NODES, legendre.legint(_BASIS, lbnd=-1)) / _WEIGHTS[:, None])


class Comparison(NamedTuple):
    p_best: tuple[float, ...]
    expected_loss: tuple[float, ...]
    """How far the arm's rate is expected to lie from the best one's."""


@lru_cache(maxsize=64)
def compare(shapes: Shapes, better: str = "higher") -> Comparison:
    if better == "lower":
        shapes = tuple((b, a) for a, b in shapes)
    if len(shapes) <= 1:
        return Comparison((1.0,) * len(shapes), (0.0,) * len(shapes))
    copies = Counter(shapes)
    spans = {shape: _span(*shape) for shape in copies}
    beaten_below = max(low for low, _ in spans.values())
    rivals = {shape: span for shape, span in spans.items() if span[1] > beaten_below}
    edges = _panel_edges(rivals, crowded=len(shapes) > 12)
    table = np.array([(*shape, copies[shape]) for shape in rivals], float)
    size, chances = (len(rivals), len(edges) - 1, _ORDER), np.zeros(len(rivals))
    best_rate = _integrate(table, edges, np.zeros(size), np.zeros(size), chances)
    chance_of = dict(zip(rivals, chances.tolist(), strict=True))
    return Comparison(
        tuple(chance_of.get(shape, 0.0) for shape in shapes),
        tuple(max(best_rate - a / (a + b), 0.0) for a, b in shapes),
    )


def _span(a: float, b: float) -> tuple[float, float]:
    """Bounds on z. At u from the mode, the log-density has fallen by at least h u² / (2 + |u|)."""
    h = a * b / (a + b)
    reach = (_TAIL + math.sqrt(_TAIL * (_TAIL + 8 * h))) / (2 * h)
    mode = math.log(a / b)
    return mode - reach, mode + reach


def _panel_edges(spans: dict[tuple[float, float], tuple[float, float]], crowded: bool) -> Floats:
    """Around each arm, rings of panels that double in width. Widths are powers of two, so arms share them.

    The best of a crowd is known more sharply than any one arm, and needs panels half as wide.
    """
    panels = 8 if crowded else 4
    rings = set()
    for (a, b), (low, high) in spans.items():
        centre = math.log((a + 1) / (b + 1))  # where the density bends, even if a shape is near 0
        width = 2.0 ** math.floor(math.log2(math.sqrt(1 / (a + 1) + 1 / (b + 1)) * 10 / panels))
        while True:
            middle = round(centre / width) * width
            rings.add((middle, width))
            if middle - panels * width <= low and high <= middle + panels * width:
                break
            width *= 2
    steps = range(-panels, panels + 1)
    return np.array(sorted({middle + step * width for middle, width in rings for step in steps}))


@kernel
def _integrate(rivals: Floats, edges: Floats, masses: Floats, cdfs: Floats, chances: Floats) -> float:
    """Fill in the chance of one copy of each rival, and return the expected best rate.

    `rivals` is [arm, (alpha, beta, copies)]. `masses` and `cdfs` are zeros to work in, [arm, panel, node].
    """
    for arm in range(len(rivals)):
        _tabulate(rivals[arm, 0], rivals[arm, 1], edges, masses[arm], cdfs[arm])
    total = best_rate = 0.0
    for panel in range(len(edges) - 1):
        for node in range(_ORDER):
            all_below = 1.0
            for arm in range(len(rivals)):
                cdf, copies = cdfs[arm, panel, node], rivals[arm, 2]
                all_below *= cdf if copies == 1 else max(cdf, 0.0) ** copies
                if all_below < 1e-30:
                    break
            else:
                mass = 0.0
                for arm in range(len(rivals)):
                    win = masses[arm, panel, node] * all_below / cdfs[arm, panel, node]
                    chances[arm] += win
                    mass += win * rivals[arm, 2]
                z = edges[panel] + (edges[panel + 1] - edges[panel]) * _PLACES[node]
                total += mass
                best_rate += mass / (1 + math.exp(min(-z, 600.0)))
    for arm in range(len(rivals)):
        chances[arm] /= total
    return best_rate / total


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
