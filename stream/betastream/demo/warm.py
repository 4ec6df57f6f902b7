"""`python -m betastream.demo.warm` has Numba compile and cache its loops, so that no later start waits."""

from betastream.demo.shop import EXPERIMENT, METRIC
from betastream.demo.stages import in_process

if __name__ == "__main__":
    with in_process() as stage:
        stage.allocator.assign(EXPERIMENT, "anyone", group="any")
        stage.allocator.record(EXPERIMENT, "anyone", True, metric=METRIC)
        stage.allocator.flush()
        stage.snapshot()
