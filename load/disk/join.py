"""Far more facts than memory holds, through the join alone. It needs no Kafka."""

import os
import resource
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import BinaryIO

import click
import numpy as np
from numpy.typing import NDArray

from betastream.definitions.reader import parse_definitions
from betastream.engine import Engine
from betastream.errors import BetastreamError
from betastream.join.shard import Room
from betastream.model.facts import FACT, OUTCOME, SUCCESS, Block
from betastream.worker.warm_up import warm_up
from load.harness.bench import Script
from load.harness.progress import counts_of
from load.harness.workloads import Counts, arm_name, experiment_name

_EXPERIMENTS, _ARMS, _SHARDS = 20, 3, 8
_NAMES = ["", "default", *map(arm_name, range(_ARMS)), *map(experiment_name, range(_EXPERIMENTS))]
_BLOCK_UNITS, _COLD_BLOCKS = 40_000, 5
_START_MS = 1_780_000_000_000


def _mixed(numbers: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64's last step, which never gives two numbers the same value."""
    numbers = (numbers ^ numbers >> 30) * 0xBF58476D1CE4E5B9
    numbers = (numbers ^ numbers >> 27) * 0x94D049BB133111EB
    return numbers ^ numbers >> 31


class Stream:
    """Nine units in ten report at once. Of old units, those are assigned again, and the rest report late."""

    def __init__(self, units: int, span_ms: int, seed: int) -> None:
        self._span_ms = span_ms
        self._units, self._random, self._enrolled = units, np.random.default_rng(seed), 0
        self._came_back = np.zeros(units // 10 + 1, bool)
        self._tallies = np.zeros((3, len(_NAMES), len(_NAMES)), np.int64)

    @property
    def now_ms(self) -> int:
        return _START_MS + self._span_ms * self._enrolled // self._units

    def block(self) -> Block:
        new = np.arange(self._enrolled, self._enrolled + _BLOCK_UNITS, dtype=np.uint64)
        self._enrolled += _BLOCK_UNITS
        old = np.unique(self._random.integers(self._enrolled, size=_BLOCK_UNITS * 21 // 100, dtype=np.uint64))
        late = old[old % 10 == 0]
        first_late = late[~self._came_back[late // 10]]
        self._came_back[late // 10] = True
        counted = [
            self._facts(new, False),
            self._facts(np.concatenate([new[new % 10 != 0], first_late]), True),
        ]
        for facts in counted:
            field = (facts["kind"] != 0) + (facts["kind"] & SUCCESS)
            np.add.at(self._tallies, (field, facts["experiment"], facts["arm"]), 1)
        again = [self._facts(old[old % 10 != 0], False), self._facts(np.setdiff1d(late, first_late), True)]
        return Block(np.concatenate([part.view(np.uint8) for part in counted + again]).view(FACT), _NAMES)

    def _facts(self, units: NDArray[np.uint64], outcomes: bool) -> NDArray[np.void]:
        facts, drawn = np.zeros(len(units), FACT), _mixed(units + (1 << 62))
        facts["unit_low"], facts["unit_high"] = _mixed(units), _mixed(units + (1 << 63))
        facts["arm"], facts["experiment"] = 2 + drawn % _ARMS, 2 + _ARMS + (drawn >> 20) % _EXPERIMENTS
        facts["time_ms"] = _START_MS + units * (self._span_ms / self._units) + 1_000 * outcomes
        facts["read_s"], facts["probability"] = self.now_ms // 1000, 1 / _ARMS
        if outcomes:
            facts["label"], facts["kind"] = 1, OUTCOME | SUCCESS * ((drawn >> 40) % 4 == 0)
        return facts

    @property
    def facts(self) -> int:
        return int(self._tallies.sum())

    def expected(self) -> Counts:
        fields = [("", "assigned"), ("default", "failures"), ("default", "successes")]
        return Counter(
            {
                (_NAMES[experiment], fields[field][0], _NAMES[arm], fields[field][1]): int(count)
                for (field, experiment, arm), count in np.ndenumerate(self._tallies)
                if count
            }
        )


@click.command(cls=Script)
@click.option("--facts", type=click.IntRange(1_000_000), default=500_000_000)
@click.option("--hours", type=click.IntRange(1), default=2, help="That the events' dates span.")
@click.option("--window", default="30d")
@click.option("--shard-mib", type=click.IntRange(1), default=96, help="For each of eight shards' units.")
@click.option("--folder", type=click.Path(file_okay=False, exists=True, path_type=Path), default=".")
@click.option("--seed", default=1)
def main(facts: int, hours: int, window: str, shard_mib: int, folder: Path, seed: int) -> None:
    """Time each tenth of the facts, and then some more with the files out of the page cache."""
    files: list[BinaryIO] = []

    def new_file() -> BinaryIO:
        files.append(tempfile.TemporaryFile(buffering=0, dir=folder))  # noqa: SIM115
        return files[-1]

    def take(cold: bool = False) -> tuple[int, float]:
        block = stream.block()
        for file in [each for each in files if cold and not each.closed]:
            os.fdatasync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        clock = time.perf_counter if cold else time.process_time
        began_s = clock()
        engine.add(block)
        engine.advance(stream.now_ms)
        return len(block.facts), clock() - began_s

    warm_up()
    blocks = max(int(facts / 1.9 / _BLOCK_UNITS / 10), 1)
    stream = Stream((10 * blocks + _COLD_BLOCKS) * _BLOCK_UNITS, hours * 3_600_000, seed)
    definitions = parse_definitions(f'[defaults]\nwindow = "{window}"\n')
    engine = Engine(definitions, shards=_SHARDS, room=Room(shard_mib << 20, new_file))
    for tenth in range(1, 11):
        events, took_s = np.sum([take() for _ in range(blocks)], axis=0)
        disk_bytes = sum(os.fstat(file.fileno()).st_size for file in files if not file.closed)
        print(
            f"tenth {tenth}: {events / took_s:,.0f} events a CPU-second; {stream.facts:,} facts, "
            f"{disk_bytes / stream.facts:.1f} bytes each on disk, "
            f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10:,} MiB",
            flush=True,
        )
    events, took_s = np.sum([take(cold=True) for _ in range(_COLD_BLOCKS)], axis=0)
    print(f"out of the page cache: {events / took_s:,.0f} events a second")
    counts = sum(
        (counts_of(each, ("successes", "failures")) for each in engine.snapshots()), Counter[object]()
    )
    if counts != stream.expected():
        raise BetastreamError("the counts are wrong")
    print("the counts are right")


if __name__ == "__main__":
    main()
