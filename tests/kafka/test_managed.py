"""The oldest Kafka that we support, with plug-ins that stand for managed services' policies and sign-ins."""

import asyncio
import os
import subprocess
import sys
from base64 import urlsafe_b64decode
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from betastream import Allocator
from betastream.errors import BetastreamError
from betastream.kafka.admin.provision import provision
from betastream.kafka.admin.topics import Topics
from betastream.kafka.connect.cluster import Cluster
from betastream.kafka.connect.security import Security
from betastream.kafka.local import local_kafka
from betastream.kafka.local.java import OLDEST_BROKER, classpath
from betastream.runtime.processes import free_port, is_listening
from tests.kafka.conftest import environment, topic_settings
from tests.kafka.test_locked_down import carry_out, printed_commands
from tests.programs import program
from tests.support import get_snapshot, read_topic, send, wait_for, wait_for_brokers

IAM = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "AWS_MSK_IAM", "sasl.aws.region": "eu-west-2"}
ASSUMED_ROLE = """<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>ASSUMED</AccessKeyId>
<SecretAccessKey>made-up</SecretAccessKey><SessionToken>made-up</SessionToken></Credentials>
</AssumeRoleResult></AssumeRoleResponse>"""


@pytest.fixture(scope="module")
def managed(needs_kafka, tmp_path_factory):
    folder, jars, port = tmp_path_factory.mktemp("plugins"), classpath(OLDEST_BROKER), free_port()
    sources = Path(__file__).with_name("plugins").glob("*.java")
    subprocess.run([program("javac"), "-cp", jars, "-d", folder, *sources], check=True)
    oauth = "listener.name.sasl_plaintext.oauthbearer.sasl"
    properties = {
        "create.topic.policy.class.name": "ManagedPolicy",
        "sasl.enabled.mechanisms": "OAUTHBEARER",
        f"{oauth}.server.callback.handler.class": "RecordingLogin",
        f"{oauth}.jaas.config": "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required"
        f' unsecuredLoginStringClaim_sub="broker" log="{folder}/logins";',
    }
    jars += os.pathsep + str(folder)
    with local_kafka(properties=properties, listeners={"SASL_PLAINTEXT": port}, jars=jars) as kafka:
        wait_for_brokers(kafka.brokers)
        wait_for(lambda: is_listening(port))
        yield SimpleNamespace(
            plain=kafka.brokers,
            sasl=f"127.0.0.1:{port}",
            last_login=lambda: (folder / "logins").read_text().splitlines()[-1].split(" ", 1),
        )


def provide(managed, name):
    return asyncio.run(provision(Cluster(managed.plain), Topics(name), 1))


async def log_in(brokers, security):
    async with Cluster(brokers, security).admin() as admin:
        await admin.describe_cluster()


def signed(token):
    return dict(parse_qsl(urlsplit(urlsafe_b64decode(token + "==").decode()).query))


def test_a_worker_and_an_allocator_count_on_a_serverless_cluster_through_iam(managed, name, start_worker):
    name = f"serverless-{name}"
    config = '[experiments.checkout]\narms = ["blue"]'
    worker = start_worker(config, "--shards", "1", name=name, brokers=managed.sasl, env=environment(IAM))
    with Allocator(managed.sasl, name=name, security=IAM) as allocator:
        assert allocator.wait_for("checkout", 60)
        allocator.record("checkout", "ann", allocator.assign("checkout", "ann").arm == "blue")
    send(managed.plain, f"{name}.outcomes", [b"garbage"])
    wait_for(lambda: get_snapshot(worker, "checkout")["metrics"]["default"]["arms"][0]["successes"] == 1)
    wait_for(lambda: read_topic(managed.plain, f"{name}.dead-letters"))
    assert worker.stop() == 0

    token, _ = managed.last_login()
    assert signed(token)["Action"] == "kafka-cluster:Connect"
    key, _, region, service, _ = signed(token)["X-Amz-Credential"].split("/")
    assert (key, region, service) == (os.environ["AWS_ACCESS_KEY_ID"], "eu-west-2", "kafka-cluster")


def test_only_the_advice_that_is_refused_is_left_out_and_the_log_says_which(managed, name, caplog):
    name = f"confluent-{name}"
    provide(managed, name)
    settings = topic_settings(managed.plain, f"{name}.snapshots")
    assert {"cleanup.policy", "segment.bytes", "max.message.bytes"} <= settings.keys()
    assert not {"segment.ms", "min.cleanable.dirty.ratio"} & settings.keys()
    assert "segment.ms" in topic_settings(managed.plain, f"{name}.units")
    assert topic_settings(managed.plain, f"{name}.assignments")["retention.ms"] == "-1"
    assert "refuses our segment.ms" in caplog.text
    assert "refuses our message.timestamp.after.max.ms" in caplog.text


def test_a_worker_learns_the_record_size_that_it_really_got(managed, name):
    assert set(provide(managed, f"small-{name}").record_bytes.values()) == {1_048_588}


def test_a_setting_that_results_depend_on_is_never_left_out(managed, name):
    with pytest.raises(BetastreamError, match=r"cannot be created \(No compaction"):
        provide(managed, f"uncompacted-{name}")


@pytest.mark.parametrize("service", ["confluent", "serverless"])
def test_the_printed_topics_can_be_created_and_suit_a_worker(managed, name, service):
    for words in printed_commands("--name", f"{service}-{name}", "--shards", "1"):
        if words[0] == "kafka-topics.sh":
            carry_out(managed.plain, words)
    assert provide(managed, f"{service}-{name}").record_bytes[f"{service}-{name}.snapshots"] == 8 << 20


def test_the_printed_script_applies_the_advice_that_is_not_refused(tmp_path):
    for tool in ("kafka-topics.sh", "kafka-acls.sh", "kafka-configs.sh"):
        (tmp_path / tool).write_text('#!/bin/sh\ncase "$*" in *segment.ms*) exit 1;; esac\necho "$@"')
        (tmp_path / tool).chmod(0o755)
    script = subprocess.check_output([sys.executable, "-m", "betastream", "topics", "--name", "n"], text=True)
    said = subprocess.check_output(["/bin/sh", "-s", "a,b"], input=script, env={"PATH": tmp_path}, text=True)
    assert (
        "a,b --add-config min.compaction.lag.ms=0 --alter --entity-type topics --entity-name n.arms" in said
    )
    assert "n.arms goes without segment.ms=" in said


def test_extensions_in_a_java_properties_file_reach_the_broker(managed, tmp_path):
    (tmp_path / "token").write_text("made-up")
    (tmp_path / "client.properties").write_text(
        "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=OAUTHBEARER\nssl.protocol=TLSv1.3\n"
        "sasl.login.connect.timeout.ms=15000\n"
        f"sasl.oauthbearer.token.endpoint.url=file\\://{tmp_path}/token\n"
        "sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required \\\n"
        "  extension_logicalCluster=lkc-1 extension_identityPoolId='pool-1,pool-2';\n"
    )
    asyncio.run(log_in(managed.sasl, Security.gather({}, tmp_path / "client.properties")))
    assert managed.last_login() == ["made-up", "{identityPoolId=pool-1,pool-2, logicalCluster=lkc-1}"]


def test_iam_signs_as_a_profile_or_as_a_role(managed, tmp_path, monkeypatch):
    (tmp_path / "keys").write_text("[shop]\naws_access_key_id=PROFILED\naws_secret_access_key=made-up")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "keys"))
    monkeypatch.setenv("AWS_DEFAULT_REGION", "eu-west-2")  # which botocore wants beside an endpoint of ours
    role = "arn:aws:iam::000000000000:role/made-up"

    async def sts(request):
        return web.Response(
            text=ASSUMED_ROLE, status=200 if (await request.post())["RoleArn"] == role else 403
        )

    async def signer(option):
        async with RawTestServer(sts) as server:
            monkeypatch.setenv("AWS_ENDPOINT_URL", str(server.make_url("")))
            await log_in(
                managed.sasl, Security(IAM | {"sasl.jaas.config": f"IAMLoginModule required {option};"})
            )
        return signed(managed.last_login()[0])["X-Amz-Credential"].partition("/")[0]

    assert asyncio.run(signer('awsProfileName="shop"')) == "PROFILED"
    assert asyncio.run(signer(f'awsRoleArn="{role}"')) == "ASSUMED"
    with pytest.raises(BetastreamError, match=r"signer gave no token \(ProfileNotFound\)"):
        asyncio.run(signer('awsProfileName="absent"'))
