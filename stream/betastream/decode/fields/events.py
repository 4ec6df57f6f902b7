"""What some rows of one kind of event come to: facts, links and rejections, each with its row."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from betastream.decode.rejections import Rejection
from betastream.model.facts import OUTCOME, Block
from betastream.model.links import link_facts

Rows = NDArray[np.intp]


@dataclass(frozen=True)
class Links:
    """Each of these rows names two different ids, which are here as `hash_units` gives them."""

    rows: Rows
    units: NDArray[np.uint64]
    others: NDArray[np.uint64]
    read_s: int

    def __len__(self) -> int:
        return len(self.rows)

    def keep(self, mask: NDArray[np.bool_]) -> Links:
        if mask.all():
            return self
        return Links(
            self.rows[mask], self.units.compress(mask, 0), self.others.compress(mask, 0), self.read_s
        )

    def distinct(self) -> Links:
        """Each pair once. An analytics tool gives the same one with every page that a user opens."""
        keys = self.units[:, 0] ^ self.others[:, 1]
        mask = np.zeros(len(self), np.bool_)
        mask[np.unique(keys, return_index=True)[1]] = True
        return self.keep(mask)

    def ends(self) -> tuple[Block, Rows]:
        """A fact for each end of each link, and its row."""
        return Block(link_facts(self.units, self.others, self.read_s), [""]), np.tile(self.rows, 2)


@dataclass(frozen=True)
class Events:
    block: Block
    """A fact for each good row that is more than a link, in order."""
    rows: Rows
    """Of each fact."""
    rejections: list[Rejection]
    """The first fault of each bad row."""
    links: Links | None = None
    bare_links: int = 0
    """How many good rows are only a link."""

    def echoes(self) -> tuple[Block, Rows]:
        """Each outcome that has a second id, as an outcome of that id, and its row."""
        facts, names = self.block.facts, self.block.names
        if not (self.links and len(facts) and facts["kind"][0] & OUTCOME):
            return Block(facts[:0], names), self.rows[:0]
        rows, places, links = np.intersect1d(self.rows, self.links.rows, True, return_indices=True)
        echoes = facts.take(places)
        echoes["unit_high"], echoes["unit_low"] = self.links.others[links].T
        return Block(echoes, names), rows
