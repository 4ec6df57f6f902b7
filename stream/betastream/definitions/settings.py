"""Takes typed settings out of TOML tables, and remembers where each one stood."""

import difflib
import re
from decimal import Decimal
from typing import Annotated, Any

import msgspec

from betastream.model import limits

KeyPath = tuple[str | int, ...]
Name = Annotated[str, msgspec.Meta(min_length=1, max_length=limits.NAME_CHARACTERS)] | int

_UNIT_MS = {"ms": 1, "s": 1_000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}
_LONGEST_MS = 36_500 * _UNIT_MS["d"]


class SettingError(Exception):
    def __init__(self, path: KeyPath, cause: str) -> None:
        super().__init__(cause)
        self.path = path


def duration_ms(text: object) -> int:
    """Read "90s", "1.5h" or "1d 12h". Raises ValueError."""
    part = r"(\d+(?:\.\d+)?)\s*(ms|[smhd])\s*"
    if not isinstance(text, str) or not re.fullmatch(f"(?:{part})+", text.strip()):
        raise ValueError(f'expected a duration such as "30s", "15m", "24h" or "7d", got {text!r}')
    total = int(sum(Decimal(number) * _UNIT_MS[unit] for number, unit in re.findall(part, text)))
    if total > _LONGEST_MS:
        raise ValueError(f"{text!r} is more than 100 years")
    return total


class Table:
    """One table of the file. Take what it may hold, then `finish` to refuse the rest."""

    def __init__(self, values: object, path: KeyPath = ()) -> None:
        if not isinstance(values, dict):
            raise SettingError(path, f"expected a table, got {values!r}")
        self.values: dict[str, Any] = values
        self.path = path
        self._known: set[str] = set()

    def error(self, key: str, cause: str) -> SettingError:
        return SettingError((*self.path, key), cause)

    def take(self, key: str, kind: Any, default: Any = None, expected: str = "") -> Any:
        """The setting as the msgspec type `kind`. `expected` words that type for the error."""
        self._known.add(key)
        if key not in self.values:
            return default
        try:
            return msgspec.convert(self.values[key], kind)
        except msgspec.ValidationError as error:
            cause = f"expected {expected}, got {self.values[key]!r}" if expected else str(error)
            raise self.error(key, cause) from None

    def require(self, key: str, kind: Any, expected: str = "") -> Any:
        if key not in self.values:
            raise SettingError(self.path, f"`{key}` is required")
        return self.take(key, kind, expected=expected)

    def choice(self, key: str, choices: tuple[str, ...], default: Any) -> Any:
        value = self.take(key, Any, default)
        if key in self.values and value not in choices:
            raise self.error(key, f"expected {' or '.join(map(repr, choices))}, got {value!r}")
        return value

    def duration_ms(self, key: str, default: Any) -> Any:
        text = self.take(key, Any)
        try:
            return default if text is None else duration_ms(text)
        except ValueError as error:
            raise self.error(key, str(error)) from None

    def table(self, key: str) -> Table:
        return Table(self.take(key, Any, {}), (*self.path, key))

    def named_tables(self, key: str) -> dict[str, Table]:
        parent = self.table(key)
        for name in parent.values:
            if not 0 < len(name) <= limits.NAME_CHARACTERS:
                raise parent.error(name, f"a name has 1 to {limits.NAME_CHARACTERS} characters")
        return {name: parent.table(name) for name in parent.values}

    def finish(self) -> None:
        for key in self.values:
            if key not in self._known:
                known = sorted(self._known)
                near = difflib.get_close_matches(key, known, 1)
                hint = f"did you mean `{near[0]}`?" if near else f"this table takes {', '.join(known)}"
                raise self.error(key, f"unknown setting; {hint}")
