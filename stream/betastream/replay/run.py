"""The engine over files."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any

from betastream.definitions.model import Definitions
from betastream.engine import Engine
from betastream.model.facts import Block
from betastream.model.routing import concatenate
from betastream.render.terminal import duration
from betastream.replay.batch import Batch
from betastream.replay.dating import Dating
from betastream.replay.reading import Files, Reading
from betastream.replay.table.totals import Totals
from betastream.runtime.interpreting import interpreting

_LAST_READ_MS = (2**32 - 1) * 1000  # the latest that a fact's `read_s` can hold
# The engine is quicker on large blocks.
_BLOCK_FACTS = 50_000
_BLOCKS_AHEAD = 8


@dataclass(frozen=True)
class Replayed:
    engine: Engine | Totals
    definitions: Definitions
    dated: bool
    bad_rows: int
    say: Callable[[str], None]
    is_small: bool

    def snapshots(self) -> list[dict[str, Any]]:
        """It also says where a window leaves out much."""
        with _running(self.is_small):
            snapshots = self.engine.snapshots()
        for remark in _lateness(snapshots, self.definitions):
            self.say(remark)
        return snapshots


def replay(
    files: Files, definitions: Definitions, as_of_ms: int, now_ms: int, say: Callable[[str], None]
) -> Replayed:
    """`say` is given bad rows as they are met, and then what became of all rows."""
    with _running(files.are_small):
        return _replay(files, definitions, as_of_ms, now_ms, say)


def _running(is_small: bool) -> AbstractContextManager[None]:
    return interpreting() if is_small else nullcontext()


def _replay(
    files: Files, definitions: Definitions, as_of_ms: int, now_ms: int, say: Callable[[str], None]
) -> Replayed:
    windows_ms = (metric.window_ms for each in definitions.all_experiments for metric in each.all_metrics)
    dating = Dating(as_of_ms, timeless_ms=as_of_ms - max(windows_ms) - 1)
    reading = Reading(files, definitions, dating, min(max(now_ms, as_of_ms), _LAST_READ_MS), say)
    engine: Engine | Totals
    unmatched = repeated = 0
    if files.layout.is_counted:
        engine = Totals(definitions, reading.names, as_of_ms)
        for batch in reading.batches():
            engine.add(batch.parts)
    else:
        engine = Engine(definitions, reading.names)
        engine.advance(as_of_ms)
        _add_meanwhile(engine, _blocks(reading.batches()))
        # A table has its own note on a unit's further rows, which need not be copies.
        if files.dumps or any(holds != "table" for holds, _ in files.tables):
            unmatched, repeated = engine.unmatched, engine.repeated
            engine.survey((lost := reading.lost).compress(lost["time_s"] <= as_of_ms // 1000))
    remarks = {
        "no row has a time, so every window is closed and every outcome is within it "
        "(--time-column names a column of times)": dating.timeless,
        **{
            f"{result} with no time, taken as within their window whatever the as-of time: {count:,} "
            f"(the first is {first})": count
            for result, (count, first) in dating.undated.items()
        },
        f"outcomes that match no enrolment, and count nowhere: {unmatched:,}": unmatched,
        f"events that repeat another, and count once: {repeated:,}": repeated,
    }
    for line in reading.summary([remark for remark, applies in remarks.items() if applies], unmatched > 0):
        say(line)
    return Replayed(engine, definitions, dating.dated, reading.bad_rows, say, files.are_small)


def _add_meanwhile(engine: Engine, blocks: Iterator[Block]) -> None:
    """Each block is counted in another thread while the next is read. Kernels do not hold Python's lock."""
    with ThreadPoolExecutor(1) as counter:
        adding: deque[Future[None]] = deque()
        for block in blocks:
            adding.append(counter.submit(copy_context().run, engine.add, block))
            if len(adding) > _BLOCKS_AHEAD:
                adding.popleft().result()
        for each in adding:
            each.result()


def _blocks(batches: Iterable[Batch]) -> Iterator[Block]:
    blocks: list[Block] = []
    for batch in batches:
        blocks += [part.block for part in batch.parts if len(part.rows)]
        if sum(len(block.facts) for block in blocks) >= _BLOCK_FACTS:
            yield concatenate(blocks)
            blocks = []
    if blocks:
        yield concatenate(blocks)


def _lateness(snapshots: list[dict[str, Any]], definitions: Definitions) -> Iterator[str]:
    """A line for each metric and window, if most outcomes are late, or any is lost to the default window."""
    found: dict[tuple[str, int, str, bool], tuple[int, int]] = {}
    for snapshot in snapshots:
        for name, metric in snapshot["metrics"].items():
            rule = definitions.experiment(snapshot["experiment"]).metric(name)
            key = name, rule.window_ms, rule.missing, "window" in rule.stated
            late, heard = found.get(key, (0, 0))
            for arm in metric["arms"]:
                late += arm["late"]
                heard += arm["successes"] + arm["late" if rule.missing == "failure" else "failures"]
            found[key] = late, heard
    for (name, window_ms, missing, stated), (late, heard) in found.items():
        lost = missing == "failure"
        if 2 * late > heard or (late and lost and not stated):
            yield (
                f"{'Warning' if lost and not stated else 'Note'}: {late:,} of {heard:,} "
                f"{'successes' if lost else 'outcomes'} of the metric {name!r} are dated after the "
                f"{'' if stated else 'default '}window of {duration(window_ms)}, and count "
                f"{'as failures' if lost else 'all the same'}. --window sets how long a unit has, "
                "as in --window 30d"
            )
