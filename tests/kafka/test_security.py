"""Reading the security settings. No broker is needed."""

import pytest
from click.testing import CliRunner

from betastream.cli import main
from betastream.errors import BetastreamError
from betastream.kafka.cluster import Cluster
from betastream.kafka.security import Security

SCRAM = {"security.protocol": "SASL_SSL", "sasl.mechanism": "SCRAM-SHA-256", "sasl.username": "ann"}
OAUTH = {"security.protocol": "SASL_SSL", "sasl.mechanism": "OAUTHBEARER"}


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
