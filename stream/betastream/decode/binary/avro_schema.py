"""Makes a plan from an Avro schema.

Only what decides the layout of a body is checked. Defaults and aliases do not, and a logical type that is
unknown or misplaced is ignored, as the specification says.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import msgspec

from betastream.decode.binary import avro_body as body
from betastream.decode.binary import leaves
from betastream.decode.binary.plan import Plan, Step
from betastream.decode.json.shapes import Keys

_PRIMITIVES = {
    "null": (body.NULL, 0, leaves.absent),
    "boolean": (body.WORD, 1, leaves.flag),
    "int": (body.NUMBER, 0, leaves.int64),
    "long": (body.NUMBER, 0, leaves.int64),
    "float": (body.WORD, 4, leaves.float32),
    "double": (body.WORD, 8, leaves.float64),
    "bytes": (body.BYTES, 0, leaves.base64),
    "string": (body.BYTES, 0, leaves.text),
}
_TIMES = {
    ("int", "date"): leaves.spelt("datetime64[D]"),
    ("int", "time-millis"): leaves.spelt("timedelta64[ms]"),
    ("long", "time-micros"): leaves.spelt("timedelta64[us]"),
} | {
    ("long", f"{local}timestamp-{unit}"): leaves.instants(per_ms)
    for local in ("", "local-")
    for unit, per_ms in (("millis", 1), ("micros", 1_000), ("nanos", 1_000_000))
}
_SCALED_DECIMAL = "io.debezium.data.VariableScaleDecimal"


@dataclass(eq=False)
class _Type:
    op: int
    length: int = 0
    leaf: leaves.Leaf = leaves.nested
    parts: list[tuple[str, _Type]] = field(default_factory=list)
    """A record's fields, a union's branches, or the one type of a collection's items."""


def plan_avro(texts: list[str], paths: Iterable[Keys]) -> Plan:
    """The last of `texts` is the schema, and may use the names in those before. Raises ValueError."""
    planner = _Planner(Plan(paths, body.read_avro))
    try:
        named: dict[str, _Type] = {}
        types = [_type(msgspec.json.decode(text), "", named) for text in texts]
        return planner.plan.start_with(planner.events(types[-1]))
    except (LookupError, TypeError, AttributeError, RecursionError, msgspec.DecodeError) as error:
        raise ValueError(repr(error)) from error


def _type(schema: Any, namespace: str, named: dict[str, _Type]) -> _Type:
    if isinstance(schema, list):
        return _Type(body.UNION, parts=[("", _type(branch, namespace, named)) for branch in schema])
    kind, schema = (schema, {}) if isinstance(schema, str) else (schema["type"], schema)
    if not isinstance(kind, str):
        return _type(kind, namespace, named)
    if kind in _PRIMITIVES:
        op, length, leaf = _PRIMITIVES[kind]
        return _Type(op, length, _logical(kind, schema) or leaf)
    if kind in ("array", "map") and schema:
        op, inner = (body.ARRAY, schema["items"]) if kind == "array" else (body.MAP, schema["values"])
        return _Type(op, parts=[("", _type(inner, namespace, named))])
    if kind in ("record", "error", "enum", "fixed") and schema:
        return _define(kind, schema, namespace, named)
    if found := named.get(f"{namespace}.{kind}") or named.get(kind.lstrip(".")):
        return found
    raise ValueError(f"no type is named {kind!r}")


def _define(kind: str, schema: dict[str, Any], namespace: str, named: dict[str, _Type]) -> _Type:
    name = schema["name"]
    if "." not in name:
        name = f"{schema.get('namespace', namespace) or ''}.{name}".lstrip(".")
    if kind == "enum":
        defined = _Type(body.ENUM, len(schema["symbols"]), leaves.symbols(dict(enumerate(schema["symbols"]))))
    elif kind == "fixed":
        size = int(schema["size"])
        if not 0 <= size < 1 << 31:
            raise ValueError(f"{name} has the size {size}")
        defined = _Type(body.FIXED, size, _logical(kind, schema) or leaves.base64)
    else:
        defined = _Type(body.RECORD)
    named[name] = defined
    if defined.op == body.RECORD:
        within = name.rpartition(".")[0]
        defined.parts = [(each["name"], _type(each["type"], within, named)) for each in schema["fields"]]
        if name == _SCALED_DECIMAL and [part.op for _, part in defined.parts] == [body.NUMBER, body.BYTES]:
            defined.leaf = leaves.scaled_decimal
    return defined


def _logical(kind: str, schema: dict[str, Any]) -> leaves.Leaf | None:
    logical, scale = str(schema.get("logicalType")), schema.get("scale", 0)
    if logical == "decimal" and kind in ("bytes", "fixed") and type(scale) is int:
        return leaves.decimals(scale)
    if logical == "uuid" and kind == "fixed" and schema["size"] == 16:
        return leaves.uuid
    return _TIMES.get((kind, logical))


class _Planner:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._made: dict[tuple[_Type, Keys | None], Step] = {}

    def events(self, top: _Type, in_array: bool = False) -> Step:
        """A value is an event, or an array of them."""
        if top.op == body.UNION:
            return self._union([self.events(branch, in_array) for _, branch in top.parts])
        if top.op == body.ARRAY and not in_array:
            return self.plan.around(Step(body.ARRAY), [self.events(top.parts[0][1], in_array=True)])
        if top.op == body.RECORD:
            return self._step(top, ())._replace(op=body.EVENT)
        if top.op == body.MAP:
            return self.plan.around(Step(body.EVENT), [self._step(top, ())])
        return Step(body.STRAY)

    def _step(self, kind: _Type, keys: Keys | None) -> Step:
        plan = self.plan
        if (kind, keys) in self._made:
            return self._made[kind, keys]
        step = plan.noting(kind.op, keys, kind.leaf, length=kind.length)
        read = {key: (*(keys or ()), key) for key in plan.below(keys)}
        if kind.leaf is leaves.scaled_decimal:
            step = plan.around(
                step, [step._replace(op=body.NUMBER, register=3), step._replace(op=body.BYTES)]
            )
        elif kind.op == body.RECORD:
            step = self._made[kind, keys] = plan.around(step, [step] * len(kind.parts))
            plan.refill(step, [self._step(part, read.get(name)) for name, part in kind.parts])
        elif kind.op == body.UNION:
            step = self._union([self._step(branch, keys) for _, branch in kind.parts])
        elif kind.parts:
            item = kind.parts[0][1]
            keyed = [plan.keyed(self._step(item, read[key]), key) for key in read if kind.op == body.MAP]
            step = plan.around(step, [*keyed, self._step(item, None)])
        return step

    def _union(self, branches: list[Step]) -> Step:
        """The reader comes back to a collection's step for each item, so that cannot be the union's own."""
        looping = (body.ARRAY, body.MAP, body.UNION)
        plain = [
            self.plan.around(Step(body.RECORD), [each]) if each.op in looping else each for each in branches
        ]
        return self.plan.around(Step(body.UNION), plain)
