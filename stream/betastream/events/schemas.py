"""Unwraps Schema Registry records: a zero byte, a four-byte schema id, then JSON or Avro."""

from collections.abc import Callable, Sequence

from betastream.events.rejections import Rejection

SchemaKey = tuple[str, int]
"""A registry's URL, and an id there."""

Transcoder = Callable[[bytes], bytes]
"""Turns what follows the id into JSON. Raises ValueError if it cannot."""

_FRAME_BYTES = 5
_MOST_SCHEMAS = 10_000


class SchemasNeeded(Exception):
    """Nothing was decoded. Pass `needed` to `registry.fetch_schemas`, then decode the records again."""

    def __init__(self, needed: set[SchemaKey]) -> None:
        super().__init__(needed)
        self.needed = needed


class Schemas:
    def __init__(self) -> None:
        self.known: dict[SchemaKey, Transcoder] = {}
        self.unusable: dict[SchemaKey, str] = {}
        """Why, for one batch only: an id that is unknown now may be registered later."""

    def unwrap(
        self, registry: str, values: Sequence[bytes | None]
    ) -> tuple[list[bytes | None], list[Rejection]]:
        """The values as JSON, with None for those rejected. A value with no frame is left as it is."""
        framed = {
            index: (registry, int.from_bytes(value[1:_FRAME_BYTES]))
            for index, value in enumerate(values)
            if value is not None and len(value) >= _FRAME_BYTES and value[0] == 0
        }
        if needed := {key for key in framed.values() if key not in self.known and key not in self.unusable}:
            raise SchemasNeeded(needed)
        unwrapped = list(values)
        rejections = []
        for index, key in framed.items():
            body, unwrapped[index] = (values[index] or b"")[_FRAME_BYTES:], None
            if key in self.unusable:
                rejections.append(Rejection(index, "unknown_schema", self.unusable[key]))
                continue
            try:
                unwrapped[index] = self.known[key](body)
            except ValueError as error:
                detail = f"the value does not fit schema {key[1]}: {error}"
                rejections.append(Rejection(index, "malformed", detail))
        self.unusable.clear()
        if len(self.known) > _MOST_SCHEMAS:
            self.known.clear()
        return unwrapped, rejections
