"""What servers say to the worker that holds a unit. A unit is its 16-byte hash, so no id is sent."""

from typing import Literal

import msgspec

PATH = "/lookup"
OWNER_KEY = "owner/"


class Owner(msgspec.Struct, tag=True, frozen=True):
    """On the control topic: where to ask about a shard's units."""

    shard: int
    shards: int
    address: str
    secret: str
    """Made at each start of the worker. So only those who may read the topic can ask."""


class Held(msgspec.Struct, gc=False, omit_defaults=True):
    """A unit's arm. Until the shard has it from Kafka it is a claim, which was "drawn" or "linked"."""

    arm: str
    source: Literal["kept", "drawn", "linked"] = "kept"
    probability: float | None = None
    split: str | None = None


class Find(msgspec.Struct, tag=True, gc=False, omit_defaults=True):
    unit: bytes
    experiments: list[str]
    claim: Held | None = None
    """What the unit is to have in the one experiment, if it has no arm there and no links to try first."""
    has_tried_links: bool = False


class Found(msgspec.Struct, tag=True, gc=False, omit_defaults=True):
    """As it was before the claim."""

    arms: dict[str, Held] = {}
    left: list[str] = []
    """Where it is withdrawn or erased."""
    links: list[bytes] = []
    """Given only where an arm is missing."""
    is_behind: bool = False
    """The shard is catching up after a restore, and may yet find an arm."""


class Explain(msgspec.Struct, tag=True):
    unit: bytes
    experiment: str
    name: str
    """The id itself, which the explanation quotes."""


class Explained(msgspec.Struct, tag=True):
    arm: str | None
    withdrawn: bool
    counts: dict[str, list[str]]
    text: str


Question = Find | Explain
Answer = Found | Explained | None
"""None if the worker does not hold that shard, or cannot read it just now."""
