"""What the functions return: figures that make a data frame, and show themselves as text or as charts."""

import html
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from betastream.render import spreadsheet, terminal
from betastream.simulation import terminal as simulation_terminal
from betastream.simulation.summary import Result
from betastream.web import report

# In a frame of its own, the report's styles and scripts cannot touch the notebook's.
_FRAME = (
    '<iframe title="betastream report" sandbox="allow-scripts" srcdoc="{page}" '
    'style="width: 100%; height: 720px; border: 0; resize: vertical"></iframe>'
)
# Without it, a link within the page would lead to the notebook's own address.
_BASE = '<head><base href="about:srcdoc">'


class _Tabular:
    def to_arrow(self) -> pa.Table:
        raise NotImplementedError

    def to_pandas(self) -> Any:
        """It needs pandas. For Polars, write `polars.DataFrame(result)`."""
        return self.to_arrow().to_pandas()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.to_arrow().__arrow_c_stream__(requested_schema)


@dataclass(frozen=True, repr=False)
class Analysis(_Tabular):
    snapshots: list[dict[str, Any]]
    """One for each experiment, as `replay --json` prints them."""
    notes: list[str]
    """What became of the rows, as `replay` says on standard error."""
    bad_rows: int

    def to_arrow(self) -> pa.Table:
        """A row for each experiment, metric and arm, with the columns of `replay --csv`."""
        rows = list(spreadsheet.rows(self.snapshots))
        columns = {name: [row[at] for row in rows] for at, name in enumerate(spreadsheet.HEADINGS)}
        # Typed, so that a column of lifts can be computed with even while none is known.
        return pa.table(
            {
                name: pa.array(cells, pa.float64() if name.startswith("lift") else None)
                for name, cells in columns.items()
            }
        )

    def to_html(self) -> str:
        """The page that `replay --html` writes."""
        return report.render(self.snapshots)

    def __repr__(self) -> str:
        return "\n\n".join(map(terminal.render, self.snapshots)) or "No unit is enrolled in any experiment."

    def _repr_html_(self) -> str:
        return _shown("\n".join(map(terminal.printable, self.notes)), self.snapshots)


@dataclass(frozen=True, repr=False)
class Simulation(_Tabular):
    summary: dict[str, Any]
    """As `simulate --json` prints it."""
    runs: list[Result]
    snapshots: list[dict[str, Any]]
    """The last one of the last run."""

    def to_arrow(self) -> pa.Table:
        """A row for each run."""
        fields = ("ending", "winner", "units", "elapsed_ms", "regret", "equal_regret")
        columns = {field: [getattr(run, field) for run in self.runs] for field in fields}
        return pa.table({"run": range(len(self.runs))} | columns)

    def __repr__(self) -> str:
        return simulation_terminal.render(self.summary)

    def _repr_html_(self) -> str:
        return _shown(f"{self!r}\n\nThe last run ended like this:", self.snapshots)


def _shown(text: str, snapshots: list[dict[str, Any]]) -> str:
    page = report.render(snapshots).replace("<head>", _BASE, 1)
    return f'<pre style="font-family: monospace">{html.escape(text)}</pre>' + _FRAME.format(
        page=html.escape(page)
    )
