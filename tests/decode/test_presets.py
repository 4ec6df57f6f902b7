"""What each tool really sends, beyond the manual's examples."""

import json
from base64 import b64encode

import pytest
from click.testing import CliRunner

from betastream.cli import main
from tests.decode.decoding import ASSIGNMENT, assignment, decode, decoder_for, facts_in, outcome, record
from tests.decode.test_sources import ASSIGNMENTS, SOURCE
from tests.support import create_topic, send, wait_for

POSTHOG = SOURCE + 'preset = "posthog"\n'
DEBEZIUM = ASSIGNMENTS + 'preset = "debezium"\n'
POOLED = "are pooled, such as team_id 1 and 2"


def flag(response, event="$feature_flag_called", team_id=1, **more):
    properties = {"$feature_flag": "e", "$feature_flag_response": response}
    properties |= {f"$feature_flag_{name}": value for name, value in more.items()}
    return {"event": event, "distinct_id": "u", "team_id": team_id, "properties": json.dumps(properties)}


def arms(values, config):
    decoded = decode("t", values, config)
    assert not decoded.rejections
    return [fact[3] for fact in facts_in(decoded) if fact[0] == "assignment"]


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("", ["true", "holdout-page"]),
        ('arm = { map = { true = "on", false = "off" } }', ["on", "off", "off", "holdout-page"]),
        ('arm = { map = { holdout-12 = "held" } }', ["true", "held", "holdout-page"]),
        (
            'arm = { from = "properties.$feature_flag_response", map = { false = false }, value = "none" }',
            ["true", "false", "false", "none", "holdout-page"],
        ),
    ],
)
def test_posthog_leaves_out_users_outside_the_experiment_unless_their_response_is_mapped(setting, expected):
    responses = [True, False, "false", None, "holdout-12", "holdout-page"]
    assert arms(map(flag, responses), POSTHOG + setting) == expected


def test_posthog_enrols_by_the_variant_of_an_exposure_and_not_by_the_value_of_its_call():
    call = flag(True, config_version=2, reason_code="experiment_split", variant_key="test")
    targeted = flag("blue", config_version=2, reason_code="targeting_match")
    exposure = flag(True, "$experiment_exposure", variant_key="test")
    assert facts_in(decode("t", [call, targeted, exposure], POSTHOG)) == [assignment("e", "u", "test")]


@pytest.mark.parametrize(
    ("setting", "warnings"),
    [("", 1), ("where = { team_id = 1 }", 0), ("where = { team_id = [1, 2] }", 0), ("unless.team_id = 3", 1)],
)
def test_pooled_projects_are_warned_of_once_unless_they_were_chosen(setting, warnings, caplog):
    decoder = decoder_for(POSTHOG + setting)
    for value in (flag("a"), flag("a", team_id=None), flag("a", "purchase", team_id=2), flag("a", team_id=3)):
        decode("t", [value], decoder=decoder)
    assert [POOLED in message for message in caplog.messages] == [True] * warnings


def test_replay_warns_of_pooled_projects(tmp_path):
    (tmp_path / "c.toml").write_text(POSTHOG)
    (tmp_path / "t.jsonl").write_text("".join(f"{json.dumps(flag('a', team_id=n))}\n" for n in (1, 2)))
    arguments = ["replay", "--config", f"{tmp_path}/c.toml", "--events", f"{tmp_path}/t.jsonl"]
    assert POOLED in CliRunner().invoke(main, arguments, catch_exceptions=False).stderr


def test_doctor_and_a_worker_warn_of_pooled_projects(brokers, name, start_worker, tmp_path):
    create_topic(brokers, f"{name}-events")
    send(brokers, f"{name}-events", [flag("a", team_id=n) for n in (1, 2)])
    (tmp_path / "c.toml").write_text(config := POSTHOG.replace('"t"', f'"{name}-events"'))
    arguments = ["doctor", "--brokers", brokers, "--name", name, "--config", f"{tmp_path}/c.toml"]
    assert POOLED in CliRunner().invoke(main, arguments, catch_exceptions=False).stdout
    worker = start_worker(config)
    wait_for(lambda: POOLED in worker.log.read_text())


def test_segment_reads_what_its_integrations_send():
    sent = [
        {"experimentId": "e", "experimentName": "E", "variationId": 7, "variationName": "Blue"},
        {"experimentId": "e", "variationName": "Control"},
        {"experimentId": "e", "variationId": 8, "isInCampaignHoldback": True},
        {"experimentId": "e", "variationId": 0, "isInCampaignHoldback": False},
    ]
    values = [{"event": "Experiment Viewed", "userId": "u", "properties": each} for each in sent]
    decoded = decode("t", values, SOURCE + 'preset = "segment"\nunit = "userId"')
    assert facts_in(decoded) == [assignment("e", "u", arm) for arm in ("7", "Control", "0")]


@pytest.mark.parametrize(
    ("content_type", "arm"),
    [
        (b"application/cloudevents+json", "structured"),
        (b"Application/CloudEvents+JSON; charset=UTF-8", "structured"),
        (b"application/json", "binary"),
        (b"\xff", "binary"),
        (None, "binary"),
    ],
)
def test_the_mode_of_a_cloudevent_comes_from_its_content_type(content_type, arm):
    value = ASSIGNMENT | {"arm": "binary", "type": "seen", "data": ASSIGNMENT | {"arm": "structured"}}
    sent = record(value, headers=[("ce_type", b"seen"), ("content-type", content_type)])
    assert arms([sent], ASSIGNMENTS + 'preset = "cloudevents"\nwhere.type = "seen"') == [arm]


def base64(digits):
    return b64encode(digits.to_bytes(digits.bit_length() // 8 + 1, signed=True)).decode()


def change(row, **scales):
    name = "org.apache.kafka.connect.data.Decimal"
    fields = [{"field": f, "name": name, "parameters": {"scale": str(s)}} for f, s in scales.items()]
    schema = {"type": "struct", "fields": [{"field": "after", "fields": fields}]}
    return {"schema": schema, "payload": {"op": "c", "after": row}}


def test_a_decimal_is_read_however_debezium_spells_it():
    rows = [
        change(ASSIGNMENT | {"unit": base64(17), "probability": base64(2500)}, unit=0, probability=4),
        change(ASSIGNMENT | {"unit": base64(1700), "probability": base64(25)}, unit=2, probability=2),
        change(ASSIGNMENT | {"unit": 17, "probability": 0.25}, unit=0, probability=2),
        change(ASSIGNMENT | {"unit": {"scale": 0, "value": base64(17)}, "probability": "0.2500"}),
    ]
    assert facts_in(decode("t", rows, DEBEZIUM)) == [assignment("e", "17", "a", probability=0.25)] * 4
    results = [change({"unit": "AQ==", "success": base64(1)}, success=0), change({"unit": 2, "success": "0"})]
    decoded = decode("t", results, DEBEZIUM.replace("assignment", "outcome"))
    assert facts_in(decoded) == [outcome("AQ==", True), outcome("2", False)]


def test_a_decimal_with_no_schema_names_the_connectors_setting(caplog):
    rows = [ASSIGNMENT | {"unit": base64(17)}, ASSIGNMENT | {"probability": base64(2500)}]
    decoded = decode("t", [{"op": "c", "after": row} for row in rows], DEBEZIUM)
    (rejection,), (warning,) = decoded.rejections, caplog.messages
    assert "decimal.handling.mode=string" in rejection.detail
    assert "decimal.handling.mode=string" in warning
