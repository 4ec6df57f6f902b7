"""Runs kernels as Python, so that a few rows need not wait a minute for the compiler.

It is the kernels' own source. Only arithmetic is redirected, to behave as compiled: integers have 64 bits and
wrap, a store cuts a number to fit, and floats give inf or nan where Python would raise.
"""

import ast
import functools
import inspect
import math
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FunctionType
from typing import Any

import numpy as np
from numba.core.dispatcher import Dispatcher

from betastream.runtime.jit import KERNELS, prefetch

_is_interpreting = ContextVar("is_interpreting", default=False)
_BITS = (1 << 64) - 1
_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.LShift: operator.lshift,
    ast.Div: lambda one, other: np.float64(one) / other,
}


@contextmanager
def interpreting() -> Iterator[None]:
    """In the block, a kernel that has never been compiled stays so. It is about a thousand times slower."""
    for kernel in KERNELS:
        kernel._compile_for_args = functools.partial(_runner, kernel)
    token = _is_interpreting.set(True)
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        _is_interpreting.reset(token)


def _runner(kernel: Any, *arguments: Any) -> Any:
    """Numba asks for one whenever it has no machine code at hand that fits the arguments."""
    if _is_interpreting.get() and not (kernel.stats.cache_path and kernel._cache._cache_file._load_index()):
        return lambda *arguments: _returned(_as_python(kernel.py_func)(*arguments))
    return type(kernel)._compile_for_args(kernel, *arguments)


def _returned(value: Any) -> Any:
    return float(value) if isinstance(value, float) else value


@functools.cache
def _as_python(function: Any) -> Any:
    definition: Any = ast.parse(inspect.getsource(function)).body[0]
    definition.decorator_list, definition.body = [], list(map(_Redirect().visit, definition.body))
    helpers = {"_Items": _Items, "_call": _call, "_plain": _plain, "_wrapped": _wrapped}
    names = function.__globals__ | helpers | {f"_{kind.__name__}": op for kind, op in _OPERATORS.items()}
    module = ast.fix_missing_locations(ast.Module([definition], []))
    exec(compile(module, inspect.getfile(function), "exec"), names)
    return names[definition.name]


class _Redirect(ast.NodeTransformer):
    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        return ast.Subscript(_calling("_Items", self.visit(node.value)), self.visit(node.slice), node.ctx)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if type(node.op) not in _OPERATORS:
            return node
        return _calling("_wrapped", _calling(f"_{type(node.op).__name__}", node.left, node.right))

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        if not isinstance(node.target, ast.Name):
            return self.generic_visit(node)
        return ast.Assign([node.target], self.visit(ast.BinOp(ast.Name(node.target.id), node.op, node.value)))

    def visit_For(self, node: ast.For) -> ast.AST:
        self.generic_visit(node)
        node.iter = _calling("map", ast.Name("_plain"), node.iter)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        return _calling("_plain", _calling("_call", node.func, *node.args))

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        """A number whose bits are viewed keeps its type."""
        is_of_call, inner = isinstance(node.value, ast.Call), self.visit(node.value)
        return ast.Attribute(inner.args[0] if is_of_call else inner, node.attr, node.ctx)


def _calling(name: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(name), list(arguments))


def _plain(value: Any) -> Any:
    if isinstance(value, (np.integer, np.bool_)):
        return value.item()
    return np.float64(value) if type(value) in (float, np.float32) else value


def _wrapped(value: Any) -> Any:
    return (value + (1 << 63) & _BITS) - (1 << 63) if type(value) is int else value


def _cut(kind: Any, value: Any) -> Any:
    try:
        return kind(value)
    except OverflowError:
        return np.uint64(value & _BITS).astype(kind)


def _call(function: Any, *arguments: Any) -> Any:
    if function is prefetch:
        return None
    if isinstance(function, FunctionType | Dispatcher) and function.__module__.startswith("betastream."):
        return _as_python(getattr(function, "py_func", function))(*arguments)
    if isinstance(function, type) and issubclass(function, np.integer):
        return _cut(function, *arguments)
    try:
        return function(*arguments)
    except ValueError, OverflowError:
        if getattr(math, name := function.__name__, None) is not function:
            raise
        return getattr(np, name)(*arguments)


class _Items:
    __slots__ = ("_of",)

    def __init__(self, of: Any) -> None:
        self._of = of

    def __getitem__(self, place: Any) -> Any:
        return _plain(self._of[place])

    def __setitem__(self, place: Any, value: Any) -> None:
        try:
            self._of[place] = value
        except OverflowError:
            self._of[place] = _cut(self._of[place].dtype.type, value)
