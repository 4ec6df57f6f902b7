"""Applies a source to parsed records: picks those that it matches, and takes its fields from them."""

import re
from collections.abc import Iterable, Sequence
from datetime import date, timedelta
from itertools import compress
from operator import not_
from typing import Any

from betastream.decode.fields.compact import Compact
from betastream.decode.fields.placeholders import without_placeholders
from betastream.decode.fields.repeats import few, is_empty
from betastream.decode.fields.typing import all_are, are_spellings
from betastream.decode.json.shapes import Columns, Keys
from betastream.decode.records import Record, header
from betastream.decode.rejections import Rejection, quote
from betastream.definitions.mapping import Condition, Field, Path, Source, as_text
from betastream.definitions.paths import spell_path

_EPOCH = date(1970, 1, 1)
_FEWEST_DAYS = (date.min - _EPOCH).days
_MOST_DAYS = 1_000_000  # as seconds or less, no more than twelve days into 1970
_FIELD = re.compile(r"`(\w+)`")
_are_texts = all_are(str | None)


def paths_of(source: Source) -> list[Keys]:
    fields = [*source.fields.values(), *(condition.field for condition in source.conditions)]
    fields += [source.project] if source.project else []
    return [path.keys for field in fields for path in field.paths if not path.in_header]


def with_paths(rejections: list[Rejection], source: Source) -> list[Rejection]:
    """A detail that starts with a field also says where the source looks for it, if that is elsewhere."""
    endings = {
        name: f" (looked for at {' and '.join(paths)})"
        for name, field in (source.fields.items() if rejections else ())
        if (paths := list(map(spell_path, field.paths))) not in ([], [name])
    }
    return [
        each._replace(detail=each.detail + endings.get(found[1], ""))
        if endings and (found := _FIELD.match(each.detail))
        else each
        for each in rejections
    ]


class Candidates:
    """The parsed objects of one batch. A row is an object's place among them."""

    def __init__(self, columns: Columns, owners: Sequence[int], records: Sequence[Record] | None) -> None:
        self._columns = columns
        self._headers: dict[str, list[Any]] = {}
        self._owners = owners
        self._records = records

    def matching(self, conditions: Iterable[Condition]) -> Sequence[int]:
        rows: Sequence[int] = range(len(self._owners))
        for condition in conditions:
            rows = _passing(condition, self.column(condition.field, rows), rows)
        return rows

    def why_skipped(self, sources: list[Source], row: int) -> str:
        """The value that kept a row out of the source that it came nearest to matching."""
        failures = []
        for source in sources:
            for passed, condition in enumerate(source.conditions):
                column = self.column(condition.field, [row])
                if not _passing(condition, column, [row]):
                    failures.append((passed, condition.field.paths[-1], column[0]))
                    break
        _, path, value = max(failures, key=lambda failure: (failure[0], failure[2] is not None))
        return f"{spell_path(path)} is {'absent' if value is None else quote(value)}"

    def fields(self, source: Source, rows: Sequence[int]) -> dict[str, list[Any]]:
        columns = {name: self.column(field, rows) for name, field in source.fields.items()}
        if "arm" in columns and not (is_empty(arms := columns["arm"]) or are_spellings(few(arms))):
            columns["arm"] = [as_text(arm) if type(arm) is bool else arm for arm in arms]
        return columns

    def column(self, field: Field, rows: Sequence[int]) -> list[Any]:
        column: list[Any] = self._at(field.paths[0], rows) if field.paths else []
        for path in field.paths[1:]:
            found = self._at(path, rows)
            if is_empty(column):
                column = found
            elif not is_empty(found):
                each = zip(
                    without_placeholders(column) if field.is_id else column, column, found, strict=True
                )
                column = [other if real is None and other is not None else one for real, one, other in each]
        if not column:
            return [field.default] * len(rows)
        if field.translations:
            replace: Any = field.translations.get
            column = [replace(value if type(value) is str else as_text(value), value) for value in column]
        if field.default is not None:
            column = [field.default if value is None else value for value in column]
        if field.days:
            column = [
                _EPOCH + timedelta(v) if type(v) is int and _FEWEST_DAYS <= v < _MOST_DAYS else v
                for v in column
            ]
        return column

    def _at(self, path: Path, rows: Sequence[int]) -> Any:
        column = self._header(path.keys[0]) if path.in_header else self._columns[path.keys]
        if len(rows) == len(column):
            return column
        return column.take(rows) if isinstance(column, Compact) else [column[row] for row in rows]

    def _header(self, name: str) -> list[Any]:
        if self._records is None:
            return [None] * len(self._owners)
        if name not in self._headers:
            records = list(self._records)
            self._headers[name] = [header(records[owner], name) for owner in self._owners]
        return self._headers[name]


def _passing(condition: Condition, column: Sequence[Any], rows: Sequence[int]) -> Sequence[int]:
    column = without_placeholders(column) if condition.field.is_id else column
    texts = (
        column if _are_texts(column) else [v if v is None or type(v) is str else as_text(v) for v in column]
    )
    listed = condition.texts
    if condition.pattern:
        matches: Any = re.compile(condition.pattern).fullmatch
        listed = listed.union(list(filter(matches, set(texts) - {None})))
    if listed.issuperset(texts):
        return rows if condition.wanted else []
    if listed.isdisjoint(texts):
        return [] if condition.wanted else rows
    among = map(listed.__contains__, texts)
    return list(compress(rows, among if condition.wanted else map(not_, among)))
