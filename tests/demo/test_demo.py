import os
import re
import signal
import subprocess
import sys
from urllib.request import urlopen

import psutil

from betastream.demo.shop import DEFINITIONS
from betastream.runtime.processes import Child, free_port
from tests.programs import pasted
from tests.support import get_snapshot, wait_for

DEMO = [sys.executable, "-m", "betastream", "demo"]


def shares_of(arm, output):
    return [int(share) for share in re.findall(rf"^{arm} .* (\d+)%\s*$", output, re.M)]


def test_traffic_moves_to_the_best_arm_and_ctrl_c_leaves_nothing_behind(needs_kafka, tmp_path):
    scratch, opened = tmp_path / "scratch", tmp_path / "opened"
    scratch.mkdir()
    # The shell is set up for a real deployment, which the demo must leave alone.
    real = {"BETASTREAM_BROKERS": f"127.0.0.1:{free_port()}", "BETASTREAM_SECURITY_PROTOCOL": "SSL"}
    browser = f"/bin/sh -c 'echo \"$0\" > {opened}' %s"
    demo = Child(
        "the demo", DEMO, tmp_path / "log", os.environ | real | {"TMPDIR": str(scratch), "BROWSER": browser}
    )
    try:
        demo.wait_until(lambda: max(shares_of("green", demo.log.read_text()), default=0) > 70)
        (dashboard,) = re.findall(r"Dashboard: (\S+)", demo.log.read_text())
        with urlopen(dashboard) as page:
            assert page.headers.get_content_type() == "text/html"
        arm, receipt = map(pasted, re.findall(r"^ +(curl .*)", demo.log.read_text(), re.M))
        assert (arm["enrolled"], receipt) == (True, {"accepted": 1, "rejected": []})
        wait_for(lambda: opened.exists() and opened.read_text().strip() == dashboard)
        children = psutil.Process(demo.process.pid).children(recursive=True)

        demo.process.send_signal(signal.SIGINT)
        assert demo.process.wait(60) == 0
    finally:
        demo.kill()
    assert children and not any(child.is_running() for child in children)
    assert not list(scratch.iterdir())
    assert "Traceback" not in demo.log.read_text()


def test_without_java_it_says_so_and_counts_in_process(tmp_path):
    env = os.environ | {"PATH": str(tmp_path), "JAVA_HOME": ""}
    output = subprocess.check_output([*DEMO, "--seconds", "2"], env=env, text=True)
    assert re.match(r"Kafka needs Java .*: running the same cores in this process", output)
    assert int(re.findall(r"^green +([\d,]+)", output, re.M)[-1]) > 0


def test_it_sends_traffic_to_workers_that_are_meant_for_it(brokers, name, start_worker):
    name = f"demo-{name}"
    worker = start_worker(DEFINITIONS.read_text(), "--shards", "1", name=name)
    command = [*DEMO, "--brokers", brokers, "--name", name, "--seconds", "1"]
    log = subprocess.run(command, capture_output=True, text=True, check=True, timeout=180).stderr
    visitors = int(re.findall(r"(\d+) visitors", log)[-1])
    assert visitors > 0
    wait_for(lambda: sum(arm["assigned"] for arm in get_snapshot(worker, "checkout")["arms"]) == visitors)


def test_it_refuses_to_write_to_any_other_deployment():
    for name in ([], ["--name", "demographics"]):
        command = [*DEMO, "--brokers", f"127.0.0.1:{free_port()}", *name]
        result = subprocess.run(command, capture_output=True, text=True, timeout=60)
        assert result.returncode == 1
        assert "the demo's events are made up" in result.stderr
