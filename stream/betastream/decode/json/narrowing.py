"""Most streams use few of the keys that are read, and each key costs time even where it is absent."""

from collections.abc import Collection

from betastream.decode.fields.repeats import is_empty
from betastream.decode.json.parsing import parse_joined
from betastream.decode.json.shapes import Columns, Keys, Shape

_RESTING_BATCHES = 200


class Narrowing:
    """Parses with only the keys that have had a value, and with all once an object has any other key."""

    def __init__(self, whole: Shape) -> None:
        self._whole = whole
        self._narrow: Shape | None = None
        self._used: Collection[Keys] = ()
        self._resting = 0

    def columns(self, text: bytes | bytearray, count: int) -> Columns | None:
        """Of lines that are fit for `parse_joined`. None if any is at fault."""
        if self._narrow and (columns := parse_joined(text, count, self._narrow)):
            self._whole.complete(columns, count)
            return columns
        if not (columns := parse_joined(text, count, self._whole)):
            return None
        self._resting -= 1
        if self._whole.is_flat and self._resting <= 0:
            used = {*self._used, *(keys for keys, column in columns.items() if not is_empty(column))}
            if self._narrow and used == self._used:  # the objects have keys that nobody reads
                self._narrow, self._resting = None, _RESTING_BATCHES
            elif used:
                self._narrow, self._used = Shape(used, strict=True), used
        return columns
