"""As `np.unique`, in a fraction of its time on a few values."""

from typing import Any

from numpy.typing import NDArray

from betastream.runtime.jit import kernel


def distinct(values: NDArray[Any]) -> NDArray[Any]:
    values = values.copy()
    values.sort()
    return values[: _drop_repeats(values)]


@kernel
def _drop_repeats(values: NDArray[Any]) -> int:
    count = 0
    for value in values:
        if count == 0 or value != values[count - 1]:
            values[count] = value
            count += 1
    return count
