"""Compiles the loops that touch every event."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar, cast

import numba
from numba.extending import register_jitable
from xxhash import xxh3_64_hexdigest

F = TypeVar("F", bound=Callable[..., object])

_OPTIONS = {"_nrt": False, "error_model": "numpy"}
_PACKAGE = Path(__file__).parent
_LAYOUTS = [_PACKAGE / "tallies.py", _PACKAGE / "events" / "facts.py", _PACKAGE / "join" / "layout.py"]


def kernel(function: F) -> F:
    """Compile on first call, and keep the machine code on disk.

    A kernel cannot allocate: its caller passes every array in. That lets Numba drop reference
    counting, which otherwise costs more than the work in these loops.
    """
    # Numba notices an edit only in the kernel's own file, and would run stale code after one to a
    # subroutine or a constant. It names its cache files after the function.
    function.__qualname__ += "_" + _digest(Path(inspect.getfile(function)).parent)
    return cast(F, numba.njit(cache=True, **_OPTIONS)(function))


def subroutine(function: F) -> F:
    """Compile into the kernels of the same folder that call it. From Python it runs as it is written."""
    return cast(F, register_jitable(**_OPTIONS)(function))


def inlined(function: F) -> F:
    """A subroutine so short that passing its arrays would cost more than running it."""
    return cast(F, register_jitable(forceinline=True, **_OPTIONS)(function))


@functools.cache
def _digest(folder: Path) -> str:
    sources = [path.read_bytes() for path in sorted(folder.glob("*.py"))]
    called = [source for source in sources if b"\n@subroutine" in source or b"\n@inlined" in source]
    return xxh3_64_hexdigest(b"".join(called + [path.read_bytes() for path in _LAYOUTS]))[:8]
