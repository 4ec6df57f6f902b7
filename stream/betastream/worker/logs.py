"""Logging that a flood of one message cannot swamp."""

import logging
import time

_REPEAT_S = 30


class _Repeats(logging.Filter):
    """The Kafka libraries log every retry, many times a second while a broker is down."""

    def __init__(self) -> None:
        super().__init__()
        self._quiet_until: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if record.name.startswith("betastream"):
            return True
        if time.monotonic() < self._quiet_until.get(place := (record.pathname, record.lineno), 0):
            return False
        self._quiet_until[place] = time.monotonic() + _REPEAT_S
        return True


def start_logging() -> None:
    handler = logging.StreamHandler()
    handler.addFilter(_Repeats())
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s", handlers=[handler])
    logging.getLogger("betastream").setLevel(logging.INFO)
    for library in ("aiokafka", "faust", "mode"):
        logging.getLogger(library).setLevel(logging.ERROR)
    # It calls each ordinary change of leader an error.
    logging.getLogger("aiokafka.consumer.fetcher").setLevel(logging.CRITICAL)
