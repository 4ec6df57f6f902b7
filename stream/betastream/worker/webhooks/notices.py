"""Finds the news in an experiment's snapshots. It does no I/O, and is told the time."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from xxhash import xxh3_128_hexdigest

from betastream.definitions.webhooks import EventType, Webhook

# These bound an experiment's row in the table.
_MOST_PENDING = 20
_MESSAGE_CHARACTERS = 1_000

_BEGINS: dict[str, EventType] = {"winner": "winner.named", "harmful": "arm.harmful", "check": "check.warning"}


class Notice(msgspec.Struct, frozen=True):
    id: str
    type: EventType
    experiment: str
    subject: str
    """An arm, or a check."""
    message: str
    time_ms: int


class Told(msgspec.Struct, omit_defaults=True):
    """What has been said of an experiment. It is stored, so that a restart neither repeats nor loses news."""

    flips: dict[str, int] = {}
    """How often each condition, such as `winner:blue`, has begun or ended. It holds while that is odd."""
    pending: list[Notice] = []
    """Those that have been neither delivered nor given up."""

    def follow(self, snapshot: dict[str, Any], webhooks: Sequence[Webhook], now_ms: int) -> list[Notice]:
        """Take the next snapshot, and return the news in it that some webhook wants."""
        experiment, holding = snapshot["experiment"], dict(_conditions(snapshot))
        held = {condition for condition, flips in self.flips.items() if flips % 2}
        news = []
        for condition in sorted(held ^ holding.keys()):
            self.flips[condition] = flips = self.flips.get(condition, 0) + 1
            kind, _, subject = condition.partition(":")
            if condition in holding:
                event, message = _BEGINS[kind], holding[condition]
            elif kind == "check":
                event, message = "check.cleared", snapshot["checks"].get(subject, {}).get("message", "")
            else:
                continue
            if any(webhook.wants(experiment, event) for webhook in webhooks):
                # With no time in it, so a worker that finds the same news again gives it the same id.
                identity = msgspec.json.encode([snapshot["founded"], experiment, condition, flips])
                name = f"msg_{xxh3_128_hexdigest(identity)}"
                news.append(Notice(name, event, experiment, subject, message[:_MESSAGE_CHARACTERS], now_ms))
        self.pending = (self.pending + news)[-_MOST_PENDING:]
        return news


def _conditions(snapshot: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Each that holds, with a sentence."""
    if snapshot["winner"] is not None:
        yield f"winner:{snapshot['winner']}", snapshot["verdict"]["message"]
    for arm in snapshot["arms"]:
        if arm["status"] == "harmful":
            yield f"harmful:{arm['arm']}", f"{arm['arm']} is worse than {snapshot['control']} on a guardrail."
    for name, check in snapshot["checks"].items():
        if check["state"] == "warning":
            yield f"check:{name}", check["message"]
