"""What is told, how it is signed, and what happens when a receiver or a worker fails."""

import asyncio
import base64
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import orjson
import pytest
import standardwebhooks

from betastream import Allocator
from betastream.definitions.reader import parse_definitions
from betastream.errors import BetastreamError
from betastream.worker.pacing import now_ms
from betastream.worker.webhooks.delivery import Notifier
from betastream.worker.webhooks.notices import Notice, Told
from betastream.worker.webhooks.receivers import body_of, check_receivers
from tests.support import get_snapshot, read_topic, send, wait_for
from tests.worker.steps import assigned, outcome

SECRET = "whsec_" + base64.b64encode(bytes(range(32))).decode()
HOOK = '[[webhooks]]\nurl_env = "HOOK_URL"\nsecret_env = "HOOK_SECRET"\n'


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        verified = standardwebhooks.Webhook(SECRET).verify(body, dict(self.headers))
        self.server.posts.append((self.headers["webhook-id"], verified))
        self.server.awake.wait()
        self.send_response(self.server.script.pop(0) if self.server.script else 204)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.posts, server.script, server.awake = [], [], threading.Event()
        server.awake.set()
        monkeypatch.setenv("HOOK_URL", f"http://127.0.0.1:{server.server_port}/private-path")
        monkeypatch.setenv("HOOK_SECRET", SECRET)
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield server
        server.awake.set()
        server.shutdown()


def webhooks(text=HOOK):
    return parse_definitions(text).webhooks


def snapshot(winner=None, status="competing", state="ok"):
    return {
        "experiment": "e",
        "founded": 1,
        "control": "a",
        "winner": winner,
        "verdict": {"message": ""},
        "arms": [{"arm": "b", "status": status}],
        "checks": {"drift": {"state": state, "message": ""}},
    }


def notice(number=0, kind="check.warning"):
    return Notice(f"msg_{number}", kind, "e", "drift", "Rates move.", now_ms())


def deliver(*notices):
    async def run():
        settled = asyncio.Queue()
        notifier = Notifier("shop", webhooks, settled.put_nowait, waits_s=(0.01, 0.01))
        for each in notices:
            notifier.post(each)
        for _ in notices:
            await settled.get()

    asyncio.run(run())


def test_each_change_is_told_once_with_an_id_of_its_own_that_does_not_depend_on_the_time():
    story = [
        (snapshot(), []),
        (snapshot(state="warning"), ["check.warning"]),
        (snapshot("b"), ["check.cleared", "winner.named"]),
        (snapshot("b"), []),
        (snapshot(None, "harmful", "warning"), ["check.warning", "arm.harmful"]),
    ]
    ids = []
    for time_ms in (1, 2):
        told = Told()
        for each, expected in story:
            assert [news.type for news in told.follow(each, webhooks(), time_ms)] == expected
        ids.append([news.id for news in told.pending])
    assert ids[0] == ids[1] and len(set(ids[0])) == 5


@pytest.mark.parametrize(
    ("only", "count"),
    [('events = ["winner.named"]', 1), ('experiments = ["e"]', 2), ('experiments = ["f"]', 0)],
)
def test_a_webhook_may_ask_for_less(only, count):
    assert len(Told().follow(snapshot("b", state="warning"), webhooks(HOOK + only), 0)) == count


@pytest.mark.parametrize(("script", "tries"), [([500, 307], 3), ([500] * 9, 3), ([410], 1)])
def test_retries_are_bounded_keep_their_id_and_log_no_secret(receiver, caplog, script, tries):
    receiver.script = script.copy()
    deliver(notice())
    assert [name for name, _ in receiver.posts] == ["msg_0"] * tries
    assert receiver.posts[0][1]["data"] == {
        "name": "shop",
        "experiment": "e",
        "check": "drift",
        "message": "Rates move.",
    }
    assert ("gave up" in caplog.text) == (len(script) != 2)
    assert "HOOK_URL" in caplog.text and "private-path" not in caplog.text


def test_the_end_of_a_warning_does_not_overtake_it(receiver):
    receiver.script = [503]
    deliver(notice(0), notice(1, "check.cleared"))
    assert [name for name, _ in receiver.posts] == ["msg_0", "msg_0", "msg_1"]


def test_names_stay_text_in_slack():
    (slack,) = webhooks('[[webhooks]]\nurl_env = "URL"\nformat = "slack"')
    named = Notice("msg_0", "winner.named", "<!channel>\n*a*", "<http://x|b&c>", "Done.", 0)
    message = orjson.loads(body_of(named, slack, "shop"))
    assert message["text"] == "&lt;!channel&gt;\\n*a*: the winner is &lt;http://x|b&amp;c&gt;. Done."
    assert message["mrkdwn"] is False


@pytest.mark.parametrize(
    ("text", "environment", "message"),
    [
        ('[[webhooks]]\nurl = "https://hidden"', {}, "did you mean `url_env`"),
        ('webhooks = ["https://hidden"]', {}, r"expected \[\[webhooks\]\] tables"),
        (HOOK.replace("HOOK_URL", "https://hidden"), {}, "line 2.*not its value"),
        (HOOK.replace("HOOK_SECRET", "whsec_hidden"), {}, "not its value"),
        ('[[webhooks]]\nurl_env = "HOOK_URL"', {}, "`secret_env` is required"),
        (HOOK + 'events = ["winner"]', {}, "a list from winner.named"),
        (HOOK, {"HOOK_URL": ""}, "HOOK_URL, which is not set"),
        (HOOK, {"HOOK_URL": "http://[hidden"}, "HOOK_URL must hold a URL"),
        (HOOK, {"HOOK_SECRET": "hidden!"}, "HOOK_SECRET must hold whsec_"),
    ],
)
def test_a_mistake_is_refused_without_showing_a_secret(receiver, monkeypatch, text, environment, message):
    for variable, value in environment.items():
        monkeypatch.setenv(variable, value)
    with pytest.raises(BetastreamError, match=message) as refusal:
        check_receivers(webhooks(text))
    assert "hidden" not in str(refusal.value)


def test_a_winner_is_served_past_a_stuck_receiver_and_told_again_after_a_kill(
    brokers, name, start_worker, receiver
):
    def stored():
        return [orjson.loads(record.value) for record in read_topic(brokers, f"{name}.arms")][-1]

    config = HOOK + 'events = ["winner.named"]\n[experiments.e]\narms = ["a", "b"]\nserve_winner = true\n'
    receiver.awake.clear()
    worker = start_worker(config, "--shards", "1")
    send(brokers, f"{name}.assignments", [assigned(unit, arm="ab"[unit % 2]) for unit in range(400)])
    send(brokers, f"{name}.outcomes", [outcome(unit, unit % 4 == 1) for unit in range(400)])
    with Allocator(brokers, name=name) as allocator:
        wait_for(lambda: receiver.posts and allocator.weights("e") == {"a": 0, "b": 1})
        worker.config.write_text(config + 'serve = "a"')
        wait_for(lambda: allocator.assign("e", "ann", "b") == ("a", None))
        wait_for(lambda: stored()["told"]["pending"])
        worker.kill()
        receiver.awake.set()
        tries = len(receiver.posts)
        worker = start_worker(config, "--shards", "1")
        wait_for(lambda: allocator.assign("e", "ann", "a") == ("b", None))
    wait_for(lambda: "pending" not in stored()["told"])
    assert len(receiver.posts) == tries + 1
    assert receiver.posts[-1] == receiver.posts[0]
    assert receiver.posts[0][1]["data"]["arm"] == get_snapshot(worker, "e")["winner"] == "b"
