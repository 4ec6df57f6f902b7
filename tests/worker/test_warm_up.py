"""A kernel that compiled on first use would stall a worker for long enough to cost it its partitions."""

import subprocess
import sys

SCRIPT = """
import betastream.worker.main
from betastream.runtime.jit import KERNELS
from betastream.worker.warm_up import warm_up

warm_up()
print(len(KERNELS), *(f"{k.__module__}.{k.__name__}" for k in KERNELS if not k.signatures))
"""


def test_the_warm_up_compiles_every_kernel_that_a_worker_imports():
    count, *cold = subprocess.check_output([sys.executable, "-c", SCRIPT], text=True).split()
    assert (int(count) > 10, cold) == (True, [])
