from betastream.decode.rejections import Rejection
from betastream.letters.format import (
    LETTER_BYTES,
    Label,
    dead_letter,
    original_topic,
    read_label,
    resent,
)
from tests.decode.decoding import Record

WHY = Rejection(0, "malformed", "not JSON")


def written(letter, offset=0):
    return Record(letter.value, letter.headers, letter.timestamp_ms, letter.key, offset)


def test_a_letter_is_the_record_unchanged_with_headers_added():
    letter = dead_letter(Record(b"\xff", [("trace", None)], 12, b"key", offset=7), "orders", 3, WHY)
    assert (letter.key, letter.value, letter.timestamp_ms) == (b"key", b"\xff", 12)
    assert letter.headers == [
        ("trace", None),
        ("betastream.reason", b"malformed"),
        ("betastream.detail", b"not JSON"),
        ("betastream.topic", b"orders"),
        ("betastream.partition", b"3"),
        ("betastream.offset", b"7"),
    ]


def test_one_too_large_to_write_is_cut_and_marked():
    huge = b"x" * LETTER_BYTES
    for original in (Record(huge), Record(b"{", key=huge), Record(b"{", [("big", huge)])):
        letter = dead_letter(original, "orders", 0, WHY)
        assert len(repr(letter)) < 50_000
        assert original.value.startswith(letter.value)
        assert read_label(written(letter)).cut


def test_a_record_that_is_rejected_again_keeps_its_origin_and_does_not_grow():
    own = [("betastream.topic", b"not ours"), ("betastream.cut", b"1")]
    letter = written(dead_letter(Record(b"{", own, offset=7), "orders", 3, WHY))
    for attempt in (1, 2, 3):
        again = written(resent(letter, read_label(letter)), offset=100)
        assert original_topic(again) == "orders"
        letter = written(dead_letter(again, "betastream.resent", 0, WHY))
        assert read_label(letter) == Label("orders", 3, 7, attempt, "malformed", "not JSON", cut=False)
        assert letter.headers[:-6] == own
