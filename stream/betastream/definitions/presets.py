"""What is fixed about other tools' formats. Each preset turns what the user wrote into full sources."""

from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import replace

from betastream.definitions.mapping import (
    FIELDS,
    IDS,
    Condition,
    Field,
    Kind,
    Path,
    Scalar,
    Source,
    link_source,
)
from betastream.definitions.paths import read_path

_MAPPED = "mapped"
_STRUCTURED = r"(?is)application/cloudevents.*"


def _at(*paths: str) -> Field:
    return Field(tuple(map(read_path, paths)))


def _is(path: str, *texts: str | None) -> Condition:
    return Condition(_at(path), frozenset(texts))


def _is_not(path: str, *texts: str | None) -> Condition:
    return Condition(_at(path), frozenset(texts), wanted=False)


def _properties(*names: str) -> Field:
    return _at(*(f"properties.{name}" for name in names))


@dataclass(frozen=True)
class Tracker:
    """A tool that sends named events, some of which show that a user saw a variant."""

    event: str
    exposures: tuple[str, ...]
    assignment: dict[str, Field]
    shared: dict[str, Field]
    enrols: tuple[Condition, ...] = ()
    """What else must hold of an exposure."""
    not_arms: tuple[str | None, ...] = ()
    """What the tool gives a user who is outside the experiment."""
    holdout: str | None = None
    """A pattern for more of those."""
    not_conversions: tuple[str, ...] = ()
    """The tool's own housekeeping."""
    ids: tuple[str, ...] = ()
    """Where there are two, the user must choose the one that enrols."""
    same_as: Field | None = None
    """Where there is one, the id that its user had before."""
    alias: tuple[Field, Field, *tuple[Condition, ...]] | None = None
    """The two ids of a call that joins them, and what marks such a call."""
    kinds: tuple[Kind, ...] = ("assignment", "outcome")
    project: Field | None = None

    def source(self, topic: str, kind: Kind, conversions: dict[str, Scalar] | None) -> Source:
        """`conversions` maps events to metrics. None makes every other event a metric of its own."""
        if kind == "assignment":
            fields = self.assignment
            conditions = (_is(self.event, *self.exposures), *self.enrols)
            filters = {f"{self.event} = {' or '.join(map(repr, self.exposures))}": conditions[0]}
        else:
            metric = replace(_at(self.event), translations=conversions or {})
            fields = {"metric": metric, "success": Field(default=True)}
            conditions = (
                _is_not(self.event, None, *self.exposures, *self.not_conversions)
                if conversions is None
                else _is(self.event, *conversions),
            )
            filters = {
                f"conversions: {self.event} = {each!r}": _is(self.event, each) for each in conversions or ()
            }
        return Source(topic, kind, self.shared | fields, conditions, project=self.project, filters=filters)

    def linked(self, sources: list[Source], filtered: Source) -> list[Source]:
        """With a source for each way that the tool links ids. `filtered` has only the user's conditions.

        A `unit` that is none of the tool's ids, such as a company's, is not a person to link by default.
        """
        unit, ids = sources[0].fields["unit"], [*map(_at, self.ids)] or [self.shared["unit"]]
        is_ours = any(unit.paths == each.paths for each in ids)
        default = next((each for each in ids if each.paths != unit.paths), self.same_as) if is_ours else None
        other = sources[0].fields.get("same_as", default)
        if not (other and other.paths):
            return sources
        # An outcome counts under whichever id it has. An assignment must have the one that drew its arm.
        either = {"unit": replace(unit, paths=unit.paths + other.paths), "same_as": other}
        return [
            *(
                replace(each, fields=each.fields | either) if each.kind == "outcome" else each
                for each in sources
            ),
            link_source(filtered, unit, other),
            *([link_source(filtered, *self.alias)] if self.alias and is_ours else []),
        ]

    def expand(self, source: Source) -> list[Source]:
        """Leaves out users who are outside the experiment, unless `arm` maps their variant to an arm."""
        if source.kind == "assignment" and self.not_arms:
            arm = source.fields["arm"]
            variant = Field(
                self.assignment["arm"].paths,
                _MAPPED if arm.paths and arm.default is not None else None,
                dict.fromkeys(arm.translations, _MAPPED),
            )
            inside = Condition(variant, frozenset(self.not_arms), wanted=False, pattern=self.holdout)
            source = replace(source, conditions=(*source.conditions, inside))
        return [source]


TRACKERS = {
    "segment": Tracker(
        "event",
        ("Experiment Viewed",),
        # Its spec has snake case. Its integrations send camel case, and that for VWO no variation's id.
        {
            "experiment": _properties("experiment_id", "experimentId", "experiment_name", "experimentName"),
            "arm": _properties("variation_id", "variationId", "variation_name", "variationName"),
        },
        {"timestamp": _at("timestamp")},
        enrols=(_is_not("properties.isInCampaignHoldback", "true"),),
        ids=("userId", "anonymousId"),
        alias=(_at("userId", "anonymousId"), _at("previousId")),
    ),
    "growthbook": Tracker(
        "event_name",
        ("Experiment Viewed",),
        {"experiment": _at("properties_json.experimentId"), "arm": _at("properties_json.variationId")},
        {},
        not_conversions=("Feature Evaluated",),
        ids=("user_id", "device_id"),
    ),
    "posthog": Tracker(
        "event",
        ("$feature_flag_called", "$experiment_exposure"),
        {
            "experiment": _properties("$feature_flag"),
            "arm": _properties(
                "$feature_flag_variant_key", "$feature_flag_variant", "$feature_flag_response"
            ),
        },
        {"unit": _at("distinct_id"), "timestamp": _at("timestamp")},
        # Such a call gives the flag's value, not a variant. If it enrols the user, an exposure comes with it.
        enrols=(_is_not("properties.$feature_flag_config_version", "2", "2.0"),),
        not_arms=(None, "", "false"),
        holdout=r"holdout-\d+",
        not_conversions=("$identify", "$groupidentify", "$create_alias", "$merge_dangerously", "$set"),
        # Not `$device_id`, which outlasts a logout. PostHog joins nobody by it either.
        same_as=_properties("$anon_distinct_id"),
        alias=(_at("distinct_id"), _properties("alias"), _is("event", "$create_alias", "$merge_dangerously")),
        project=_at("team_id"),
    ),
    "unleash": Tracker(
        "eventType",
        ("getVariant",),
        {"experiment": _at("featureName"), "arm": _at("variant")},
        {"unit": _at("context.userId")},
        # Where the flag is off, the variant is the caller's fallback, which may bear an arm's name.
        enrols=(_is_not("enabled", "false"),),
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

    structured = Condition(_at("header:content-type"), frozenset(), pattern=_STRUCTURED)
    otherwise = replace(structured, wanted=False)
    return [
        _only(source, structured),
        # With no attributes in the headers, as in a file, they can only be in the value.
        _only(source, otherwise, _is("header:ce_type", None)),
        _only(_moved(source, binary), otherwise, _is_not("header:ce_type", None)),
    ]


def _connect(source: Source) -> list[Source]:
    """The converter wraps a record in `payload` only where it is set to send schemas."""
    fields = {name: replace(field, days=name == "timestamp") for name, field in source.fields.items()}
    return [
        _moved(
            replace(source, fields=fields, connect=True),
            lambda path: [path] if path.in_header else [Path(("payload", *path.keys)), path],
        )
    ]


# What says which row a change is to, and when it came. See decode/changes.py.
_VERSION = {
    "op": _at("op"),
    "row": Field(),
    "id": _at("after.id"),
    "changed": _at("source.ts_ms"),
    # PostgreSQL has `lsn`, MySQL `file`, `pos` and `row`, and Oracle `scn`. The rest are SQL Server's.
    "log": _at("source.file", "source.change_lsn"),
    "position": _at("source.lsn", "source.pos", "source.change_lsn", "source.scn"),
    "step": _at("source.row", "source.event_serial_no"),
}


def _debezium(source: Source) -> list[Source]:
    leaves_a_row = _is("op", "c", "r", "u")
    if source.kind == "outcome":
        fields = _VERSION | source.fields | {f"former_{name}": _before(source.fields[name]) for name in IDS}
        source = replace(source, fields=fields, changes=leaves_a_row)
    return _connect(_only(source, leaves_a_row))


def _before(field: Field) -> Field:
    paths = tuple(Path(("before", *path.keys[1:])) for path in field.paths if path.keys[0] == "after")
    return replace(field, paths=paths, default=None)


def _only(source: Source, *conditions: Condition) -> Source:
    return replace(source, conditions=conditions + source.conditions)


def _moved(source: Source, move: Callable[[Path], list[Path]]) -> Source:
    def moved(field: Field) -> Field:
        return replace(field, paths=tuple(new for path in field.paths for new in move(path)))

    def tested(condition: Condition) -> Condition:
        return replace(condition, field=moved(condition.field))

    return replace(
        source,
        fields={name: moved(field) for name, field in source.fields.items()},
        conditions=tuple(map(tested, source.conditions)),
        changes=source.changes and tested(source.changes),
        filters={words: tested(test) for words, test in source.filters.items()},
    )


PLAIN = Envelope((), lambda source: [source])
ENVELOPES = {
    "cloudevents": Envelope(("data",), _cloudevents, timestamp="time"),
    "connect": Envelope((), _connect),
    "debezium": Envelope(("after",), _debezium),
}
