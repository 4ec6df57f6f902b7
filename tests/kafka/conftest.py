"""A broker like a real cluster's: TLS, mutual TLS, every SASL mechanism, and ACLs."""

from dataclasses import dataclass
from pathlib import Path

import pytest
import trustme
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from cryptography.hazmat.primitives import serialization

from betastream.kafka.connect.security import variable
from betastream.kafka.local import local_kafka
from betastream.runtime.processes import free_port, is_listening
from tests.support import administer, wait_for, wait_for_brokers

PASSWORD = "correct-horse"
_SECURITY = "org.apache.kafka.common.security"


@dataclass
class Secured:
    folder: Path
    admin: str
    """A plain listener, on which everything is allowed."""
    mutual_tls: str
    sasl: str
    misadvertised: str
    """A listener that gives clients an address where nothing listens."""

    def scram(self, user="root"):
        return {
            "security.protocol": "SASL_SSL",
            "ssl.ca.location": str(self.folder / "ca.pem"),
            "sasl.mechanism": "SCRAM-SHA-512",
            "sasl.username": user,
            "sasl.password": PASSWORD,
        }


def environment(settings):
    return {variable(setting): value for setting, value in settings.items()}


def topic_settings(brokers, topic):
    """Those set on the topic itself."""
    resource = ConfigResource(ConfigResourceType.TOPIC, topic)
    (response,) = administer(brokers, lambda admin: admin.describe_configs([resource]))
    return {key: value for key, value, _, source, *_ in response.resources[0][-1] if source == 1}


def write_identity(path, certificate, encryption):
    key = serialization.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    pkcs8 = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption)
    path.write_bytes(pkcs8 + certificate.cert_chain_pems[0].bytes())


@pytest.fixture(scope="package")
def secured(needs_kafka, tmp_path_factory):
    folder = tmp_path_factory.mktemp("certificates")
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    write_identity(folder / "broker.pem", authority.issue_cert("127.0.0.1"), serialization.NoEncryption())
    locked = serialization.BestAvailableEncryption(PASSWORD.encode())
    write_identity(folder / "client.pem", authority.issue_cert("client.example"), locked)
    jaas = "listener.name.sasl_ssl.{}.sasl.jaas.config"
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "broker.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": folder / "ca.pem",
        "ssl.principal.mapping.rules": "RULE:^.*$/root/",
        "listener.name.ssl.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
        jaas.format("plain"): f'{_SECURITY}.plain.PlainLoginModule required user_root="{PASSWORD}";',
        jaas.format("scram-sha-256"): f"{_SECURITY}.scram.ScramLoginModule required;",
        jaas.format("scram-sha-512"): f"{_SECURITY}.scram.ScramLoginModule required;",
        jaas.format("oauthbearer"): f"{_SECURITY}.oauthbearer.OAuthBearerLoginModule required"
        ' unsecuredLoginStringClaim_sub="broker";',
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:root",
    }
    users = [(256, "root"), (512, "root"), (512, "worker"), (512, "allocator")]
    scram = [f"SCRAM-SHA-{bits}=[name={user},password={PASSWORD}]" for bits, user in users]
    plain, ports = free_port(), {"SSL": free_port(), "SASL_SSL": free_port(), "SASL_PLAINTEXT": free_port()}
    advertised = {"PLAINTEXT": plain, **ports, "SASL_PLAINTEXT": free_port()}
    properties["advertised.listeners"] = ",".join(f"{k}://127.0.0.1:{port}" for k, port in advertised.items())
    properties["listener.name.sasl_plaintext.sasl.enabled.mechanisms"] = "SCRAM-SHA-512"
    properties["listener.name.sasl_plaintext.scram-sha-512.sasl.jaas.config"] = properties[
        jaas.format("scram-sha-512")
    ]
    with local_kafka(plain, properties=properties, listeners=ports, scram=scram) as kafka:
        wait_for_brokers(kafka.brokers)
        wait_for(lambda: all(map(is_listening, ports.values())))
        yield Secured(folder, kafka.brokers, *(f"127.0.0.1:{port}" for port in ports.values()))
