"""Makes a plan from a compiled Protobuf schema. It needs the `registry` extra."""

from collections.abc import Collection, Iterable
from typing import Any

from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool

from betastream.decode.binary import leaves
from betastream.decode.binary import protobuf_body as body
from betastream.decode.binary.plan import Plan, Step
from betastream.decode.json.shapes import Keys

_SCALARS = {
    FieldDescriptor.TYPE_BOOL: (body.VARINT, leaves.flag),
    FieldDescriptor.TYPE_ENUM: (body.VARINT, leaves.int32),
    FieldDescriptor.TYPE_INT32: (body.VARINT, leaves.int32),
    FieldDescriptor.TYPE_INT64: (body.VARINT, leaves.int64),
    FieldDescriptor.TYPE_UINT32: (body.VARINT, leaves.uint32),
    FieldDescriptor.TYPE_UINT64: (body.VARINT, leaves.uint64),
    FieldDescriptor.TYPE_SINT32: (body.VARINT, leaves.sint32),
    FieldDescriptor.TYPE_SINT64: (body.VARINT, leaves.sint64),
    FieldDescriptor.TYPE_FIXED32: (body.FOUR_BYTES, leaves.uint32),
    FieldDescriptor.TYPE_SFIXED32: (body.FOUR_BYTES, leaves.int32),
    FieldDescriptor.TYPE_FLOAT: (body.FOUR_BYTES, leaves.float32),
    FieldDescriptor.TYPE_FIXED64: (body.EIGHT_BYTES, leaves.uint64),
    FieldDescriptor.TYPE_SFIXED64: (body.EIGHT_BYTES, leaves.int64),
    FieldDescriptor.TYPE_DOUBLE: (body.EIGHT_BYTES, leaves.float64),
    FieldDescriptor.TYPE_STRING: (body.SIZED, leaves.text),
    FieldDescriptor.TYPE_BYTES: (body.SIZED, leaves.base64),
}
# Messages that are one value. Each field's number is also the register that it goes to.
_COMPOUNDS: dict[str, leaves.Leaf] = {
    "google.protobuf.Timestamp": leaves.seconds_and_nanos,
    "google.type.Date": leaves.year_month_day,
    "confluent.type.Decimal": leaves.scaled_decimal,
}
_OF_JSON = {
    "google.protobuf.Value.number_value": leaves.json_number,
    "google.protobuf.Value.null_value": leaves.absent,
}
_JSON = ("google.protobuf.Struct", "google.protobuf.Value")
_FIRST_MESSAGE = b"\0"


def plan_protobuf(compiled: bytes, paths: Iterable[Keys], never_zero: Collection[Keys]) -> Plan:
    """`compiled` is a FileDescriptorSet that ends with the schema.

    A field that is not sent has its default value, except at the paths `never_zero`, where it is absent.
    Raises ValueError.
    """
    files, pool = FileDescriptorSet.FromString(compiled).file, DescriptorPool()
    try:
        for file in files:
            pool.Add(file)
    except TypeError as error:  # the library's word for a schema that it refuses
        raise ValueError(error) from error
    plan = Plan(paths, body.read_protobuf, _FIRST_MESSAGE)
    planner = _Planner(plan, never_zero)

    def branch(own: Step, name: str, declared: Any) -> Step:
        branches = []
        for inner in declared:
            if not inner.options.map_entry:  # the compiler's own, which the indexes do not count
                full_name = f"{name}.{inner.name}".lstrip(".")
                message = planner.message(pool.FindMessageTypeByName(full_name), ())
                branches.append(branch(message, full_name, inner.nested_type))
        return plan.around(Step(body.MESSAGE), [own, *branches])

    return plan.start_with(branch(Step(body.MESSAGE), files[-1].package, files[-1].message_type))


class _Planner:
    def __init__(self, plan: Plan, never_zero: Collection[Keys]) -> None:
        self._plan, self._never_zero = plan, never_zero

    def message(self, message: Descriptor, keys: Keys) -> Step:
        plan = self._plan
        leaf: leaves.Leaf | None = _COMPOUNDS.get(message.full_name)
        if message.file.name == "google/protobuf/wrappers.proto":
            leaf = _SCALARS[message.fields[0].type][1]
        if leaf:
            inner = [
                plan.noting(body.VALUE, keys, leaf, tag=_tag(field), register=field.number)
                for field in message.fields
                # A run of bytes fills the second register too, so a decimal's precision must not.
                if field.number <= 3 and field.name != "precision"
            ]
        elif message.full_name in _JSON:
            inner = [step for field in message.fields for step in self._field(field, keys)]
        else:
            fields = {field.json_name: field for field in message.fields} | dict(message.fields_by_name)
            inner = []
            # A field that is read under both its names is found under the first.
            for key in sorted(plan.below(keys), key=lambda key: key not in message.fields_by_name):
                if key in fields and all(step.tag >> 3 != fields[key].number for step in inner):
                    inner += self._field(fields[key], (*keys, key))
        return plan.around(plan.noting(body.MESSAGE, keys, leaf or leaves.nested), inner)

    def _field(self, field: FieldDescriptor, keys: Keys) -> list[Step]:
        plan, tag = self._plan, _tag(field)
        if _is_map(field):
            value = field.message_type.fields_by_number[2]
            entries = [
                plan.keyed(plan.around(Step(body.MESSAGE), self._field(value, (*keys, key))), key)
                for key in plan.below(keys)
            ]
            step = plan.noting(body.MAP, keys, leaves.nested, tag=tag)
            return [plan.around(step, [*entries, Step(body.MESSAGE)])]
        if field.is_repeated:
            packed = field.number << 3 | body.SIZED
            return [plan.noting(body.VALUE, keys, leaves.nested, tag=each) for each in {tag, packed}]
        if field.message_type:
            return [self.message(field.message_type, keys)._replace(tag=tag)]
        leaf, default = _SCALARS[field.type][1], field.default_value
        if field.enum_type:
            names = {value.number: value.name for value in reversed(field.enum_type.values)}
            leaf, default = leaves.symbols(names), names[default]
        step = plan.noting(body.VALUE, keys, _OF_JSON.get(field.full_name, leaf), tag=tag)
        implied = field.has_default_value or not field.has_presence
        if implied and default not in ("", b"") and (default or keys not in self._never_zero):
            step = step._replace(default=plan.leaf(leaves.constant(default)))
        return [step]


def _tag(field: FieldDescriptor) -> int:
    return int(field.number << 3 | (body.SIZED if field.message_type else _SCALARS[field.type][0]))


def _is_map(field: FieldDescriptor) -> bool:
    """By its shape, since a registry may spell a map out as the list of entries that it is on the wire."""
    entry = field.message_type
    if not (field.is_repeated and entry):
        return False
    shape = [(each.number, each.name) for each in entry.fields]
    return shape == [(1, "key"), (2, "value")] and entry.fields[0].type == FieldDescriptor.TYPE_STRING
