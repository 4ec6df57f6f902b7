"""Kernels are safe to change: an edit never runs stale code, and bounds checks can be turned on."""

import os
import subprocess
import sys

import pytest

from betastream.runtime.jit import digest

OVERRUN = """
import numpy as np
from betastream.runtime.jit import kernel

@kernel
def read(array, index):
    return array[index]

print(read(np.arange(8)[:4], 4))
"""


def run(script, **env):
    return subprocess.run([sys.executable, script], env=os.environ | env, capture_output=True, text=True)


@pytest.mark.parametrize("edited", ["join/loop.py", "rules/step.py", "limits.py", "unrelated.py"])
def test_the_cache_is_keyed_on_every_source_that_a_kernel_can_reach(tmp_path, edited):
    sources = {
        "join/loop.py": "from betastream.rules.step import (\n    one,\n    two,\n)\n",
        "rules/step.py": "from betastream import limits\n",
        "limits.py": "",
        "unrelated.py": "",
    }
    for package, suffix in (("before", ""), ("after", "EDIT = 1\n")):
        for name, text in sources.items():
            (tmp_path / package / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / package / name).write_text(text + suffix * (name == edited))
    before, after = (
        digest(tmp_path / each / "join/loop.py", tmp_path / each) for each in ("before", "after")
    )
    assert (before == after) == (edited == "unrelated.py")


def test_bounds_are_checked_on_request_even_where_unchecked_code_is_cached(tmp_path):
    (script := tmp_path / "overrun.py").write_text(OVERRUN)
    assert run(script, NUMBA_BOUNDSCHECK="0").stdout == "4\n"
    assert "IndexError" in run(script, NUMBA_BOUNDSCHECK="1").stderr


def test_a_kernel_runs_where_no_cache_can_be_written(tmp_path):
    (script := tmp_path / "overrun.py").write_text(OVERRUN)
    (blocked := tmp_path / "__pycache__").write_text("a file, so that not even root can make the folder")
    folders = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocked))
    assert run(script, NUMBA_BOUNDSCHECK="0", **folders).stdout == "4\n"
