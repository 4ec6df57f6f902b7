"""Spells a workload's units as Kafka records."""

import json
from collections.abc import Iterator

import numpy as np
import orjson
from numpy.typing import NDArray

from load.harness.registry import ENCODINGS
from load.harness.workloads import NOISE_PER_EVENT, Workload, arm_name, experiment_name

Record = tuple[bytes, bytes]
"""A key and a value."""

BROKEN = (
    '{"experiment":"experiment-0000","unit":"%s","succ',
    '{"experiment":"experiment-0000","unit":"%s","success":"maybe"}',
    '{"experiment":"experiment-0000","user":"%s","success":true}',
    '{"experiment":"experiment-0000","unit":"%s","success":true,"timestamp":"yesterday"}',
)


def assignments(workload: Workload, times_ms: NDArray[np.int64]) -> Iterator[Record]:
    shape = workload.shape
    experiments = [experiment_name(number) for number in range(shape.experiments)]
    arms = [arm_name(number) for number in range(shape.arms)]
    probability = f"{1 / shape.arms:.6f}"
    units, times = _units(workload), _times(workload, times_ms)
    copies = workload.copies.tolist()
    for membership in range(shape.memberships):
        places = workload.experiment[:, membership].tolist(), workload.arm[:, membership].tolist()
        rows = list(zip(units, times, copies, _second_ids(workload, units), *places, strict=True))
        # Repeats follow in later rounds, as they do when a producer retries.
        for round_ in range(max(copies, default=0)):
            rows = [row for row in rows if row[2] > round_]
            for unit, time, _, other, experiment, arm in rows:
                if shape.spelling == "segment":
                    viewed = {"experiment_id": experiments[experiment], "variation_id": arms[arm]}
                    yield from _segment(unit, time, "Experiment Viewed", viewed)
                else:
                    value = (
                        f'{{"experiment":"{experiments[experiment]}","unit":{unit},"arm":"{arms[arm]}",'
                        f'{f'"timestamp":{time},' if time else ""}"probability":{probability}}}'
                    )
                    yield _key(unit), value.encode()
                    if round_ == 0 and other != unit:
                        yield _key(unit), f'{{"unit":{unit},"same_as":{other}}}'.encode()


def outcomes(workload: Workload, times_ms: NDArray[np.int64]) -> Iterator[Record]:
    shape = workload.shape
    experiments = [experiment_name(number) for number in range(shape.experiments)]
    units, times = _second_ids(workload, _units(workload)), _times(workload, times_ms)
    own, malformed = workload.experiment[:, 0].tolist(), workload.malformed.tolist()
    for column, metric in enumerate(shape.metrics):
        results = workload.reported[:, column].tolist(), workload.success[:, column].tolist()
        for row, (unit, time, reported, success) in enumerate(zip(units, times, *results, strict=True)):
            key = _key(unit)
            if malformed[row]:
                yield key, (BROKEN[row % len(BROKEN)] % key.decode()).encode()
            if not reported:
                continue
            if shape.spelling == "segment":
                yield from _segment(unit, time, metric, {"revenue": 25.5, "currency": "EUR"})
                continue
            named = f'"metric":"{metric}"' if shape.conversions else f'"experiment":"{experiments[own[row]]}"'
            result = "true" if success else "false"
            dated = f',"timestamp":{time}' if time else ""
            yield key, f'{{{named},"unit":{unit},"success":{result}{dated}}}'.encode()


def encoded(workload: Workload, records: Iterator[Record]) -> Iterator[Record]:
    """In the workload's own encoding."""
    if not workload.shape.encoding:
        return records
    encode = ENCODINGS[workload.shape.encoding]
    return ((key, encode(orjson.loads(value))) for key, value in records)


def _key(unit: str) -> bytes:
    return unit.strip('"').encode()


def _units(workload: Workload) -> list[str]:
    """Each unit's id as JSON: a UUID, or in an untidy workload an integer for half of them."""
    if workload.shape.spelling == "integers":
        return list(map(str, (workload.ids[:, 0] >> 1).tolist()))
    digits = workload.ids.tobytes().hex()
    ids = (digits[start : start + 32] for start in range(0, len(digits), 32))
    units = [f'"{d[:8]}-{d[8:12]}-{d[12:16]}-{d[16:20]}-{d[20:]}"' for d in ids]
    if workload.shape.spelling == "untidy":
        numbers = workload.ids[:, 0].tolist()
        return [str(n >> 1) if n & 1 else unit for n, unit in zip(numbers, units, strict=True)]
    return units


def _second_ids(workload: Workload, units: list[str]) -> list[str]:
    """The unit's own, where it has none."""
    return [unit[::-1] if has else unit for unit, has in zip(units, workload.linked.tolist(), strict=True)]


def _times(workload: Workload, times_ms: NDArray[np.int64]) -> list[str]:
    """Each time as JSON: ISO 8601, or in an untidy workload epoch milliseconds for half of them."""
    if workload.shape.spelling == "timeless":
        return [""] * len(times_ms)
    times = [f'"{time}Z"' for time in times_ms.astype("datetime64[ms]").astype("S23").astype(str).tolist()]
    if workload.shape.spelling == "untidy":
        choices = zip((workload.ids[:, 1] & 1).tolist(), times_ms.tolist(), times, strict=True)
        return [str(number) if epoch else iso for epoch, number, iso in choices]
    return times


_CONTEXT = json.dumps(
    {
        "ip": "203.0.113.7",
        "locale": "en-GB",
        "timezone": "Europe/London",
        "userAgent": "Mozilla/5.0 (Macintosh; Intel Mac OS X 10_15_7) AppleWebKit/537.36 Chrome/140.0",
        "library": {"name": "analytics.js", "version": "next-1.81.0"},
        "screen": {"width": 1512, "height": 982, "density": 2},
        "campaign": {"name": "winter", "source": "newsletter", "medium": "email", "content": "banner"},
        "page": {"path": "/cart", "title": "Your cart", "url": "https://shop.example/cart?from=banner"},
        "traits": {f"trait_{number}": f"value of trait {number}" for number in range(22)},
    },
    separators=(",", ":"),
)


def _segment(unit: str, time: str, event: str, properties: dict[str, object]) -> Iterator[Record]:
    """One event as Segment sends it, among the page views that match no source."""
    track = f'"type":"track","event":"{event}","properties":{json.dumps(properties)}'
    page = '"type":"page","name":"Cart","properties":{"path":"/cart","referrer":"https://shop.example/"}'
    for number, kind in enumerate([track] + [page] * NOISE_PER_EVENT):
        value = (
            f'{{"messageId":"ajs-{number}-{unit[1:]},"anonymousId":"a-{unit[1:]},"userId":{unit},'
            f'"context":{_CONTEXT},{kind},"timestamp":{time},"sentAt":{time},"receivedAt":{time}}}'
        )
        yield _key(unit), value.encode()
