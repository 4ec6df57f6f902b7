"""Exact Beta posteriors for live yes/no experiments on Kafka."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from betastream.client.allocator import Allocator
    from betastream.posterior.maths.beta import Beta

__all__ = ["Allocator", "Beta"]

# Loaded on first use, so that a web server that only allocates never imports SciPy.
_HOMES = {"Allocator": "betastream.client.allocator", "Beta": "betastream.posterior.maths.beta"}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'betastream' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
