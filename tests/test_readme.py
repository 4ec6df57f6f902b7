import re
import subprocess
import sys
from pathlib import Path

from betastream import Allocator
from tests.programs import pasted
from tests.support import get_snapshot, wait_for

README = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8")


def test_the_readmes_allocator_learns_with_no_definitions_and_its_curl_commands_work(
    brokers, name, start_worker
):
    worker = start_worker()
    (example,) = (
        block for block in re.findall(r"```python\n(.*?)```", README, re.DOTALL) if "Allocator(" in block
    )
    script = "import random; random.seed(0)\n" + example.replace(
        '"127.0.0.1:9092"', f"{brokers!r}, name={name!r}"
    )
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)
    wait_for(lambda: (get_snapshot(worker, "checkout") or {}).get("winner") == "blue")
    assert get_snapshot(worker, "checkout")["arms"][0]["weight"] > 0.9

    # The HTTP way, and then the kill switch, on the same worker.
    (config,) = re.findall(r"```toml\n(.*?)```", README, re.DOTALL)
    assign, buy = re.findall(r"^curl .*", README.replace("http://127.0.0.1:8040", worker.url), re.MULTILINE)
    worker.config.write_text(config)
    wait_for(lambda: pasted(assign)["enrolled"])
    assert pasted(buy) == {"accepted": 1, "rejected": []}
    with Allocator(url=worker.url) as allocator:
        wait_for(lambda: allocator.assign("checkout", "u3").enrolled)
        wait_for(lambda: sum(arm["assigned"] for arm in get_snapshot(worker, "checkout")["arms"]) == 2_002)
        worker.config.write_text(config + 'serve = "control"')
        wait_for(lambda: allocator.assign("checkout", "u3", "blue").arm == "control")
    assert pasted(assign).items() >= {"arm": "control", "enrolled": False}.items()
