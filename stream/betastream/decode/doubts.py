"""Signs that a topic's events, though valid, are not the ones that its sources mean."""

import re
from collections.abc import Callable
from typing import Any

from betastream.decode.fields.decimals import ADVICE
from betastream.decode.rejections import quote
from betastream.definitions.mapping import Source, as_text
from betastream.definitions.paths import spell_path

# Up to eight bytes, and padded. Binary ids, such as UUIDs, are longer.
_SHORT_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{4}){0,2}[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=")


class Doubts:
    """Of one topic. Each is told to `warn` once."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._projects: dict[str, Any] = {}
        self._saw_base64 = False

    def see_projects(self, source: Source, projects: list[Any]) -> None:
        if len(self._projects) > 1 or not source.project:
            return
        for project in projects[:1] if projects.count(projects[0]) == len(projects) else projects:
            if type(project) in (str, int):
                self._projects.setdefault(as_text(project) or "", project)
        if len(self._projects) > 1:
            one, other, *_ = map(quote, self._projects.values())
            path = spell_path(source.project.paths[0])
            self._warn(
                f"The events of several projects on {source.topic} are pooled, such as {path} {one} and "
                f"{other}. To count one project, add where = {{ {path} = {one} }} to the source."
            )

    def see_units(self, source: Source, units: list[Any]) -> None:
        """Ids are alike within a column, so the first of each batch is enough."""
        if not self._saw_base64 and type(units[0]) is str and _SHORT_BASE64.fullmatch(units[0]):
            self._saw_base64 = True
            self._warn(
                f"The unit {quote(units[0])} on {source.topic} is counted as that text, "
                f"and will not match a number. {ADVICE}."
            )
