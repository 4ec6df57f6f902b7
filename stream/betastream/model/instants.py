"""How we write a time."""

from datetime import UTC, datetime, timedelta
from functools import lru_cache

_EPOCH = datetime.fromtimestamp(0, UTC)


@lru_cache(maxsize=8)
def iso(time_ms: int) -> str:
    """As in 2027-01-05T10:00:00.000Z."""
    moment = _EPOCH + timedelta(milliseconds=time_ms)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
