"""One experiment's cells from every shard. Reports are filed, and read when a snapshot needs them."""

from collections.abc import Iterator

import numpy as np

from betastream.model.tallies import FACET, FACET_BITS, METRIC, WIDTH, Rows, merged, pack, unpack

NO_ROWS = np.zeros((0, WIDTH), np.int64)
_MOST_UNREAD = 256
_LARGE_BYTES = 100_000


class _Inbox:
    def __init__(self) -> None:
        self.unread: dict[int, list[bytes]] = {}
        self.replaced: set[int] = set()
        """Shards whose cells from before those unread no longer hold."""

    def file(self, shard: int, cells: bytes) -> None:
        unread = self.unread.setdefault(shard, [])
        unread.append(cells)
        if len(unread) > _MOST_UNREAD:
            unread[:] = [pack(merged(unpack(unread), latest=True, keep_empty=True))]

    def news(self) -> Rows:
        return unpack([cells for unread in self.unread.values() for cells in unread])

    def kept(self, old: Rows) -> Rows:
        if not (self.replaced and len(old)):
            return old
        return old.compress(~np.isin(old[:, FACET] >> FACET_BITS + 1, list(self.replaced)), axis=0)


class Pages:
    def __init__(self) -> None:
        self.totals = NO_ROWS
        self.detail: dict[int, Rows] = {}
        """By metric."""
        self._news: dict[int, list[Rows]] = {}
        """Cells on their way to `detail`. Some stay here if a snapshot is given up."""
        self._put_away: list[bytes] = []
        self._inboxes = _Inbox(), _Inbox()

    def file(self, shard: int, totals: bytes, detail: bytes) -> None:
        self._inboxes[0].file(shard, totals)
        self._inboxes[1].file(shard, detail)

    def drop(self, shard: int) -> None:
        """All that a shard has reported so far."""
        for inbox in self._inboxes:
            inbox.unread.pop(shard, None)
            inbox.replaced.add(shard)

    def read_totals(self) -> None:
        inbox, self._inboxes = self._inboxes[0], (_Inbox(), self._inboxes[1])
        self.totals = _updated(inbox.kept(self.totals), [inbox.news()])

    def read_detail(self) -> Iterator[int]:
        """All that is filed by its first step, in steps. Each gives the number of cells that it read."""
        inbox, self._inboxes = self._inboxes[1], (self._inboxes[0], _Inbox())
        self.detail = {metric: inbox.kept(page) for metric, page in self.detail.items()}
        self._news = {metric: list(map(inbox.kept, parts)) for metric, parts in self._news.items()}
        self._sort_out(inbox.kept(unpack(self._put_away)))
        self._put_away, batch = [], list[bytes]()
        for cells in (cells for unread in inbox.unread.values() for cells in unread):
            batch.append(cells)
            if len(cells) > _LARGE_BYTES:
                self._sort_out(unpack(batch))
                batch = []
        self._sort_out(unpack(batch))
        while self._news:
            metric, parts = self._news.popitem()
            self.detail[metric] = _updated(self.detail.pop(metric, NO_ROWS), parts)
            yield len(self.detail[metric])

    def _sort_out(self, rows: Rows) -> None:
        order = rows[:, METRIC].argsort(kind="stable")
        metrics, start = rows[:, METRIC].take(order), 0
        while start < len(rows):
            end = int(metrics.searchsorted(metrics[start], "right"))
            self._news.setdefault(int(metrics[start]), []).append(rows.take(order[start:end], axis=0))
            start = end

    def put_away(self) -> None:
        """Compress the detail, until it is next read."""
        if self.detail and not self._news:
            self._put_away, self.detail = list(map(pack, self.detail.values())), {}


def _updated(page: Rows, news: list[Rows]) -> Rows:
    rows = np.concatenate([page, *news])
    del page, news[:]
    return merged(rows, latest=True)
