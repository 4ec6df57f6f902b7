"""Reads the spelling of a path: `properties.plan`, `properties["a.b"]` or `header:ce_time`."""

import re

from betastream.definitions.mapping import Path

_HEADER = "header:"
_MOST_KEYS = 16
_KEY = re.compile(
    r"""(?:^|(?<=.)\.)([^.\[\]"\\\x00-\x1f]+)|\["([^"\\\x00-\x1f]+)"\]|\['([^'"\\\x00-\x1f]+)'\]"""
)


def read_path(text: str) -> Path:
    """Raises ValueError."""
    if text.startswith(_HEADER) and text != _HEADER:
        return Path((text.removeprefix(_HEADER),), in_header=True)
    steps = list(_KEY.finditer(text))
    if not 0 < len(steps) <= _MOST_KEYS or "".join(step[0] for step in steps) != text:
        raise ValueError(f"""{text!r} is not a path such as user.id, user["a.b"] or header:name""")
    return Path(tuple(step[1] or step[2] or step[3] for step in steps))


def spell_path(path: Path) -> str:
    return _HEADER * path.in_header + ".".join(path.keys)
