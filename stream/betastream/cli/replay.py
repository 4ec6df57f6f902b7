"""`betastream replay`"""

import sys
from pathlib import Path
from typing import Any

import click
import orjson

from betastream.cli.file_options import file_options, names_files, replay_files
from betastream.cli.options import config_option
from betastream.definitions.reader import load_definitions
from betastream.errors import BetastreamError
from betastream.render import spreadsheet, terminal


@click.command()
@config_option
@file_options
@click.option("--json", "as_json", is_flag=True, help="Print one snapshot a line.")
@click.option("--csv", "as_csv", is_flag=True, help="Print a row for each experiment, metric and arm.")
@click.option(
    "--html",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    is_flag=False,
    flag_value="-",
    help="Write a report with charts to this file, or with no file print it.",
)
def command(config: Path | None, as_json: bool, as_csv: bool, html: Path | None, **options: Any) -> None:
    """Count events from files, with no Kafka.

    Files are JSON Lines, CSV, Parquet, workbooks, or SAS, Stata or SPSS files, zipped or not; - is standard
    input. Standard error accounts for every row. Bad rows are named, the rest is still counted, and the exit
    status is 1.

    \b
      betastream replay --assignments a.jsonl --outcomes o.jsonl
      betastream replay --table trial.csv --arm-column treatment --outcome-column status --success cured
    """
    if not names_files(options):
        raise click.UsageError("Name the files: --assignments and --outcomes, or --table, or --events.")
    if as_json + as_csv + (str(html) == "-") > 1:
        raise click.UsageError("Only one of --json, --csv and --html can be printed.")
    inputs = [config, options["table"], *options["assignments"], *options["outcomes"], *options["links"]]
    inputs += [Path(name) for text in options["events"] for name in (text, text.partition("=")[2])]
    if html and html.is_file() and any(path and path.exists() and path.samefile(html) for path in inputs):
        raise click.UsageError(f"--html would write over {html}, which is an input.")
    replayed = replay_files(options, load_definitions(config))
    snapshots = replayed.snapshots()
    if html is not None:
        _write_report(snapshots, html)
    if as_json:
        click.echo(b"".join(orjson.dumps(snapshot) + b"\n" for snapshot in snapshots), nl=False)
    elif as_csv:
        click.echo(spreadsheet.render(snapshots).encode(), nl=False)
    elif str(html) != "-":
        click.echo("\n\n".join(map(terminal.render, snapshots)) or "No unit is enrolled in any experiment.")
    sys.exit(1 if replayed.bad_rows else 0)


def _write_report(snapshots: list[dict[str, Any]], path: Path) -> None:
    from betastream.web.report import render

    try:
        with click.open_file(path, "wb") as file:
            file.write(render(snapshots).encode())
    except OSError as error:
        raise BetastreamError(f"cannot write {path}: {error.strerror}") from error
