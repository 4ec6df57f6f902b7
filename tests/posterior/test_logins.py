"""Arms that differ only in how people log in must not be told apart."""

import numpy as np
import pytest

from betastream.decode.fields.columns import build_block
from betastream.decode.names import Names
from betastream.definitions.reader import parse_definitions
from betastream.engine import Engine

DAY_MS, START_MS = 86_400_000, 1_767_225_600_000
DEFINITIONS = parse_definitions('[defaults]\nmissing = "failure"\npolicy = "fixed"\nwindow = "1h"')
DAYS, VISITORS_A_DAY, RATE = 4, 2_500, 0.06


def winners(seed, logins, linked=True):
    """Those named on any day. `logins` gives each arm's share of buyers, and of others, who log in.

    A guest's order has the visitor's id, and any other only the account's.
    """
    random, engine, names = np.random.default_rng(seed), Engine(DEFINITIONS, shards=2), Names(DEFINITIONS)
    named = set()
    for day in range(DAYS):
        now_ms, count = START_MS + day * DAY_MS, VISITORS_A_DAY
        visitors, accounts = (np.char.add(f"{kind}-{day}-", np.arange(count).astype(str)) for kind in "va")
        arms, buys = random.choice(list(logins), count), random.random(count) < RATE
        logs_in = random.random(count) < [
            logins[arm][not buyer] for arm, buyer in zip(arms, buys, strict=True)
        ]
        batches = [
            ("assignment", {"unit": visitors, "arm": arms, "experiment": np.full(count, "e")}),
            ("outcome", {"unit": np.where(logs_in, accounts, visitors)[buys], "success": buys[buys]}),
            *[("link", {"unit": visitors[logs_in], "same_as": accounts[logs_in]})] * linked,
        ]
        engine.advance(now_ms)
        for place in random.permutation(len(batches)):
            kind, columns = batches[place]
            columns = {field: column.tolist() for field, column in columns.items()}
            engine.add(build_block(kind, columns, lambda _, time_ms=now_ms: time_ms, now_ms, names)[0])
        engine.advance(now_ms + DAY_MS)
        named.add(engine.snapshots()[0]["winner"])
    return named - {None}


@pytest.mark.parametrize(
    "logins",
    [{"control": (0.3, 0.1), "prompt": (0.9, 0.5)}, {"control": (0.7, 0.2), "guest checkout": (0.3, 0.2)}],
    ids=["more logins", "more guest checkouts"],
)
def test_equal_arms_get_no_more_winners_than_the_error_rate_allows(logins):
    assert sum(bool(winners(seed, logins)) for seed in range(20)) <= 1
    assert winners(0, logins, linked=False) == {min(logins, key=logins.get)}
