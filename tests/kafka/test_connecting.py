"""Every way of connecting, and of failing to, against a real broker."""

import asyncio
import logging
import socket
import time
from base64 import b64encode, urlsafe_b64encode
from functools import partial

import orjson
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from betastream.errors import BetastreamError
from betastream.kafka.connect import probe
from betastream.kafka.connect.cluster import Cluster
from betastream.kafka.connect.security import Security
from betastream.runtime.processes import free_port
from tests.kafka.conftest import PASSWORD, environment
from tests.support import create_topic, get_snapshot, read_topic, send, wait_for


async def connect(brokers, settings=None):
    async with Cluster(brokers, Security(settings)).admin() as admin:
        return await admin.describe_cluster()


def round_trip(brokers, settings, topic):
    cluster = Cluster(brokers, Security(settings))
    create_topic(cluster, topic)
    send(cluster, topic, [b"hello"])
    return [record.value for record in read_topic(cluster, topic)]


def tls(secured, protocol="SSL"):
    return {"security.protocol": protocol, "ssl.ca.location": str(secured.folder / "ca.pem")}


def oauth(secured, url):
    return tls(secured, "SASL_SSL") | {
        "sasl.mechanism": "OAUTHBEARER",
        "sasl.oauthbearer.token.endpoint.url": url,
    }


def unsigned_token(lifetime_s=600):
    parts = [{"alg": "none"}, {"sub": "root", "exp": int(time.time()) + lifetime_s}]
    return "".join(urlsafe_b64encode(orjson.dumps(part)).decode().rstrip("=") + "." for part in parts)


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"])
def test_a_password_over_tls_works_and_reaches_no_log(secured, name, mechanism, caplog):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.DEBUG, "aiokafka")  # a command that an earlier test ran may have silenced it
    assert round_trip(secured.sasl, secured.scram() | {"sasl.mechanism": mechanism}, name) == [b"hello"]
    assert "MetadataRequest" in caplog.text
    assert PASSWORD not in caplog.text


def test_mutual_tls_with_a_locked_key(secured, name):
    settings = tls(secured) | {"ssl.certificate.location": str(secured.folder / "client.pem")}
    assert round_trip(secured.mutual_tls, settings | {"ssl.key.password": PASSWORD}, name) == [b"hello"]
    with pytest.raises(BetastreamError, match=r"ssl\.key\.password"):
        Security(settings)


def test_a_token_file_is_read_afresh_for_each_connection(secured, name, tmp_path):
    path = tmp_path / "token"
    path.write_text(unsigned_token(lifetime_s=-600))
    with pytest.raises(BetastreamError, match="accepts our token"):
        asyncio.run(connect(secured.sasl, oauth(secured, path.as_uri())))
    path.write_text(unsigned_token())
    assert round_trip(secured.sasl, oauth(secured, path.as_uri()), name) == [b"hello"]


def test_a_token_is_granted_once_for_all_connections(secured):
    scopes = []

    async def grant(request):
        if request.headers["Authorization"] != "Basic " + b64encode(f"ann:{PASSWORD}".encode()).decode():
            return web.Response(status=401)
        scopes.append((await request.post())["scope"])
        return web.json_response({"access_token": unsigned_token(), "expires_in": 600})

    async def log_in(secret):
        async with RawTestServer(grant) as server:
            client = {"client.id": "ann", "client.secret": secret, "scope": "kafka"}
            settings = {f"sasl.oauthbearer.{key}": value for key, value in client.items()}
            await connect(secured.sasl, oauth(secured, str(server.make_url("/"))) | settings)

    asyncio.run(log_in(PASSWORD))
    assert scopes == ["kafka"]
    with pytest.raises(BetastreamError, match="answered 401"):
        asyncio.run(log_in("wrong"))


def test_workers_with_a_certificate_and_with_a_token_each_publish(secured, name, start_worker, tmp_path):
    (tmp_path / "token").write_text(unsigned_token())
    identity = {"ssl.certificate.location": str(secured.folder / "client.pem"), "ssl.key.password": PASSWORD}
    ways = {
        secured.mutual_tls: tls(secured) | identity,
        secured.sasl: oauth(secured, (tmp_path / "token").as_uri()),
    }
    for number, (brokers, settings) in enumerate(ways.items()):
        options = {"name": f"{name}-{number}", "brokers": brokers, "env": environment(settings)}
        worker = start_worker("[experiments.checkout]", "--shards", "1", **options)
        wait_for(partial(get_snapshot, worker, "checkout"))
        worker.kill()


def test_each_mistake_is_told_apart(secured):
    scram = secured.scram()
    clear = {key: value for key, value in scram.items() if "sasl" in key} | {
        "security.protocol": "SASL_PLAINTEXT"
    }
    mistakes = [
        (secured.misadvertised, clear, "gave that address, from its advertised.listeners"),
        (secured.misadvertised, clear | {"sasl.mechanism": "PLAIN"}, "does not offer sasl.mechanism PLAIN"),
        (secured.admin, clear, "expects no SASL"),
        (secured.sasl, scram | {"sasl.password": "wrong"}, "refused our SCRAM-SHA-512 credentials"),
        (secured.sasl, {"security.protocol": "SSL"}, "cannot trust Kafka"),
        (secured.sasl.replace("127.0.0.1", "localhost"), scram, "Hostname mismatch"),
        (secured.sasl, {}, "check that its listener there is PLAINTEXT"),
        (secured.sasl, tls(secured), "check that its listener there is SSL"),
        (secured.mutual_tls, tls(secured), "whether it wants an ssl.certificate.location"),
        (secured.admin, scram, "check that its listener there is SASL_SSL"),
        (f"127.0.0.1:{free_port()}", {}, "cannot reach Kafka at .*: Connection refused"),
    ]
    for brokers, settings, message in mistakes:
        with pytest.raises(BetastreamError, match=message):
            asyncio.run(connect(brokers, settings))


def test_a_silent_broker_is_given_up_on_and_holds_up_no_other(secured, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        silent = f"127.0.0.1:{listener.getsockname()[1]}"
        assert asyncio.run(connect(f"{silent},{secured.admin}"))["brokers"]
        monkeypatch.setattr(probe, "_TIMEOUT_S", 0.2)
        with pytest.raises(probe.Unreachable, match="no answer"):
            asyncio.run(connect(silent))
