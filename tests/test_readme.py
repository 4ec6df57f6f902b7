import re
import subprocess
import sys
from pathlib import Path

from tests.support import get_snapshot, wait_for

README = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8")


def test_the_readmes_allocator_learns_with_no_definitions(brokers, name, start_worker):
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
