"""`[[sources]]`: how records on a user's own topic map onto our events."""

import fnmatch
import re
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Annotated, Any

import msgspec
from msgspec.structs import replace

from betastream.definitions.mapping import (
    FIELDS,
    FLAGS,
    IDS,
    Condition,
    Field,
    Path,
    Scalar,
    Source,
    as_text,
    link_source,
)
from betastream.definitions.paths import read_path, spell_path
from betastream.definitions.presets import ENVELOPES, PLAIN, TRACKERS, Tracker
from betastream.definitions.settings import Name, SettingError, Table
from betastream.model import limits

_Topic = Annotated[str, msgspec.Meta(pattern=r"\A[A-Za-z0-9._-]{1,249}\Z")]
_REQUIRED = {"assignment": ("experiment", "unit"), "outcome": ("unit", "success"), "link": IDS}
_Pattern = Annotated[str, msgspec.Meta(max_length=limits.NAME_CHARACTERS)]
_PATHS = "a path, or a list of paths to try in turn"


def read_sources(table: Table) -> list[Source]:
    """The sources that one `[[sources]]` table stands for."""
    topic = table.require("topic", _Topic, "a topic's name")
    preset = table.choice("preset", (*TRACKERS, *ENVELOPES), None)
    envelope = ENVELOPES.get(preset, PLAIN)
    if preset in TRACKERS:
        bases = _tracked(table, topic, TRACKERS[preset])
    elif kind := table.choice("kind", tuple(FIELDS), None):
        bases = [envelope.source(topic, kind)]
    else:
        raise SettingError(table.path, '`kind` is required: "assignment", "outcome" or "link"')
    written = list(_conditions(table))
    conditions = tuple(condition for _, condition in written)
    # What `unless` finds is what it keeps out. `has` is the one test for a value other than None.
    filters = {words: replace(each, wanted=None not in each.texts) for words, each in written}
    registry = _registry(table)
    has_rows = preset == "debezium" and bases[0].kind == "outcome"
    row = {"row": Field(_paths(table, "row"))} if has_rows else {}
    sources = [
        replace(
            base,
            fields=base.fields | _fields(table, base, with_assignments=base is not bases[0]) | row,
            conditions=base.conditions + conditions,
            filters=base.filters | filters,
            registry=registry,
            project=None if _chosen(base.project, conditions) else base.project,
        )
        for base in bases
    ]
    table.finish()
    if preset in TRACKERS:
        sources = TRACKERS[preset].linked(sources, Source(topic, "link", {}, conditions, registry=registry))
    elif (only := sources[0]).kind == "link":
        sources = [link_source(only, only.fields["unit"], only.fields["same_as"])]
    expand = TRACKERS[preset].expand if preset in TRACKERS else envelope.expand
    return [expanded for source in sources for expanded in expand(_with_ids(source))]


def _with_ids(source: Source) -> Source:
    return replace(source, fields={name: replace(f, is_id=name in IDS) for name, f in source.fields.items()})


def _chosen(field: Field | None, conditions: tuple[Condition, ...]) -> bool:
    """Whether `where` lists the values that the field may have."""
    return any(condition.wanted and condition.field == field for condition in conditions)


def _tracked(table: Table, topic: str, tracker: Tracker) -> list[Source]:
    kind = table.choice("kind", tracker.kinds, None)
    kinds = (kind,) if kind else tracker.kinds
    if tracker.ids and not isinstance(table.values.get("unit"), str):
        cause = (
            f"must name the one id that the experiment was split by: {' or '.join(map(repr, tracker.ids))}"
        )
        raise table.error("unit", cause)
    conversions = None
    if "outcome" in kinds:
        expected = "a list of events, or a table of events and their metrics"
        conversions = table.take("conversions", list[str] | dict[str, Name], None, expected)
    if isinstance(conversions, list):
        conversions = {event: event for event in conversions}
    return [tracker.source(topic, kind, conversions) for kind in kinds]


def _fields(table: Table, base: Source, with_assignments: bool) -> dict[str, Field]:
    """In a table that stands for both kinds of event, `experiment` and `arm` describe the assignments."""
    names = [name for name in FIELDS[base.kind] if not (with_assignments and name in ("experiment", "arm"))]
    return {name: field for name in names if (field := _field(table, base, name)) is not None}


def _field(table: Table, base: Source, name: str) -> Field | None:
    written = table.take(name, Any)
    if written is None:
        return None
    constant: Any = Name
    expected = "a name"
    if name in FLAGS:
        constant, expected = bool, "true or false"
    elif name == "probability":
        constant, expected = Annotated[float, msgspec.Meta(ge=0, le=1)], "a number from 0 to 1"
    if isinstance(written, bool | int | float) and constant is not Name:
        return Field(default=table.take(name, constant, expected=f"a path, or {expected}"))
    may_withdraw = name == "experiment" and "withdrawn" in table.values
    if written == [] and name in _REQUIRED[base.kind] and not may_withdraw:
        raise table.error(name, "needs a path, since every event must have it")
    if not isinstance(written, dict):
        return Field(_paths(table, name))
    if name == "arm":
        constant |= bool
    details = table.table(name)
    mapped_in_place = "map" in written and "from" not in written and name in base.fields
    field = Field(
        base.fields[name].paths if mapped_in_place else _paths(details, "from"),
        details.take("value", constant, None, expected),
        details.take("map", dict[str, constant], {}, f"a table of values, each with {expected}"),
    )
    details.finish()
    if not field.paths and (field.default is None or field.translations):
        raise table.error(name, "needs `from` for a path, or `value` alone for a constant")
    return field


def _paths(table: Table, key: str) -> tuple[Path, ...]:
    written = table.take(key, str | list[str], [], _PATHS)
    return tuple(_path(table, key, text) for text in ([written] if isinstance(written, str) else written))


def _path(table: Table, key: str, text: str) -> Path:
    try:
        return read_path(text)
    except ValueError as error:
        raise table.error(key, str(error)) from None


def _conditions(table: Table) -> Iterator[tuple[str, Condition]]:
    """Each in words too."""
    for key, wanted in (("where", True), ("unless", False)):
        for path, inner, name in _tests(table.table(key)):
            words = f"{key}: {spell_path(path)} = {inner.values[name]!r}"
            yield words, Condition(Field((path,)), _texts(inner, name), wanted)
        for path, inner, name in _tests(table.table(f"{key}_like")):
            words = f"{key}_like: {spell_path(path)} = {inner.values[name]!r}"
            yield words, Condition(Field((path,)), frozenset(), wanted, _pattern(inner, name))
    for path in _paths(table, "has"):
        yield f"has: {spell_path(path)}", Condition(Field((path,)), frozenset([None]), wanted=False)


def _tests(table: Table, above: tuple[str, ...] = ()) -> Iterator[tuple[Path, Table, str]]:
    """Each path, with the table and the key that hold its test.

    TOML reads `a.b = 1` as a table in a table, and `"a.b" = 1` as one key. Both are the same path.
    """
    for key, written in table.values.items():
        path = _path(table, key, key)
        path = replace(path, keys=above + path.keys)
        if isinstance(written, dict):
            yield from _tests(table.table(key), path.keys)
        else:
            yield path, table, key


def _texts(table: Table, key: str) -> frozenset[str | None]:
    values = table.take(key, Scalar | list[Scalar], expected="a value or a list of values")
    values = values if isinstance(values, list) else [values]
    # Exports write 1.0 for 1 in a column that has gaps.
    pointed = [f"{value}.0" for value in values if type(value) is int]
    return frozenset([*map(as_text, values), *pointed])


def _pattern(table: Table, key: str) -> str | None:
    """Only `*` is special. fnmatch never goes back over one, so the time is linear in the text."""
    expected = f'a pattern such as "*bot*" of up to {limits.NAME_CHARACTERS} characters, or a list of them'
    written = table.take(key, _Pattern | list[_Pattern], expected=expected)
    patterns = [written] if isinstance(written, str) else written
    expressions = [fnmatch.translate(re.sub(r"[?[]", r"[\g<0>]", pattern)) for pattern in patterns]
    return "(?i)" + "|".join(expressions) if expressions else None


def _registry(table: Table) -> str | None:
    url = table.take("registry", Any)
    if url is None:
        return None
    # These messages never repeat the setting, which may hold a password.
    if not isinstance(url, str) or not re.fullmatch(r"https?://[^\s/?#][^\s?#]*", url):
        raise table.error("registry", 'expected a URL such as "https://registry.example.com"')
    if "@" in url:
        cause = "must hold no credentials: set BETASTREAM_REGISTRY_USERNAME and BETASTREAM_REGISTRY_PASSWORD"
        raise table.error("registry", cause)
    if find_spec("grpc_tools") is None:
        raise table.error("registry", "needs an extra: pip install 'betastream[registry]'")
    return url.rstrip("/")
