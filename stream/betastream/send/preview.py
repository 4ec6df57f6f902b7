"""What is about to be sent, for a person to check."""

from collections import Counter
from collections.abc import Iterator

from betastream.model.facts import CORRECTION, ERASED, OUTCOME, SUCCESS, WITHDRAWN
from betastream.model.instants import iso
from betastream.replay.row_report import counted
from betastream.send.backfill import Spool

_MOST_LINES = 20


def preview(kind: str, topic: str, spool: Spool) -> Iterator[str]:
    dates = ", dated {} to {}".format(*map(iso, spool.edges_ms)) if spool.edges_ms else ""
    links = f" and {counted(spool.links, 'link')}" if spool.links else ""
    yield f"{counted(spool.events - spool.links, kind)}{links} to {topic}{dates}"
    totals: Counter[str] = Counter()
    for names, count in spool.by_names.items():
        totals[_title(*names)] += count
    for title, count in sorted(totals.most_common(_MOST_LINES)):
        yield f"  {count:>11,}  {title}"
    if others := totals.most_common()[_MOST_LINES:]:
        yield f"  {sum(count for _, count in others):>11,}  of {len(others):,} other kinds"
    if spool.undated:
        yield f"  {spool.undated:,} have no time and no enrolment in these files, and will be dated now"
    if spool.example:
        yield f"  such as {spool.example.decode()}"


def _title(experiment: str, arm: str, label: str, kind: int) -> str:
    where = f"experiment {experiment!r}" if experiment else "every experiment"
    if kind == WITHDRAWN | ERASED:
        return f"{where}, erased for good"
    if not kind & OUTCOME:
        return f"{where}, {'withdrawn' if kind & WITHDRAWN else f'arm {arm!r}'}"
    result = ("successes" if kind & SUCCESS else "failures") + " as corrections" * bool(kind & CORRECTION)
    return f"{where}, metric {label!r}, {result}"
