"""A source once it is read: which records of a topic are events, and where each field comes from."""

from typing import Literal

import msgspec
from msgspec.structs import replace

Kind = Literal["assignment", "outcome", "link"]
Scalar = str | bool | int | float

FIELDS: dict[Kind, tuple[str, ...]] = {
    "assignment": (
        *("experiment", "unit", "arm", "timestamp", "probability", "split", "group"),
        *("same_as", "withdrawn", "erase"),
    ),
    "outcome": ("unit", "success", "experiment", "metric", "timestamp", "arm", "same_as", "correction"),
    "link": ("unit", "same_as"),
}
FLAGS = ("success", "correction", "withdrawn", "erase")
IDS = ("unit", "same_as")


class Path(msgspec.Struct, frozen=True):
    """Keys from the top of the record's value or, with `in_header`, the one name of a header."""

    keys: tuple[str, ...]
    in_header: bool = False


class Field(msgspec.Struct, frozen=True):
    paths: tuple[Path, ...] = ()
    """The first that holds a value wins."""
    default: Scalar | None = None
    """For where none does. With no paths, it is a constant."""
    translations: dict[str, Scalar] = {}
    """Replacements, by the text of the value found."""
    days: bool = False
    """A small integer is a date, in days since 1970."""
    is_id: bool = False
    """A placeholder gives way to a later path's value, and a condition sees it as absent."""


class Condition(msgspec.Struct, frozen=True):
    """Whether the text of a field is among `texts`, in which None stands for absent."""

    field: Field
    texts: frozenset[str | None]
    wanted: bool = True
    pattern: str | None = None
    """A regular expression. Any text that matches it whole counts as one of `texts`."""


class Source(msgspec.Struct, frozen=True):
    topic: str
    kind: Kind
    fields: dict[str, Field]
    conditions: tuple[Condition, ...] = ()
    arrays: bool = True
    """A record may hold an array of events."""
    registry: str | None = None
    project: Field | None = None
    """Tells apart the projects that a tool sends to one topic, which should not be counted together."""
    connect: bool = False
    """Kafka Connect wrote the records, and has its own ways to spell a decimal."""
    changes: Condition | None = None
    """Records that meet this are versions of a table's rows, and `fields` also has what tells those apart."""
    filters: dict[str, Condition] = {}
    """For `doctor`: each thing that `conditions` look for, in words, and the test that finds it."""


def own_format(topic: str, kind: Kind) -> Source:
    """`success` is read on both topics, so that an outcome on the wrong one does not pass for a link."""
    names = (*FIELDS[kind], "success")
    return Source(topic, kind, {name: Field((Path((name,)),)) for name in names}, arrays=False)


def link_source(source: Source, unit: Field, same_as: Field, *conditions: Condition) -> Source:
    """Under the filters of `source`. It skips a record that lacks either id, as a guest's do."""
    fields = {"same_as": replace(same_as, is_id=True), "unit": replace(unit, is_id=True)}
    both = tuple(Condition(field, frozenset([None]), wanted=False) for field in fields.values())
    return replace(source, kind="link", fields=fields, conditions=(*source.conditions, *conditions, *both))


def as_text(value: object) -> str | None:
    """How conditions and translations see a value, so that 2 matches "2" and true matches "true"."""
    if value is None or isinstance(value, str):
        return value
    return str(value).lower() if isinstance(value, bool | int | float) else "{...}"
