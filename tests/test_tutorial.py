import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from betastream.runtime.processes import free_port
from tests.programs import program

TUTORIAL = (Path(__file__).parents[1] / "docs/tutorial.md").read_text(encoding="utf-8")


def test_the_tutorial_runs_from_top_to_bottom(brokers, name, tmp_path):
    """With the tests' Kafka in place of its own, and a port that is free."""
    program("curl")
    address = f"127.0.0.1:{free_port()}"
    script = "".join(re.findall(r"```sh\n(.*?)```", TUTORIAL, re.DOTALL))
    script = script.replace("betastream kafka", "(trap 'exit 0' TERM; while sleep 0.2; do :; done)")
    script = script.replace("127.0.0.1:9092", brokers).replace("127.0.0.1:8040", address)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    own = {"PATH": path, "BETASTREAM_NAME": name, "BETASTREAM_HTTP": address, "no_proxy": "*"}
    options = {"cwd": tmp_path, "env": os.environ | own, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([program("bash"), "-ec", script], start_new_session=True, **options) as shell:
        try:
            printed = shell.communicate(timeout=300)[0]
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
    print(printed, (tmp_path / "worker.log").read_text())
    assert shell.returncode == 0
    assert sum(map(int, re.findall(r" of (\d+) bought", printed))) == 3_001
    assert "Winner: blue\n" in printed
    assert '{"arm":"blue","probability":null,"enrolled":false' in printed
