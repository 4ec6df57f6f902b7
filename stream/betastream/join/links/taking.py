"""A shard's steps for a block's links, erasures and withdrawals from every experiment."""

from typing import TYPE_CHECKING

import numpy as np

from betastream.join.links.erasing import erase
from betastream.join.links.notes import change_counts, find_units, take_notes
from betastream.join.links.passing import no_news
from betastream.join.links.sending import passed_on, refusals
from betastream.join.store.layout import FORGOTTEN, STORED, Array
from betastream.model.facts import ERASED, WITHDRAWN, Block
from betastream.model.routing import select

if TYPE_CHECKING:
    from betastream.join.shard import Shard


def take_whole_ids(
    shard: Shard, facts: Array, versions: Array, chosen: Array, fates: Array, outbox: list[Block] | None
) -> None:
    """Decides the chosen facts, but for the passed outcomes that may count."""
    find_units(shard.store, facts, chosen, rows := np.empty(len(chosen), np.int64))
    kinds, news = facts["kind"][chosen], no_news(2 * len(chosen))
    changing = rows[change_counts(kinds, facts["label"][chosen])]
    if len(changing):
        shard.uncount(changing)
    take_notes(shard.store, facts, versions, chosen, rows, fates, news)
    send_news(shard, news, facts, outbox)
    if outbox is not None and len(versions) and len(refused := chosen[fates[chosen] == FORGOTTEN]):
        outbox += (Block(each, [""]) for each in refusals(facts[refused], versions[refused]))
    if len(changing):
        erasures = (kinds == WITHDRAWN | ERASED) & (fates[chosen] == STORED)
        erase(shard.store, rows[erasures], facts["read_s"][chosen[erasures]])
        shard.count(changing)


def send_news(shard: Shard, news: Array, causes: Array, outbox: list[Block] | None) -> None:
    if outbox is not None and news[0, 0]:
        sent = passed_on(shard.units, shard.store, news, int(causes["read_s"].max()))
        outbox += (select(Block(facts, shard.names.names)) for facts in sent)
