"""OpenFeature's own SDKs and OFREP providers, against a real server."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from openfeature import api as openfeature
from openfeature.contrib.provider.ofrep import OFREPProvider
from openfeature.evaluation_context import EvaluationContext

from tests.programs import program
from tests.support import wait_for

NODE = Path(__file__).parent / "node"


def in_python(url, token, cases):
    openfeature.set_provider_and_wait(
        OFREPProvider(url, headers_factory=lambda: {"Authorization": f"Bearer {token}"})
    )
    client, found = openfeature.get_client(), []
    for flag, context in cases:
        attributes = {key: value for key, value in context.items() if key != "targetingKey"}
        got = client.get_string_details(
            flag, "default", EvaluationContext(context.get("targetingKey"), attributes)
        )
        code = got.error_code and got.error_code.value
        found.append([got.value, got.variant, got.reason, code, got.flag_metadata.get("enrolled")])
    openfeature.shutdown()
    return found


def in_node(url, token, cases):
    if not (NODE / "node_modules").exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"run `npm ci` in {NODE}")
    command = [program("node"), NODE / "evaluate.js", url, token, json.dumps(cases)]
    return json.loads(subprocess.check_output(command, timeout=120))


@pytest.mark.parametrize("evaluate", [in_python, in_node])
def test_a_provider_gets_arms_and_understands_errors(shop, api, evaluate):
    unit = evaluate.__name__
    cases = [
        ("checkout", {"targetingKey": unit, "group": "north", "plan": "free"}),
        ("shipped", {"targetingKey": unit}),
        ("nothing", {"targetingKey": unit}),
        ("checkout", {"plan": "free"}),
        ("checkout", {"targetingKey": "undefined"}),
    ]
    drawn, *others = evaluate(api.url, api.token, cases)
    (logged,) = wait_for(lambda: shop.logged(unit))
    assert logged["group"] == "north"
    assert drawn == [logged["arm"], logged["arm"], "SPLIT", None, True]
    assert others == [
        ["blue", "blue", "STATIC", None, False],
        ["default", None, "ERROR", "FLAG_NOT_FOUND", None],
        ["default", None, "ERROR", "TARGETING_KEY_MISSING", None],
        ["default", None, "ERROR", "INVALID_CONTEXT", None],
    ]
    assert evaluate(api.url, "results", cases[:1]) == [["default", None, "ERROR", "GENERAL", None]]
