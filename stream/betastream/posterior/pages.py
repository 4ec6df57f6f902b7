"""One experiment's cells from every shard. Reports are filed, and read when a snapshot needs them."""

from collections.abc import Iterator

import numpy as np

from betastream.tallies import FACET, FACET_BITS, METRIC, TOTAL, WIDTH, Rows, facets, merged, pack, unpack

NO_ROWS = np.zeros((0, WIDTH), np.int64)
_MOST_UNREAD = 256


class Pages:
    def __init__(self) -> None:
        self.totals = NO_ROWS
        self.detail: dict[int, Rows] = {}
        """By metric. It is as of the last `read_detail`."""
        self._unread: dict[int, list[bytes]] = {}
        self._unread_detail: list[Rows] = []
        self._replaced: set[int] = set()

    def file(self, shard: int, cells: bytes) -> None:
        unread = self._unread.setdefault(shard, [])
        unread.append(cells)
        if len(unread) > _MOST_UNREAD:
            unread[:] = [pack(merged(unpack(unread), latest=True, keep_empty=True))]

    def drop(self, shard: int) -> None:
        """All that a shard has reported so far."""
        self._unread.pop(shard, None)
        self._replaced.add(shard)

    def read_totals(self) -> None:
        rows = unpack([cells for unread in self._unread.values() for cells in unread])
        replaced, self._unread, self._replaced = list(self._replaced), {}, set()
        if replaced and len(self.totals):

            def kept(rows: Rows) -> Rows:
                return rows[~np.isin(rows[:, FACET] >> FACET_BITS + 1, replaced)]

            self.totals, self._unread_detail = kept(self.totals), list(map(kept, self._unread_detail))
            self.detail = {metric: kept(page) for metric, page in self.detail.items()}
        is_total = facets(rows) == TOTAL
        self.totals = _updated(self.totals, rows.compress(is_total, axis=0))
        self._unread_detail.append(rows.compress(~is_total, axis=0))

    def read_detail(self) -> Iterator[int]:
        """Bring it up to the totals, a metric at a step. Each step gives the number of cells that it read."""
        rows = np.concatenate([NO_ROWS, *self._unread_detail])
        order = rows[:, METRIC].argsort(kind="stable")
        metrics = rows[:, METRIC].take(order)
        start = 0
        while start < len(rows):
            metric, end = int(metrics[start]), int(metrics.searchsorted(metrics[start], "right"))
            page = _updated(self.detail.get(metric, NO_ROWS), rows.take(order[start:end], axis=0))
            self.detail[metric], start = page, end
            yield len(page)
        self._unread_detail = []


def _updated(page: Rows, news: Rows) -> Rows:
    return merged(np.concatenate([page, news]), latest=True)
