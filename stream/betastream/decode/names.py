"""Decides which experiments, arms, metrics and groups are admitted under the limits."""

from collections import Counter
from collections.abc import Iterable

from betastream.decode.fields.codes import Codes
from betastream.definitions.model import Definitions
from betastream.model import limits
from betastream.model.facts import DEFAULT_METRIC

Entry = tuple[str, str, str]
"""(experiment, kind, name), where kind is "experiment" (with no name), "arm", "metric" or "group".

The kind "refused" records that the experiment lost an event. Its name is the kind that was full, or
"events" if no limit was the cause. The experiment is empty for the metric of an outcome that names none.
"""

# Codes of names that were not admitted, which the table may hold before it is started afresh.
_SPARE_CODES = 50_000


class Names:
    """Once admitted, a name stays so until its experiment is archived.

    Workers admit on their own and then learn from each other, so together they can pass a limit
    by what they admit in that moment.
    """

    def __init__(self, definitions: Definitions) -> None:
        self._held: set[Entry] = set()
        self._counts: Counter[tuple[str, str]] = Counter()
        self._experiments = 0
        self._news: list[Entry] = []
        self._unmarked: set[str] = set()
        """Experiments heard of since the last `lose_all`."""
        self.definitions = definitions

    @property
    def definitions(self) -> Definitions:
        return self._definitions

    @definitions.setter
    def definitions(self, definitions: Definitions) -> None:
        self._definitions = definitions
        self._codes = Codes()
        self._archived = {name for name, declared in definitions.experiments.items() if declared.archived}
        self._declared_metrics = {DEFAULT_METRIC}
        for entry in [entry for entry in self._held if self._is_freed(entry)]:
            self._held.remove(entry)
            self._count(entry, -1)
        for experiment, declared in definitions.experiments.items():
            self._declared_metrics.update(declared.metrics)
            self.learn([(experiment, "experiment", "")])
            self.learn((experiment, "arm", arm) for arm in (*declared.arms, declared.control) if arm)
            self.learn((experiment, "metric", metric) for metric in declared.metrics)
            self.learn((experiment, "group", group) for group in declared.groups)

    def codes(self) -> Codes:
        """The table for the next block. Earlier blocks keep the list of names that they were given."""
        if len(self._codes.names) > len(self._held) + len(self._declared_metrics) + _SPARE_CODES:
            self._codes = Codes()
        return self._codes

    def admit(self, experiment: str, named: Iterable[tuple[str, str]]) -> str | None:
        """Admit all of one event's (kind, name) pairs, or none of them and say why."""
        if experiment in self._archived:
            return None
        entries = [(experiment, "experiment", "")] if experiment else []
        entries += [(experiment, kind, name) for kind, name in named if name]
        new = [entry for entry in entries if entry not in self._held]
        for entry in new:
            if full := self._full(entry):
                # Refused experiments have no snapshot to mark, and there is no end to them.
                if not experiment or entries[0] in self._held:
                    self._announce((experiment, "refused", entry[1]))
                return f"{entry[1]} {entry[2] or experiment!r} is not declared, and {full}"
        for entry in new:
            self._announce(entry)
        return None

    def drain(self) -> list[Entry]:
        """What this worker has newly admitted or refused since the last call."""
        news, self._news = self._news, []
        return news

    def learn(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            if entry[1] == "experiment":
                self._unmarked.add(entry[0])
            if entry not in self._held and not self._is_freed(entry):
                self._held.add(entry)
                self._count(entry, 1)

    def lose(self, experiments: Iterable[str]) -> None:
        """Mark them as incomplete, for good."""
        for experiment in experiments:
            self._announce((experiment, "refused", "events"))

    def lose_all(self) -> None:
        """The same for every experiment so far."""
        self.lose(self._unmarked)
        self._unmarked.clear()

    def incomplete(self, experiment: str) -> bool:
        """Whether it has lost an event. An outcome that names no experiment may be anyone's."""
        return bool(self._counts[experiment, "refused"] or self._counts["", "refused"])

    def _full(self, entry: Entry) -> str | None:
        experiment, kind, name = entry
        if kind == "experiment":
            full = self._experiments >= limits.EXPERIMENTS
            return f"the limit of {limits.EXPERIMENTS:,} experiments is reached" if full else None
        if kind == "metric" and name in ((DEFAULT_METRIC,) if experiment else self._declared_metrics):
            return None
        limit = {"arm": limits.ARMS, "metric": limits.METRICS, "group": limits.GROUPS}[kind]
        if self._counts[experiment, kind] >= limit:
            owner = f"experiment {experiment!r} has" if experiment else "outcomes with no experiment have"
            return f"{owner} reached the limit of {limit:,} {kind}s"
        if len(self._held) - self._experiments >= limits.NAMES:
            return f"the limit of {limits.NAMES:,} arms, metrics and groups in all is reached"
        return None

    def _announce(self, entry: Entry) -> None:
        if entry not in self._held:
            self.learn([entry])
            self._news.append(entry)

    def _is_freed(self, entry: Entry) -> bool:
        return entry[0] in self._archived and entry[1] != "refused"

    def _count(self, entry: Entry, change: int) -> None:
        if entry[1] == "experiment":
            self._experiments += change
        else:
            self._counts[entry[:2]] += change
