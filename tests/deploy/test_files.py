"""The deployment's files, judged by the tools that will read them."""

import re
import subprocess
from pathlib import Path

import kubernetes_validate
import yaml

from betastream.cli import main
from betastream.definitions.reader import parse_definitions
from betastream.kafka.local.java import KAFKA_VERSION
from tests.deploy.stack import ROOT, compose_services
from tests.programs import program


def test_compose_pins_its_images_checks_health_and_publishes_on_loopback():
    services = compose_services()
    assert services["kafka"]["image"] == f"apache/kafka:{KAFKA_VERSION}"
    (volume,) = services["kafka"]["volumes"]
    assert (volume["type"], volume["target"]) == (
        "volume",
        services["kafka"]["environment"]["KAFKA_LOG_DIRS"],
    )
    for service in services.values():
        assert "build" in service or re.search(r":v?\d+\.\d+\.\d+$", service["image"])
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", ()))
        assert "healthcheck" in service
        assert all(
            Path(each["source"]).is_dir() for each in service.get("volumes", ()) if each["type"] == "bind"
        )


def test_the_manifests_fit_their_schemas_and_give_options_that_exist():
    built = subprocess.check_output([program("kustomize"), "build", ROOT / "deploy/kubernetes"])
    resources = list(yaml.safe_load_all(built))
    for resource in resources:
        kubernetes_validate.validate(resource, kubernetes_validate.utils.latest_version(), strict=True)

    maps = {each["metadata"]["name"]: each["data"] for each in resources if each["kind"] == "ConfigMap"}
    parse_definitions(maps["betastream-definitions"]["betastream.toml"])
    pods = [each["spec"]["template"]["spec"] for each in resources if each["kind"] == "Deployment"]
    assert len(pods) == 2
    for pod in pods:
        (container,) = pod["containers"]
        assert pod["enableServiceLinks"] is False
        assert {"livenessProbe", "readinessProbe"} <= container.keys() and container["resources"]["limits"]
        name, *arguments = container["args"]
        command = main.get_command(None, name)
        command.make_context(name, [*arguments, "--brokers", "given-by-the-environment"])
        settings = maps[container["envFrom"][0]["configMapRef"]["name"]]
        assert settings.keys() <= {option.envvar for option in command.params}


def test_alerts_fire_when_they_should():
    folder = ROOT / "deploy/prometheus"
    subprocess.run([program("promtool"), "check", "config", folder / "prometheus.yml"], check=True)
    subprocess.run([program("promtool"), "test", "rules", folder / "rules.test.yml"], check=True)


def test_each_alert_has_its_entry_in_the_runbook():
    (group,) = yaml.safe_load((ROOT / "deploy/prometheus/rules.yml").read_text())["groups"]
    links = [rule["annotations"]["runbook"] for rule in group["rules"] if "alert" in rule]
    entries = re.findall(r"^## (\w+)$", (ROOT / "docs/runbook.md").read_text(), re.MULTILINE)
    assert links == [f"docs/runbook.md#{entry.lower()}" for entry in entries]
