"""Lines parsed in one call fare as they would one by one."""

import random

from betastream.decode.decoder import Decoder
from betastream.decode.names import Names
from betastream.definitions.model import Definitions
from betastream.model import limits
from tests.feeding import NOW_MS

GOOD = b'{"experiment": "e", "unit": "u%d", "arm": "a", "z": %b}'
ODD = [
    [b""],
    [b" " + GOOD % (0, b"1")],
    [b'{"z": [{}', b"{}]}", GOOD % (0, b"1") * 2],
    [b'{"z": {}', b', "unit": 1, "arm": 1, "experiment": 1}', GOOD % (0, b"1") * 2],
    [GOOD % (0, b'"\xff"')],
    [GOOD % (0, b"[" * limits.NESTING + b"]" * limits.NESTING)],
    [GOOD % (0, b"[         " * limits.NESTING + b"]" * limits.NESTING)],
    [GOOD % (0, b'"%b"' % (b"x" * limits.RECORD_BYTES))],
    [b"{}"],
]


def test_a_text_is_decoded_whole_only_where_that_changes_nothing():
    rng = random.Random(1)
    decoder = Decoder(Definitions(), Names(Definitions()), "assignments", "outcomes")
    for _ in range(400):
        fillers = [b'"%b"' % (b"x" * rng.randrange(1_200)), b'{"y": [[1], {}]}', b"1"]
        lines = [GOOD % (unit, rng.choice(fillers)) for unit in range(rng.randint(1, 30))]
        place, odd = rng.randint(0, len(lines)), rng.choice([[], rng.choice(ODD)])
        lines[place:place] = odd
        whole = decoder.decode_text("assignments", b"\n".join(lines) + b"\n", NOW_MS)
        alone = decoder.decode_lines("assignments", lines, NOW_MS)
        assert whole is not None or odd
        if whole is not None:
            assert (whole.rejections, whole.tally) == (alone.rejections, alone.tally)
            assert whole.blocks[0].facts.tobytes() == alone.blocks[0].facts.tobytes()
