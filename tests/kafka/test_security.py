"""Reading the security settings. No broker is needed."""

import asyncio
import ssl
from base64 import urlsafe_b64decode

import pytest
from click.testing import CliRunner

from betastream.cli import main
from betastream.errors import BetastreamError
from betastream.kafka.connect.cluster import Cluster
from betastream.kafka.connect.msk import IamTokens
from betastream.kafka.connect.security import Security

SCRAM = {"security.protocol": "SASL_SSL", "sasl.mechanism": "SCRAM-SHA-256", "sasl.username": "ann"}
OAUTH = {"security.protocol": "SASL_SSL", "sasl.mechanism": "OAUTHBEARER"}
FROM_FILE = OAUTH | {"sasl.oauthbearer.token.endpoint.url": "file:///token"}


def test_a_java_client_properties_file_is_understood(tmp_path):
    path = tmp_path / "client.properties"
    path.write_text(
        "# ssl.keystore.location=unused.jks\n"
        "bootstrap.servers=elsewhere:9092\n"
        "security.protocol = SASL_SSL\n"
        "sasl.mechanism=PLAIN\n"
        "sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required \\\n"
        "    username='ann' \\\n"
        '    password="a=b; c";\n'
    )
    security = Security.gather({}, path)
    assert (security.get("sasl.username"), security.get("sasl.password")) == ("ann", "a=b; c")
    assert Cluster("kafka", security).brokers == "kafka:9092"
    assert security.tls.check_hostname


@pytest.mark.parametrize(
    ("mechanism", "handler"),
    [
        (
            "AWS_MSK_IAM",
            "client.callback.handler.class=software.amazon.msk.auth.iam.IAMClientCallbackHandler",
        ),
        ("OAUTHBEARER", "login.callback.handler.class=software.amazon.msk.auth.iam.IAMOAuthBearerLogin"),
    ],
)
def test_both_of_amazons_files_mean_iam_in_the_brokers_region(tmp_path, monkeypatch, mechanism, handler):
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    path = tmp_path / "client.properties"
    path.write_text(f"security.protocol=SASL_SSL\nsasl.mechanism={mechanism}\nsasl.{handler}")
    security = Security.gather({}, path)
    assert security.mechanism == "AWS_MSK_IAM"
    for host, region in (
        ("b.c1.kafka-serverless.eu-north-1.amazonaws.com", b"eu-north-1"),
        ("b", b"us-east-1"),
    ):
        assert region in urlsafe_b64decode(asyncio.run(IamTokens(security, host).token()) + "==")


def test_a_file_that_allows_only_the_newest_tls_is_obeyed():
    for enabled, least in (("TLSv1.3", ssl.TLSVersion.TLSv1_3), ("TLSv1.2,TLSv1.3", ssl.TLSVersion.TLSv1_2)):
        assert (
            Security({"security.protocol": "SSL", "ssl.enabled.protocols": enabled}).tls.minimum_version
            == least
        )


def test_what_is_given_beats_the_environment_which_beats_the_file(tmp_path, monkeypatch):
    (tmp_path / "client.properties").write_text("sasl.password=old\nsasl.username=old")
    (tmp_path / "password").write_text("from a file\n")
    monkeypatch.setenv("BETASTREAM_SASL_PASSWORD_FILE", str(tmp_path / "password"))
    monkeypatch.setenv("BETASTREAM_SASL_USERNAME", "bob")
    security = Security.gather(SCRAM, tmp_path / "client.properties")
    assert (security.get("sasl.username"), security.get("sasl.password")) == ("ann", "from a file")
    assert "from a file" not in repr(security) + repr(Cluster("kafka", security))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"security.protocol": "TLS"}, "security.protocol must be one of"),
        ({"sasl.username": "ann"}, "security.protocol is PLAINTEXT, which would not use it"),
        ({"security.protocol": "SASL_PLAINTEXT", "ssl.ca.location": "ca.pem"}, "would not use it"),
        (SCRAM, "set BETASTREAM_SASL_PASSWORD or BETASTREAM_SASL_PASSWORD_FILE"),
        (SCRAM | {"sasl.mechanism": "GSSAPI"}, "sasl.mechanism must be one of"),
        (SCRAM | {"sasl.password.file": "absent"}, "cannot read the file that sasl.password.file names"),
        (SCRAM | {"sasl.jaas.config": 'Module required tokenauth="true";'}, "option tokenauth"),
        (SCRAM | {"ssl.cipher.suites": "TLS_AES_256_GCM_SHA384"}, "ssl.cipher.suites is not supported"),
        (SCRAM | {"sasl.mechanism": "AWS_MSK_IAM"}, "set BETASTREAM_SASL_AWS_REGION"),
        (FROM_FILE | {"sasl.oauthbearer.extensions": "pool"}, "must be KEY=VALUE"),
        (FROM_FILE | {"sasl.oauthbearer.extensions": "a=b\x01auth=c"}, "must be KEY=VALUE"),
        (SCRAM | {"sasl.pasword": "typo"}, "sasl.pasword is not supported"),
        ({"security.protocol": "SSL", "ssl.truststore.location": __file__}, "must hold PEM"),
        ({"security.protocol": "SSL", "ssl.certificate.location": "absent.pem"}, "No such file"),
        (OAUTH | {"sasl.oauthbearer.token.endpoint.url": "http://login.example/token"}, "https://"),
    ],
)
def test_settings_that_cannot_work_are_refused_by_name(settings, message):
    with pytest.raises(BetastreamError, match=message):
        Cluster("kafka", Security(settings))


@pytest.mark.parametrize("brokers", ["", "a:b", "a:70000", "a:1,", "kafka://ann:secret@a:1"])
def test_a_malformed_address_is_one_line(brokers):
    result = CliRunner().invoke(main, ["serve", "--brokers", brokers])
    assert result.output == "Error: brokers must be HOST:PORT, or several of those with commas between\n"
