"""What callers give as names, as the text that events hold."""

from numbers import Integral
from uuid import UUID

from betastream.model.limits import UNIT_CHARACTERS

Name = str | int | UUID | bytes


def text(name: object) -> str:
    """Bytes are allowed since that is how Redis returns a stored arm."""
    if isinstance(name, str):
        spelt = str.__str__(name)
    elif isinstance(name, bytes):
        spelt = name.decode()
    elif isinstance(name, int | UUID | Integral) and not isinstance(name, bool):
        spelt = str(name)
    else:
        raise TypeError(f"a name must be text, an integer or a UUID, not {type(name).__name__}")
    if not 0 < len(spelt) <= UNIT_CHARACTERS:
        raise ValueError(f"a name must have 1 to {UNIT_CHARACTERS} characters")
    # Half a surrogate pair would otherwise fail later, and take a whole batch with it.
    spelt.encode()
    return spelt


def arm_text(arm: object) -> str:
    """An arm may also be a flag's value."""
    return "true" if arm is True else "false" if arm is False else text(arm)
