"""The arms that returning units had: the latest in this process, and any number in the caller's store."""

from collections import OrderedDict
from collections.abc import MutableMapping
from typing import Any
from urllib.parse import quote

from betastream.client.draw import Choice
from betastream.client.names import arm_text

Store = MutableMapping[str, Any]


class Recent:
    """Safe across threads with no lock. Units stand as 64-bit hashes, so a long id takes no more room."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._choices = OrderedDict[int, Choice]()
        self.get = self._choices.get

    def put(self, slot: int, choice: Choice) -> None:
        """When full, the unit that has been away longest is let go."""
        choices = self._choices
        try:
            choices[slot] = choice
            choices.move_to_end(slot)
            if len(choices) > self._capacity:
                choices.popitem(False)
        except KeyError:
            pass  # Another thread let it go first.

    def forget(self, slot: int) -> None:
        self._choices.pop(slot, None)


class Stores:
    """Reads and writes the caller's mappings. A fault must not fail a request, so it is only counted."""

    def __init__(self) -> None:
        self.faults = 0
        self.last_fault = ""

    def read(self, store: Store, experiment: str, unit: str) -> str | None:
        try:
            return arm_text(store[key_of(experiment, unit)])
        except KeyError:
            return None
        except Exception as error:
            self._note(error)
            return None

    def write(self, store: Store, experiment: str, unit: str, arm: str) -> None:
        try:
            store[key_of(experiment, unit)] = arm
        except Exception as error:
            self._note(error)

    def _note(self, error: Exception) -> None:
        self.faults, self.last_fault = self.faults + 1, type(error).__name__


def key_of(experiment: str, unit: str) -> str:
    return f"betastream:{quote(experiment)}:{unit}"
