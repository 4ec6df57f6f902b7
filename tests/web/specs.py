"""Judges real output by the published specifications."""

from importlib.resources import files
from urllib.parse import urlsplit

import yaml
from jsonschema import Draft7Validator
from referencing import Registry
from referencing.jsonschema import DRAFT7

FOLDER = files("betastream.web") / "spec"
SPECS = {path.name: yaml.safe_load(path.read_text(encoding="utf-8")) for path in FOLDER.iterdir()}


def _closed(schema):
    """Users must allow for new fields. We must describe each one that we write."""
    if isinstance(schema, list):
        return [_closed(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    closing = {"additionalProperties": False} if {"type", "properties"} <= schema.keys() else {}
    return closing | {key: _closed(value) for key, value in schema.items()}


_REGISTRY = Registry().with_resources(
    (name, DRAFT7.create_resource(_closed(spec))) for name, spec in SPECS.items()
)


def check(value, reference):
    Draft7Validator(
        {"$ref": reference}, registry=_REGISTRY, format_checker=Draft7Validator.FORMAT_CHECKER
    ).validate(value)


def check_reply(reply, path=None, status=200):
    """The reply's JSON, once it is seen to be what OpenAPI promises for its path."""
    assert reply.status_code == status, reply.text
    path, method = path or urlsplit(reply.url).path, reply.request.method.lower()
    key = "200" if status == 200 else "default"
    inline = f"#/paths/{path.replace('/', '~1')}/{method}/responses/{key}"
    response = SPECS["openapi.yaml"]["paths"][path][method]["responses"][key].get("$ref", inline)
    check(
        reply.json(),
        f"openapi.yaml{response}/content/{reply.headers['Content-Type'].replace('/', '~1')}/schema",
    )
    return reply.json()
