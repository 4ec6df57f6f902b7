"""Compiles the loops that touch every event."""

import functools
import inspect
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import event
from numba.extending import intrinsic, register_jitable
from numpy.typing import NDArray
from xxhash import xxh3_64_hexdigest

F = TypeVar("F", bound=Callable[..., object])

_OPTIONS = {"_nrt": False, "error_model": "numpy"}
_PACKAGE = Path(__file__).parent.parent
_IMPORT = re.compile(r"^from betastream([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
KERNELS: list[Any] = []
"""Those of the modules imported so far."""


class _Notice(event.Listener):  # type: ignore[misc]
    """Tells a person at a terminal why the first run after an install is slow."""

    given = False

    def on_start(self, _: object) -> None:
        if not self.given and sys.stderr.isatty():
            print("Compiling for this machine. It takes a minute or more, this once.", file=sys.stderr)
        self.given = True

    def on_end(self, _: object) -> None:
        pass


event.register("numba:compile", _Notice())


def kernel[F: Callable[..., object]](function: F) -> F:
    """Compile on first call, and keep the machine code on disk.

    A kernel cannot allocate: its caller passes every array in. That lets Numba drop reference
    counting, which otherwise costs more than the work in these loops. It checks no index, unless
    NUMBA_BOUNDSCHECK=1 is set, as in `make test-bounds`.
    """
    # Numba notices an edit only in the kernel's own file, and would run stale code after one to a
    # subroutine or a constant. It names its cache files after the function.
    function.__qualname__ += "_" + digest(Path(inspect.getfile(function)))
    compiled = numba.njit(no_cfunc_wrapper=True, nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # no folder may be written to, so each process compiles for itself
        compiled.enable_caching()
    KERNELS.append(compiled)
    return cast(F, compiled)


def subroutine[F: Callable[..., object]](function: F) -> F:
    """Compile into the kernels that call it. From Python it runs as it is written."""
    return cast(F, register_jitable(no_cfunc_wrapper=True, **_OPTIONS)(function))


def inlined[F: Callable[..., object]](function: F) -> F:
    """A subroutine so short that passing its arrays would cost more than running it."""
    return cast(F, register_jitable(forceinline=True, no_cfunc_wrapper=True, **_OPTIONS)(function))


@inlined
def widened(field: Any) -> int:
    """A narrow integer as 64 bits. Numba compiles a subroutine again for each width that it is given."""
    return int(np.int64(field))


def read_only[A: NDArray[Any]](array: A) -> A:
    """Numba would compile a kernel twice for an array that is writable at one call and not at the next."""
    view = array.view()
    view.flags.writeable = False
    return view


def _prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(8).as_pointer())
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        # To read, into every level of the cache, as data.
        builder.call(
            builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind),
            [address, word(0), word(3), word(1)],
        )

    return numba.void(array, numba.intp), emit


prefetch: Callable[[Any, Any], None] = intrinsic(_prefetch)
"""In a kernel, start loading `array[index]` into the processor's cache, and do not wait for it."""


@functools.cache
def digest(path: Path, package: Path = _PACKAGE) -> str:
    """Of all that a module's kernels are made from: it, and what it imports of ours, directly or not."""
    sources = [path]
    for source in sources:
        sources += [imported for imported in _imports(source, package) if imported not in sources]
    texts = b"".join(source.read_bytes() for source in sources)
    return xxh3_64_hexdigest(texts, seed=numba.config.BOUNDSCHECK or 0)[:8]


@functools.cache
def _imports(path: Path, package: Path) -> list[Path]:
    found = []
    for module, names in _IMPORT.findall(path.read_text("utf-8")):
        place = package.joinpath(*module.split("."))
        found += [place.with_suffix(".py"), place / "__init__.py"]
        found += [place / f"{name}.py" for name in re.findall(r"\w+", names)]
    return [each for each in dict.fromkeys(found) if each.is_file()]
