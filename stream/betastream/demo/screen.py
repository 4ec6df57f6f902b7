"""Draws a snapshot of the demo's experiment for the terminal."""

import json
import math
from typing import Any

from rich.console import Group
from rich.table import Table
from rich.text import Text

from betastream.demo.shop import EXPERIMENT, METRIC, TRUE_RATES
from betastream.render.terminal import beside_verdict

_COLOURS = {"blue": "bright_blue", "green": "green"}
_HEIGHTS = " ▁▂▃▄▅▆▇█"
_AXIS = (0.04, 0.20)
_CURVE_CELLS = 24
_BAR_CELLS = 8


def draw(snapshot: dict[str, Any], elapsed_s: float) -> Group:
    """It fits 80 columns."""
    table = Table(box=None, pad_edge=False, padding=(0, 1, 0, 0))
    table.add_column("arm")
    table.add_column("visitors", justify="right")
    table.add_column(f"{_AXIS[0]:.0%}{'posterior':^{_CURVE_CELLS - 5}}{_AXIS[1]:.0%}")
    table.add_column("95% interval", justify="right")
    table.add_column("P(best)", justify="right")
    table.add_column("traffic")
    # The live posterior is the one that steers, once there is one.
    posteriors = {row["arm"]: row for row in snapshot["metrics"][METRIC]["arms"]}
    posteriors |= {row["arm"]: row for row in (snapshot["live"] or {}).get("arms", ())}
    for row in snapshot["arms"]:
        posterior = posteriors[row["arm"]]
        table.add_row(
            Text(row["arm"]),
            f"{row['assigned']:,}",
            _curve(posterior["alpha"], posterior["beta"]),
            "{:.1%}-{:.1%}".format(*posterior["interval"]),
            ">99.9%" if posterior["p_best"] > 0.999 else f"{posterior['p_best']:.1%}",
            f"{'█' * round(row['weight'] * _BAR_CELLS):·<{_BAR_CELLS}} {row['weight']:3.0%}",
            style=_COLOURS.get(row["arm"]),
        )
    remarks = [snapshot["allocation"]["message"], snapshot["verdict"]["message"], *beside_verdict(snapshot)]
    remarks += [
        f"{row['arm']} is {row['status']}."
        for row in snapshot["arms"]
        if row.get("status", "competing") != "competing"
    ]
    remarks.append(snapshot["metrics"][METRIC].get("message"))
    return Group(
        Text(f"\nAfter {elapsed_s:.0f} s", style="bold"), table, Text("\n".join(filter(None, remarks)))
    )


def invitation(url: str) -> str:
    """Two commands to paste."""
    visit = {"experiment": EXPERIMENT, "unit": "me"}
    purchase = {"outcomes": [{"unit": "me", "metric": METRIC, "success": True}]}
    return (
        "Any language can take part over HTTP. Get an arm, and then buy something:\n"
        f"  curl {url}/api/assign --json '{json.dumps(visit)}'\n"
        f"  curl {url}/api/events --json '{json.dumps(purchase)}'"
    )


def truth() -> str:
    return ", ".join(f"{arm} {rate:.0%}" for arm, rate in TRUE_RATES.items())


def _curve(alpha: float, beta: float) -> str:
    """The density over the axis, scaled to its own peak."""
    low, high = _AXIS
    rates = (low + (high - low) * (cell + 0.5) / _CURVE_CELLS for cell in range(_CURVE_CELLS))
    logs = [(alpha - 1) * math.log(rate) + (beta - 1) * math.log1p(-rate) for rate in rates]
    return "".join(_HEIGHTS[round(math.exp(each - max(logs)) * (len(_HEIGHTS) - 1))] for each in logs)
