import math
import random
from datetime import UTC, date, datetime, timedelta, timezone
from fractions import Fraction

import pytest

from betastream.model.times import NO_TIME, NOT_A_TIME, read_times

TEN = 1_767_607_200_000  # 2026-01-05T10:00:00Z
MIDNIGHT = TEN - 36_000_000
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

TIMES = [
    ("2026-01-05T10:00:00Z", TEN),
    ("2026-01-05t10:00:00z", TEN),
    ("2026-01-05T10:00:00", TEN),
    ("2026-01-05 10:00:00.000000", TEN),
    ("2026-01-05T10:00", TEN),
    ("2026-01-05T10", TEN),
    ("2026-01-05T09.5", TEN - 1_800_000),
    ("2026-01-05T10:00:00,9999999999999Z", TEN + 999),
    ("2026-01-05T15:30:00+05:30", TEN),
    ("2026-01-05T02:00:00-0800", TEN),
    ("2026-01-05T11:00:00+01", TEN),
    ("2026-01-05 10:00:00 UTC", TEN),
    ("2026-01-05 10:00:00.123456 utc", TEN + 123),
    ("2026-01-05 10:00:00.000 Z", TEN),
    ("2026-01-05 02:00:00.000 -0800", TEN),
    ("20260105T100000Z", TEN),
    ("2026-W02-1T10:00Z", TEN),
    ("2026-005T10:00Z", TEN),
    ("2026-01-05", MIDNIGHT),
    ("2026-01-04T24:00:00Z", MIDNIGHT),
    ("2016-12-31T23:59:60Z", 1_483_228_800_000),
    ("1969-12-31T23:59:59.9995Z", -1),
    (datetime(2026, 1, 5, 10), TEN),
    (date(2026, 1, 5), MIDNIGHT),
    (0, 0),
    (1.001, 1_001),
    (-0.0001, -1),
    ("1767607200", TEN),
    ("1767607200.1239", TEN + 123),
    ("20260105", 20_260_105_000),
    (1.7676072e18, TEN),
    ("1.7676072E+9", TEN),
    (10**11 - 1, (10**11 - 1) * 1000),
    (10**11, 10**11),
    (10**14 - 1, 10**14 - 1),
    (10**14, 10**11),
    (10**17 - 1, 10**14 - 1),
    (10**17, 10**11),
    (TEN * 10**6 + 999_999, TEN),
    (None, NO_TIME),
]
NOT_TIMES = [
    *("", " ", "now", "null", "NaN", "-", ".", "1e", "1.2.3", "12 ", '12"', "1\n2", "0x10", "1_000"),
    *("2026-01", "2026-1-5", "05/01/2026", "2026-13-01", "2026-00-10", "2026-02-29", "2100-02-29"),
    *("2026-04-31", "2026-01-00", "2025-W53-1", "2026-W02-8", "2026-366", "0000-01-01", "2026-01-05T"),
    *("2026-01-05T25:00", "2026-01-05T24:00:01", "2026-01-05T10:60", "2026-01-05T10:00:61"),
    *("2026-01-05T10:00:", "2026-01-05T10:00:00.", "2026-01-05T10:00:00+24:00", "2026-01-05T10:00:00+"),
    *("2026-01-05 10:00:00 ", "2026-01-05 10:00:00 UT", "2026-01-05 10:00:00 UTC+1", "2026-01-05 10:00 -"),
    *("2026-01-05T10:00:00Zoo", "2026-01-05T10:00:00 EST", True, False, [], [1], {"a": 1}, -1e300, object()),
]


@pytest.mark.parametrize(("value", "expected"), TIMES)
def test_a_time_is_rounded_down_to_the_millisecond(value, expected):
    assert read_times([value]).tolist() == [expected]


@pytest.mark.parametrize("value", NOT_TIMES, ids=range(len(NOT_TIMES)))
def test_what_is_no_time_is_marked_and_its_neighbours_are_read(value):
    assert read_times([1, value, 2]).tolist() == [1000, NOT_A_TIME, 2000]


def test_a_huge_number_is_far_ahead_and_does_not_wrap_round():
    assert (read_times([10**30, 2**64 + 5, 1e308, "9" * 400, "1e999"]) > 5 * TEN).all()


def test_iso_times_agree_with_the_standard_library():
    rng = random.Random(1)
    moments = [
        (EPOCH + timedelta(microseconds=rng.randrange(-(6 * 10**16), 25 * 10**16))).astimezone(
            timezone(timedelta(minutes=rng.randrange(-1439, 1440)))
        )
        for _ in range(3_000)
    ]
    expected = [(moment - EPOCH) // timedelta(milliseconds=1) for moment in moments]
    for spell in (
        datetime.isoformat,
        lambda m: f"{m.year:04}{m:%m%dT%H%M%S.%f%z}",
        lambda m: f"{m.year:04}-{m:%j %T.%f%z}",
        lambda m: "{:04}-W{:02}-{}".format(*m.isocalendar()) + f"T{m:%T.%f%z}",
    ):
        assert read_times(list(map(spell, moments))).tolist() == expected


def test_epoch_numbers_agree_with_exact_arithmetic():
    rng = random.Random(2)
    numbers = [rng.randrange(10 ** rng.randint(1, 20)) for _ in range(2_000)]
    numbers += [rng.random() * 10 ** rng.randint(-8, 19) for _ in range(2_000)]
    numbers += [-rng.random() * 10 ** rng.randint(-8, 10) for _ in range(500)]

    def exactly(number):
        value = Fraction(str(number))
        per_second = 1 if value < 10**11 else 10**3 if value < 10**14 else 10**6 if value < 10**17 else 10**9
        return math.floor(value * 1000 / per_second)

    expected = list(map(exactly, numbers))
    assert read_times(numbers).tolist() == expected
    assert read_times(list(map(str, numbers))).tolist() == expected
