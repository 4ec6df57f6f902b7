"""What is fixed about other tools' formats. Each preset turns what the user wrote into full sources."""

from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import replace

from betastream.definitions.mapping import FIELDS, Condition, Field, Kind, Path, Scalar, Source
from betastream.definitions.paths import read_path


def _at(*paths: str) -> Field:
    return Field(tuple(map(read_path, paths)))


def _is(path: str, *texts: str | None) -> Condition:
    return Condition(_at(path), frozenset(texts))


def _is_not(path: str, *texts: str | None) -> Condition:
    return Condition(_at(path), frozenset(texts), wanted=False)


@dataclass(frozen=True)
class Tracker:
    """A tool that sends named events, one of which shows that a user saw a variant."""

    event: str
    exposure: str
    assignment: dict[str, Field]
    shared: dict[str, Field]
    not_arms: tuple[str | None, ...] = ()
    not_conversions: tuple[str, ...] = ()
    """The tool's own housekeeping."""
    ids: tuple[str, ...] = ()
    """Where there are two, the user must choose."""
    kinds: tuple[Kind, ...] = ("assignment", "outcome")

    def source(self, topic: str, kind: Kind, conversions: dict[str, Scalar] | None) -> Source:
        """`conversions` maps events to metrics. None makes every other event a metric of its own."""
        if kind == "assignment":
            conditions = [_is(self.event, self.exposure)]
            if self.not_arms:
                conditions.append(Condition(self.assignment["arm"], frozenset(self.not_arms), wanted=False))
            return Source(topic, kind, self.shared | self.assignment, tuple(conditions))
        chosen = (
            _is_not(self.event, None, self.exposure, *self.not_conversions)
            if conversions is None
            else _is(self.event, *conversions)
        )
        metric = replace(_at(self.event), translations=conversions or {})
        return Source(
            topic, kind, self.shared | {"metric": metric, "success": Field(default=True)}, (chosen,)
        )


TRACKERS = {
    "segment": Tracker(
        "event",
        "Experiment Viewed",
        {"experiment": _at("properties.experiment_id"), "arm": _at("properties.variation_id")},
        {"timestamp": _at("timestamp")},
        ids=("userId", "anonymousId"),
    ),
    "growthbook": Tracker(
        "event_name",
        "Experiment Viewed",
        {"experiment": _at("properties_json.experimentId"), "arm": _at("properties_json.variationId")},
        {},
        not_conversions=("Feature Evaluated",),
        ids=("user_id", "device_id"),
    ),
    "posthog": Tracker(
        "event",
        "$feature_flag_called",
        {
            "experiment": _at("properties.$feature_flag"),
            "arm": replace(_at("properties.$feature_flag_response"), translations={"true": "true"}),
        },
        {"unit": _at("distinct_id"), "timestamp": _at("timestamp")},
        not_arms=(None, "false"),
        not_conversions=("$identify", "$groupidentify", "$create_alias", "$set"),
    ),
    "unleash": Tracker(
        "eventType",
        "getVariant",
        {"experiment": _at("featureName"), "arm": _at("variant")},
        {"unit": _at("context.userId")},
        not_arms=("disabled",),
        kinds=("assignment",),
    ),
}


@dataclass(frozen=True)
class Envelope:
    """A wrapper around a row or a message of the user's own design."""

    under: tuple[str, ...]
    """Where the fields that the user does not name are looked for, by our names."""
    expand: Callable[[Source], list[Source]]
    timestamp: str | None = None

    def source(self, topic: str, kind: Kind) -> Source:
        fields = {name: Field((Path((*self.under, name)),)) for name in FIELDS[kind]}
        if self.timestamp:
            fields["timestamp"] = _at(self.timestamp)
        return Source(topic, kind, fields)


def _cloudevents(source: Source) -> list[Source]:
    """Paths are as in structured mode. In binary mode, attributes are headers and the value is `data`."""

    def binary(path: Path) -> list[Path]:
        first, *rest = path.keys
        if path.in_header:
            return [path]
        return [Path(tuple(rest)) if first == "data" and rest else Path((f"ce_{first}",), in_header=True)]

    return [
        _only(source, _is("header:ce_type", None)),
        _only(_moved(source, binary), _is_not("header:ce_type", None)),
    ]


def _connect(source: Source) -> list[Source]:
    """The converter wraps a record in `payload` only where it is set to send schemas."""
    fields = source.fields | {"timestamp": replace(source.fields["timestamp"], days=True)}
    return [
        _moved(
            replace(source, fields=fields),
            lambda path: [path] if path.in_header else [Path(("payload", *path.keys)), path],
        )
    ]


def _debezium(source: Source) -> list[Source]:
    if source.kind == "assignment":
        return _connect(_only(source, _is("op", "c", "r", "u")))
    # An update need not touch the row's own time, so only the time of the change puts corrections in order.
    changed = source.fields["timestamp"]
    changed = replace(changed, paths=(read_path("source.ts_ms"), *changed.paths))
    update = replace(source, fields=source.fields | {"correction": Field(default=True), "timestamp": changed})
    return _connect(_only(source, _is("op", "c", "r"))) + _connect(_only(update, _is("op", "u")))


def _only(source: Source, condition: Condition) -> Source:
    return replace(source, conditions=(condition, *source.conditions))


def _moved(source: Source, move: Callable[[Path], list[Path]]) -> Source:
    def moved(field: Field) -> Field:
        return replace(field, paths=tuple(new for path in field.paths for new in move(path)))

    return replace(
        source,
        fields={name: moved(field) for name, field in source.fields.items()},
        conditions=tuple(replace(condition, field=moved(condition.field)) for condition in source.conditions),
    )


PLAIN = Envelope((), lambda source: [source])
ENVELOPES = {
    "cloudevents": Envelope(("data",), _cloudevents, timestamp="time"),
    "connect": Envelope((), _connect),
    "debezium": Envelope(("after",), _debezium),
}
