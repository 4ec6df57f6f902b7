"""Points out names that are counted apart, but look like slips of the keyboard."""

from collections import defaultdict

from betastream.decode.names import Names
from betastream.replay.read.cells import likeness

_SHOWN = 20


def lookalikes(names: Names) -> list[str]:
    """Drains `names`."""
    entries = names.drain()
    for experiment, declared in names.definitions.experiments.items():
        entries.append((experiment, "experiment", ""))
        for kind, members in (
            ("arm", declared.arms),
            ("metric", declared.metrics),
            ("group", declared.groups),
        ):
            entries += [(experiment, kind, name) for name in members]
    spellings = defaultdict(set)
    for experiment, kind, name in entries:
        scope = f" of experiment {experiment!r}" if kind in ("arm", "group") else ""
        if kind != "refused":
            spellings[kind, scope, likeness(name or experiment)].add(name or experiment)
    remarks = [
        f"the {kind}s {' and '.join(map(ascii, sorted(alike)))}{scope} differ only by "
        f"{'case' if len({name.casefold() for name in alike}) == 1 else 'spelling'}, and are counted apart"
        for (kind, scope, _), alike in spellings.items()
        if len(alike) > 1
    ]
    if len(remarks) > _SHOWN:
        remarks[_SHOWN:] = [f"{len(remarks) - _SHOWN:,} more sets of names look alike"]
    return remarks
