import orjson
import pytest
from jsonschema import Draft7Validator, ValidationError
from openapi_spec_validator import validate

from betastream.decode.decoder import Decoder
from betastream.decode.names import Names
from betastream.definitions.model import Definitions
from tests.support import read_topic, send, wait_for
from tests.web.samples import CONVERSIONS, now_ms, snapshots
from tests.web.specs import FOLDER, SPECS, check

GUARDED = """
[experiments.checkout]
control = "control"
primary = "default"
planned_units = 2000
margin = 0.02
metrics.refund = { guardrail = true, better = "lower" }
"""


def test_the_specifications_are_well_formed():
    validate(SPECS["openapi.yaml"], base_uri=(FOLDER / "openapi.yaml").as_uri())
    for name in ("assignment", "outcome", "snapshot", "point"):
        Draft7Validator.check_schema(SPECS[f"{name}.schema.json"])


@pytest.mark.parametrize(
    "config", ["", CONVERSIONS, GUARDED, "[experiments.checkout.metrics.a]\n[experiments.checkout.metrics.b]"]
)
def test_the_engines_snapshots_fit_the_schema(config):
    made = snapshots({"blue": 0.3, "control": 0.1, "stray": 0.2}, config, groups=["north", "south"])
    for snapshot in made:
        check(snapshot, "snapshot.schema.json")
    with pytest.raises(ValidationError):
        check(made[0] | {"undescribed": 1}, "snapshot.schema.json")


@pytest.mark.parametrize(
    ("kind", "event"),
    [
        ("assignment", {"experiment": "e", "unit": 42, "arm": "a", "group": None, "timestamp": 1.7e9}),
        ("assignment", {"experiment": "e", "unit": "u", "withdrawn": True}),
        ("assignment", {"experiment": "e", "unit": "u"}),
        ("assignment", {"experiment": "", "unit": "u", "arm": "a"}),
        ("assignment", {"experiment": "e", "unit": "u", "arm": "a", "probability": 1.5}),
        ("assignment", {"experiment": "e", "unit": "u", "arm": False, "split": []}),
        ("assignment", {"experiment": "e", "unit": True, "arm": "a", "split": "s"}),
        ("outcome", {"experiment": "e", "unit": "u", "success": 0, "arm": True}),
        ("outcome", {"unit": "u", "success": 0, "other": []}),
        ("outcome", {"unit": "u", "success": "yes"}),
        ("outcome", {"unit": "u", "success": True, "correction": True}),
        (
            "outcome",
            {"unit": "u", "success": 1, "correction": True, "experiment": "e", "timestamp": "2026-01-01"},
        ),
    ],
)
def test_the_event_schemas_accept_what_the_decoder_accepts(kind, event):
    decoder = Decoder(Definitions(), Names(Definitions()), "assignment", "outcome")
    accepted = not decoder.decode_lines(kind, [orjson.dumps(event)], now_ms()).rejections
    assert Draft7Validator(SPECS[f"{kind}.schema.json"]).is_valid(event) == accepted


def test_a_worker_reads_and_writes_what_asyncapi_describes(brokers, name, start_worker):
    channels = SPECS["asyncapi.yaml"]["channels"]
    topic = {channel: described["address"].format(name=name) for channel, described in channels.items()}
    start_worker()
    for channel, message in (("assignments", "assignment"), ("outcomes", "outcome")):
        example, *_ = channels[channel]["messages"][message]["examples"]
        check(example["payload"], f"asyncapi.yaml#/channels/{channel}/messages/{message}/payload")
        send(brokers, topic[channel], [example["payload"], b"garbage"])

    def values(channel):
        return [orjson.loads(record.value) for record in read_topic(brokers, topic[channel])]

    # One success under a uniform prior.
    wait_for(lambda: any(arm["mean"] == 2 / 3 for point in values("history") for arm in point["arms"]))
    for channel, message in (("snapshots", "snapshot"), ("history", "point")):
        for value in values(channel):
            check(value, f"asyncapi.yaml#/channels/{channel}/messages/{message}/payload")
    for letter in wait_for(lambda: read_topic(brokers, topic["deadLetters"])):
        headers = {key: value.decode() for key, value in letter.headers}
        check(headers, "asyncapi.yaml#/channels/deadLetters/messages/deadLetter/headers")
