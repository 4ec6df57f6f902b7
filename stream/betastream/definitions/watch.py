"""Picks up edits of the definitions file."""

from pathlib import Path

from betastream.definitions.model import Definitions
from betastream.definitions.reader import parse_definitions, read_text
from betastream.errors import BetastreamError


class Watch:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._last_read = self._acted_on = text = read_text(path)
        self.first = parse_definitions(text, str(path))

    def poll(self) -> Definitions | None:
        """New definitions, if there are any. A bad edit raises, once.

        A half-saved file may be valid TOML, so an edit counts only when two polls read it alike.
        """
        try:
            text, failure = read_text(self._path), None
        except BetastreamError as error:
            text, failure = f"\0{error}", error
        settled, self._last_read = text == self._last_read, text
        if not settled or text == self._acted_on:
            return None
        self._acted_on = text
        if failure:
            raise failure
        return parse_definitions(text, str(self._path))
