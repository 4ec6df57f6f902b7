"""Seeded live traffic, with delays and every kind of untidiness, and the counts that it must give."""

import heapq
import random
from collections import Counter
from dataclasses import dataclass, field

from load.harness.records import BROKEN, Record
from load.harness.workloads import Counts, arm_name, experiment_name

FIELDS = ("successes", "failures", "late", "missing", "crossovers")
_PROBE_EVERY_MS = 10

Cell = tuple[str, str]
"""An experiment and one of its arms."""


@dataclass(frozen=True)
class Mix:
    experiments: int = 20
    arms: int = 3
    delay_ms: int = 1_000
    """The mean time from an assignment to its outcome. It is exponential, and cut off at the window."""
    window_ms: int = 10_000
    repeated: float = 0.05
    late: float = 0.02
    missing: float = 0.1
    malformed: float = 0.001

    def definitions(self) -> str:
        """One experiment is declared, so that a snapshot shows when a worker is up."""
        arms = ", ".join(f'"{arm_name(number)}"' for number in range(self.arms))
        return (
            f'[defaults]\nwindow = "{self.window_ms / 1000}s"\n\n'
            f"[experiments.{experiment_name(0)}]\narms = [{arms}]\n"
        )


@dataclass
class Batch:
    assignments: list[Record] = field(default_factory=list)
    outcomes: list[Record] = field(default_factory=list)
    probes: list[Cell] = field(default_factory=list)
    """Where outcomes of this batch each add one to `crossovers`.

    A snapshot does not list the outcomes that it holds. A few name another arm, so that they can be told
    from the thousands around them, and timed.
    """

    def __len__(self) -> int:
        return len(self.assignments) + len(self.outcomes)


class Traffic:
    def __init__(self, mix: Mix, seed: int) -> None:
        self.mix = mix
        self.expected: Counts = Counter()
        """Once all is sent and every window has closed."""
        self.countable = 0
        """Events sent so far that are neither repeats nor malformed."""
        self.malformed = 0
        self._random = random.Random(seed)
        self._experiments = [experiment_name(number) for number in range(mix.experiments)]
        self._arms = [arm_name(number) for number in range(mix.arms)]
        # (when it is due, unit, experiment, arm, whether it is late)
        self._waiting: list[tuple[int, str, str, int, bool]] = []
        self._probed_ms = 0

    @property
    def outstanding(self) -> int:
        """Outcomes that are not due yet."""
        return len(self._waiting)

    def batch(self, now_ms: int, size: int) -> Batch:
        """The outcomes that are due, and new units until there are `size` records."""
        batch = Batch()
        while True:
            while self._waiting and self._waiting[0][0] <= now_ms:
                self._report(batch, *heapq.heappop(self._waiting))
            if len(batch) >= size:
                return batch
            self._enrol(batch, now_ms)

    def _enrol(self, batch: Batch, now_ms: int) -> None:
        mix, chance = self.mix, self._random.random
        unit = f"{self._random.getrandbits(128):032x}"
        experiment, arm = self._experiments[int(chance() * mix.experiments)], int(chance() * mix.arms)
        self.expected[experiment, "", self._arms[arm], "assigned"] += 1
        value = (
            f'{{"experiment":"{experiment}","unit":"{unit}","arm":"{self._arms[arm]}",'
            f'"timestamp":{now_ms},"probability":{1 / mix.arms:.6g}}}'
        )
        self._add(batch.assignments, unit, value)
        fate = chance()
        if fate < mix.missing:
            self.expected[experiment, "default", self._arms[arm], "missing"] += 1
            return
        late = fate < mix.missing + mix.late
        delay_ms = min(int(self._random.expovariate(1) * mix.delay_ms), mix.window_ms)
        due_ms = now_ms + delay_ms + (mix.window_ms + 1 if late else 0)
        heapq.heappush(self._waiting, (due_ms, unit, experiment, arm, late))

    def _report(self, batch: Batch, due_ms: int, unit: str, experiment: str, arm: int, late: bool) -> None:
        success = self._random.random() < 0.2 + 0.1 * arm / self.mix.arms
        fields = ["successes" if success else "failures"] + ["late"] * late
        received = ""
        if due_ms >= self._probed_ms + _PROBE_EVERY_MS:
            self._probed_ms = due_ms
            arm = (arm + 1) % self.mix.arms
            received = f',"arm":"{self._arms[arm]}"'
            fields.append("crossovers")
            batch.probes.append((experiment, self._arms[arm]))
        for name in fields:
            self.expected[experiment, "default", self._arms[arm], name] += 1
        value = (
            f'{{"experiment":"{experiment}","unit":"{unit}","success":{"true" if success else "false"},'
            f'"timestamp":{due_ms}{received}}}'
        )
        self._add(batch.outcomes, unit, value)

    def _add(self, records: list[Record], unit: str, value: str) -> None:
        record = unit.encode(), value.encode()
        records.append(record)
        self.countable += 1
        if self._random.random() < self.mix.repeated:
            records.append(record)
        if self._random.random() < self.mix.malformed:
            records.append((record[0], (self._random.choice(BROKEN) % unit).encode()))
            self.malformed += 1
