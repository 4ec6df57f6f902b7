"""Judges posted events with the decoder that ingest uses, so that what is accepted is counted."""

import asyncio
import time
from collections.abc import Buffer, Iterable
from itertools import chain

import numpy as np

from betastream.decode.decoder import Decoder
from betastream.decode.names import Names
from betastream.definitions.model import Definitions
from betastream.model.facts import CORRECTION, OUTCOME, WITHDRAWN

_NOT_ALLOWED = "corrections, withdrawals and erasures must be written to Kafka, not posted here"
_AT_ONCE = 4_000

Batch = dict[str, list[Buffer]]
"""Events, by their kind."""
Faults = dict[int, tuple[str, str]]
"""The reason and detail for each event that may not be written, by its index."""


class _AnyNames(Names):
    """The limits on names are ingest's to apply: only it knows which are declared, and which are taken."""

    def admit(self, experiment: str, named: Iterable[tuple[str, str]]) -> None:
        return None


class Screen:
    def __init__(self) -> None:
        """Slow, the first time in a process: it loads the decoder's kernels."""
        self._decoder = Decoder(Definitions(), _AnyNames(Definitions()), "assignment", "outcome")
        self._waiting: list[tuple[Batch, dict[str, Faults]]] = []
        self._faults("outcome", [b'{"unit":"u","same_as":"v","success":true,"timestamp":"2026-01-01"}'])

    async def judge(self, batch: Batch) -> dict[str, Faults]:
        """Batches that come in together are decoded together, since a small one costs thrice as much."""
        found: dict[str, Faults] = {}
        self._waiting.append((batch, found))
        if sum(len(values) for each, _ in self._waiting for values in each.values()) < _AT_ONCE:
            await asyncio.sleep(0)
        if not found:
            others = [each for each in self._waiting if each[0] is not batch]
            self._waiting = []
            self._judge_all([(batch, found), *others])
        return found

    def _judge_all(self, batches: list[tuple[Batch, dict[str, Faults]]]) -> None:
        """If it fails, it has filled in nothing."""
        kinds = list(batches[0][0])
        faults = [self._faults(kind, list(chain(*(batch[kind] for batch, _ in batches)))) for kind in kinds]
        for kind, of_all in zip(kinds, faults, strict=True):
            start = 0
            for batch, found in batches:
                own = range(start, start := start + len(batch[kind]))
                found[kind] = {at - own.start: fault for at, fault in of_all.items() if at in own}

    def _faults(self, kind: str, values: list[Buffer]) -> Faults:
        if not values:
            return {}
        now_ms = time.time_ns() // 1_000_000
        # No one value has } and { on either side of a newline, so a text that is taken has a line for each.
        decoded = self._decoder.decode_text(kind, b"\n".join([*values, b""]), now_ms)
        decoded = decoded or self._decoder.decode_lines(kind, list(map(bytes, values)), now_ms)
        faults: Faults = {int(at): (why, detail) for at, why, detail in decoded.rejections}
        for block, origins in zip(decoded.blocks, decoded.origins, strict=True):
            kinds = block.facts["kind"]
            for row in np.flatnonzero(kinds & np.where(kinds & OUTCOME, CORRECTION, WITHDRAWN)).tolist():
                faults[int(origins[row])] = "not_allowed", _NOT_ALLOWED
        return faults
