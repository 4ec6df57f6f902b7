"""Where a webhook goes, and what is posted: standardwebhooks.com's form, or a Slack message."""

import base64
import hmac
import html
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import orjson

from betastream.definitions.webhooks import Webhook
from betastream.errors import BetastreamError
from betastream.model.instants import iso
from betastream.render.terminal import printable
from betastream.worker.webhooks.notices import Notice

_HEADLINES = {
    "winner.named": "the winner is {}",
    "arm.harmful": "{} is harmful",
    "check.warning": "the check {} warns",
    "check.cleared": "the check {} no longer warns",
}


@dataclass(frozen=True)
class Receiver:
    """Both are secret: whoever has a Slack URL can post to its channel."""

    url: str = field(repr=False)
    key: bytes | None = field(repr=False)

    @classmethod
    def of(cls, webhook: Webhook) -> Receiver:
        """From the environment. An error names the variable, and never its value."""
        return cls(_url(webhook.url_env), None if webhook.secret_env is None else _key(webhook.secret_env))

    def headers(self, notice: Notice, body: bytes, now_s: int) -> dict[str, str]:
        """For one try: receivers refuse a signature that is more than a few minutes old."""
        headers = {
            "Content-Type": "application/json",
            "webhook-id": notice.id,
            "webhook-timestamp": str(now_s),
        }
        if self.key is not None:
            signature = hmac.digest(self.key, f"{notice.id}.{now_s}.".encode() + body, "sha256")
            headers["webhook-signature"] = f"v1,{base64.b64encode(signature).decode()}"
        return headers


def check_receivers(webhooks: Iterable[Webhook]) -> None:
    """Raises now, and not when there is news to tell."""
    for webhook in webhooks:
        Receiver.of(webhook)


def body_of(notice: Notice, webhook: Webhook, deployment: str) -> bytes:
    if webhook.format == "slack":
        headline = _HEADLINES[notice.type].format(notice.subject)
        # Slack reads `<`, `>` and `&` as mentions and links even where `mrkdwn` is off.
        text = html.escape(printable(f"{notice.experiment}: {headline}. {notice.message}"), quote=False)
        inert = {"mrkdwn": False, "parse": "none", "unfurl_links": False, "unfurl_media": False}
        return orjson.dumps({"text": text, **inert})
    about = "check" if notice.type.startswith("check") else "arm"
    data = {
        "name": deployment,
        "experiment": notice.experiment,
        about: notice.subject,
        "message": notice.message,
    }
    return orjson.dumps({"type": notice.type, "timestamp": iso(notice.time_ms), "data": data})


def _url(variable: str) -> str:
    url = _value(variable)
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url
    except ValueError:
        pass
    raise BetastreamError(f"a webhook's {variable} must hold a URL that starts with http:// or https://")


def _key(variable: str) -> bytes:
    text = _value(variable).removeprefix("whsec_").rstrip("=")
    try:
        if key := base64.b64decode(text + "=" * (-len(text) % 4), validate=True):
            return key
    except ValueError:
        pass
    raise BetastreamError(
        f"a webhook's {variable} must hold whsec_ and then base64, such as `openssl rand -base64 32` gives"
    )


def _value(variable: str) -> str:
    if not (value := os.environ.get(variable, "").strip()):
        raise BetastreamError(f"a webhook needs the environment variable {variable}, which is not set")
    return value
