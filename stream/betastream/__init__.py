"""Exact Beta posteriors for live yes/no experiments on Kafka."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from betastream.client.allocator import Allocator
    from betastream.errors import BetastreamError
    from betastream.notebook.analysis import analyse, compare
    from betastream.notebook.simulation import simulate
    from betastream.posterior.maths.beta import Beta

__all__ = ["Allocator", "Beta", "BetastreamError", "analyse", "compare", "simulate"]

# Loaded on first use, so that a web server that only allocates never imports SciPy.
_HOMES = {
    "Allocator": "client.allocator",
    "Beta": "posterior.maths.beta",
    "BetastreamError": "errors",
    "analyse": "notebook.analysis",
    "compare": "notebook.analysis",
    "simulate": "notebook.simulation",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'betastream' has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
