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
from scipy.special import expit

from betastream.posterior.beta import Floats, Shapes

_TAIL = 30  # a tail is cut where the log-density has fallen by this much
_NODES, _WEIGHTS = legendre.leggauss(16)
# values @ _RUNNING integrates, from the panel's start to each node, the polynomial through the values.
_RUNNING = legendre.legval(_NODES, legendre.legint(np.linalg.inv(legendre.legvander(_NODES, 15)), lbnd=-1))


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
    rivals = [shape for shape, (_, high) in spans.items() if high > beaten_below]
    edges = _panel_edges({shape: spans[shape] for shape in rivals}, crowded=len(shapes) > 12)
    chances, best_rate = _integrate(rivals, [copies[shape] for shape in rivals], edges)
    chance_of = dict(zip(rivals, chances, strict=True))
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
    edges = {middle + step * width for middle, width in rings for step in range(-panels, panels + 1)}
    return np.array(sorted(edges))


def _integrate(
    shapes: list[tuple[float, float]], copies: list[int], edges: Floats
) -> tuple[list[float], float]:
    """The chance of one copy of each shape, and the expected best rate. Arrays are [arm, panel, node]."""
    half_widths = (edges[1:, None] - edges[:-1, None]) / 2
    z = edges[:-1, None] + half_widths * (_NODES + 1)
    density = _unscaled_density(shapes, z) * half_widths
    masses = density @ _WEIGHTS
    through = masses.cumsum(axis=1)
    # One small product an arm: BLAS would start threads for a single large one.
    below = density @ _RUNNING + (through - masses)[:, :, None]
    np.maximum(below, 1e-100, out=below)
    cdf = below / through[:, -1:, None]
    counts = np.array(copies, float)
    if max(copies) > 1:
        cdf **= counts[:, None, None]
    wins = density / below * (cdf.prod(axis=0) * _WEIGHTS)
    chances = wins.sum(axis=(1, 2))
    total = (chances * counts).sum()
    best_rate = ((wins * expit(z)).sum(axis=(1, 2)) * counts).sum()
    return (chances / total).tolist(), float(best_rate / total)


def _unscaled_density(shapes: list[tuple[float, float]], z: Floats) -> Floats:
    """1 at each mode. Mirrored so that the smaller shape leads, which keeps large terms from cancelling."""
    columns = [(math.log(a / b), 1 if a <= b else -1, min(a, b), a + b) for a, b in shapes]
    mode, side, smaller, total = np.array(columns, float).T[:, :, None, None]
    u = (z - mode) * side
    near = np.minimum(u, 600)  # beyond it exp overflows, and the logarithm is a straight line
    log_density = smaller * u - total * (np.log1p(smaller / total * np.expm1(near)) + (u - near))
    return np.asarray(np.exp(np.maximum(log_density, -100)))
