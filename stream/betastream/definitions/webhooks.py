"""Reads a `[[webhooks]]` table. It names variables of the environment, and never holds their values."""

import re
from typing import Any, Literal, get_args

import msgspec

from betastream.definitions.settings import Name, SettingError, Table

EventType = Literal["winner.named", "arm.harmful", "check.warning", "check.cleared"]
EVENT_TYPES: tuple[EventType, ...] = get_args(EventType)
MOST_WEBHOOKS = 100


class Webhook(msgspec.Struct, frozen=True):
    url_env: str
    secret_env: str | None
    format: Literal["standard", "slack"]
    events: frozenset[str]
    experiments: frozenset[str] | None
    """None is all."""

    def wants(self, experiment: str, event: str) -> bool:
        return event in self.events and (self.experiments is None or experiment in self.experiments)


def read_webhooks(root: Table) -> tuple[Webhook, ...]:
    # Taken as it is, since an error that quoted it might show a pasted secret.
    tables = root.take("webhooks", Any, [])
    if not isinstance(tables, list) or not all(isinstance(each, dict) for each in tables):
        raise root.error("webhooks", "expected [[webhooks]] tables")
    if len(tables) > MOST_WEBHOOKS:
        raise root.error("webhooks", f"there may be at most {MOST_WEBHOOKS}")
    return tuple(dict.fromkeys(_webhook(Table(values, ("webhooks", n))) for n, values in enumerate(tables)))


def _webhook(table: Table) -> Webhook:
    url_env, secret_env = _variable(table, "url_env"), _variable(table, "secret_env")
    shape = table.choice("format", ("standard", "slack"), "standard")
    events = table.take("events", list[EventType], EVENT_TYPES, f"a list from {', '.join(EVENT_TYPES)}")
    experiments = table.take("experiments", list[Name], None, "a list of names")
    table.finish()
    if url_env is None:
        raise SettingError(table.path, "`url_env` is required")
    if secret_env is None and shape == "standard":
        raise SettingError(table.path, '`secret_env` is required, unless `format = "slack"`')
    named = None if experiments is None else frozenset(map(str, experiments))
    return Webhook(url_env, secret_env, shape, frozenset(events), named)


def _variable(table: Table, key: str) -> str | None:
    name = table.take(key, Any)
    if name is None or (isinstance(name, str) and re.fullmatch(r"(?!whsec_)[A-Za-z_][A-Za-z0-9_]*", name)):
        return name
    raise table.error(key, "expected the name of an environment variable, and not its value")
