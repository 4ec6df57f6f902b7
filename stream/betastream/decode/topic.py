"""Parses the records of one topic into columns, by the quickest way that they allow."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from betastream.decode.binary.schemas import Schemas
from betastream.decode.decoded import Decoded
from betastream.decode.doubts import Doubts
from betastream.decode.fields import decimals
from betastream.decode.json.lines import count_joined, without_ragged
from betastream.decode.json.narrowing import Narrowing
from betastream.decode.json.parsing import Parsed, parse
from betastream.decode.json.shapes import Columns, Shape
from betastream.decode.packed import Packed, Values
from betastream.decode.records import Record
from betastream.decode.selection import paths_of
from betastream.definitions.mapping import Source


@dataclass
class Found:
    """Objects of one format, as columns."""

    columns: Columns
    owners: Sequence[int]
    unscreened: Sequence[bytes | None] | None = None
    """The JSON that they came from, by owner, if it is yet to be held to the limits."""


class Topic:
    """The sources of one topic, which share one parse of each record."""

    def __init__(self, sources: list[Source], warn: Callable[[str], None]) -> None:
        self.sources = sources
        self.connect = any(source.connect for source in sources)
        paths = [keys for source in sources for keys in paths_of(source)]
        self.shape = Shape(paths, [decimals.SCHEMA] * self.connect)
        self._narrowing = Narrowing(self.shape)
        self.doubts = Doubts(warn)
        self.arrays = any(source.arrays for source in sources)
        registry = next((source.registry for source in sources if source.registry), None)
        self.schemas = Schemas(registry, sources) if registry else None
        self.foremost = [source for source in sources if source.kind != "link"] or sources
        """Those that say what the topic is for. A preset adds sources of links beside them."""
        kinds = {source.kind for source in self.foremost}
        self.kind = kinds.pop() if len(kinds) == 1 else "unknown"

    def read_records(self, records: Sequence[Record], decoded: Decoded) -> list[Found]:
        if not isinstance(records, Packed):
            return self.read([record.value for record in records], records, decoded)
        text = records.lines()
        if text and count_joined(text):
            if found := self.read_joined(text, len(records)):
                return found
        elif text and not self.schemas:
            values = records.values()
            rest, ragged = without_ragged(text, values.sizes.clip(0))
            if count_joined(rest) and (columns := self._narrowing.columns(rest, len(records) - len(ragged))):
                owners = np.delete(np.arange(len(records)), ragged).data
                texts = dict(zip(ragged, values.take(ragged).each(), strict=True))
                return [Found(columns, owners), *self._read_some(texts, len(records), decoded)]
        if self.schemas:
            return self._unwrap(self.schemas, records.values(), records, decoded)
        return self.read([record.value for record in records], records, decoded)

    def read_joined(self, text: bytes | bytearray, count: int) -> list[Found] | None:
        columns = self._narrowing.columns(text, count)
        return [Found(columns, range(count))] if columns else None

    def read(
        self, values: Sequence[bytes | None], records: Sequence[Record] | None, decoded: Decoded
    ) -> list[Found]:
        if not self.schemas:
            return [self._found(parse(values, self.shape, self.arrays), values, decoded)]
        return self._unwrap(self.schemas, Values.of(values), records, decoded)

    def _unwrap(
        self, schemas: Schemas, values: Values, records: Sequence[Record] | None, decoded: Decoded
    ) -> list[Found]:
        unwrapped = schemas.unwrap(values, records)
        decoded.reject(self.kind, unwrapped.rejections)
        for table in unwrapped.tables:
            self.shape.complete(table.columns, len(table.owners))
        found = [Found(table.columns, table.owners) for table in unwrapped.tables]
        return found + self._read_some(unwrapped.texts, len(values), decoded)

    def _read_some(self, texts: Mapping[int, bytes | None], count: int, decoded: Decoded) -> list[Found]:
        """The JSON of some of `count` records, by index."""
        if not texts:
            return []
        parsed, indices = parse(list(texts.values()), self.shape, self.arrays), list(texts)
        parsed.owners = list(map(indices.__getitem__, parsed.owners))
        parsed.rejections = [each.at(indices[each.index]) for each in parsed.rejections]
        found = self._found(parsed, list(map(texts.get, range(count))) if parsed.owners else [], decoded)
        return [found] if found.owners else []

    def _found(self, parsed: Parsed, values: Sequence[bytes | None], decoded: Decoded) -> Found:
        decoded.count(self.kind, "tombstone", parsed.valueless)
        decoded.count("unknown", "skipped", parsed.empty_arrays)
        decoded.reject(self.kind, parsed.rejections)
        return Found(self.shape.columns(parsed.objects), parsed.owners, values)
