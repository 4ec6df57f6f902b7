"""`[[sources]]`: how records on a user's own topic map onto our events."""

import msgspec

from betastream.definitions.settings import Table


class Source(msgspec.Struct, frozen=True):
    topic: str


def read_sources(table: Table) -> list[Source]:
    """The sources that one `[[sources]]` table stands for."""
    return [Source(table.require("topic", str))]
