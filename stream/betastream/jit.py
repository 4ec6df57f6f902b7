"""Compiles the loops that touch every event."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., object])


def kernel(function: F) -> F:
    """Compile on first call, and keep the machine code on disk.

    A kernel cannot allocate: its caller passes every array in. That lets Numba drop reference
    counting, which otherwise costs more than the work in these loops.
    """
    return cast(F, numba.njit(cache=True, _nrt=False, error_model="numpy")(function))
