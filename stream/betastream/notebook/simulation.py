"""`simulate`, from Python."""

from typing import Any

from rich.progress import Progress

from betastream.cli.simulate import command
from betastream.cli.simulate import simulate as simulation
from betastream.notebook.keywords import in_python, read_keywords
from betastream.notebook.results import Simulation


def simulate(rate: Any, **options: Any) -> Simulation:
    """Try a design on simulated traffic, as `betastream simulate` does.

    `rate` maps each arm to its true rate, or is one for all the arms that `config` declares. The options
    are the command's, as in `units=5_000`, `delay="2h"` or `power=0.8`.
    """
    with in_python():
        design = read_keywords(
            command, options | {"rate": dict(rate) if hasattr(rate, "keys") else rate}, ["json"]
        )
        del design["as_json"]
        # On one core, since a new process would run the caller's script again unless that is guarded.
        return Simulation(*simulation(lambda: Progress(disable=True), cores=1, **design))
