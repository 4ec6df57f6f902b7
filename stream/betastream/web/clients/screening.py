"""Judges posted events with the decoder that ingest uses, so that what is accepted is counted."""

import time
from collections.abc import Iterable

import numpy as np

from betastream.decode.decoder import Decoder
from betastream.decode.names import Names
from betastream.definitions.model import Definitions
from betastream.model.facts import CORRECTION, OUTCOME, WITHDRAWN

_NOT_ALLOWED = "corrections, withdrawals and erasures must be written to Kafka, not posted here"


class _AnyNames(Names):
    """The limits on names are ingest's to apply: only it knows which are declared, and which are taken."""

    def admit(self, experiment: str, named: Iterable[tuple[str, str]]) -> None:
        return None


class Screen:
    def __init__(self) -> None:
        """Slow, the first time in a process: it loads the decoder's kernels."""
        self._decoder = Decoder(Definitions(), _AnyNames(Definitions()), "assignment", "outcome")
        self.faults("outcome", [b'{"unit":"u","same_as":"v","success":true,"timestamp":"2026-01-01"}'])

    def faults(self, kind: str, values: list[bytes]) -> dict[int, tuple[str, str]]:
        """The reason and detail for each event that may not be written, by its index."""
        if not values:
            return {}
        now_ms, text = time.time_ns() // 1_000_000, b"\n".join([*values, b""])
        decoded = self._decoder.decode_text(kind, text, now_ms) if text.count(b"\n") == len(values) else None
        decoded = decoded or self._decoder.decode_lines(kind, values, now_ms)
        faults: dict[int, tuple[str, str]] = {
            int(at): (why, detail) for at, why, detail in decoded.rejections
        }
        for block, origins in zip(decoded.blocks, decoded.origins, strict=True):
            kinds = block.facts["kind"]
            for row in np.flatnonzero(kinds & np.where(kinds & OUTCOME, CORRECTION, WITHDRAWN)).tolist():
                faults[int(origins[row])] = "not_allowed", _NOT_ALLOWED
        return faults
