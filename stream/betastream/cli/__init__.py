"""The `betastream` command. Each subcommand is the `command` of the module of its name."""

from importlib import import_module
from typing import Any

import click

from betastream.errors import BetastreamError

# Listed here so that `--help` imports none of them.
COMMANDS = {
    "demo": "Watch a simulated experiment find its best arm.",
    "run": "Run a worker. Start more copies to scale.",
    "serve": "Serve the dashboard and the API, with no worker.",
    "replay": "Count events from files, with no Kafka.",
    "send": "Write the events in some files to a running deployment.",
    "simulate": "Try a design on simulated traffic.",
    "doctor": "Sample your topics and report what would be counted.",
    "explain": "Show why a unit counts where it does.",
    "dead-letters": "List rejected records, or send them again.",
    "topics": "Print the topics and ACLs that a worker needs.",
    "reread": "Have the workers read the inputs again from some time.",
    "rebuild": "Discard the stored state, to count the inputs afresh.",
    "kafka": "Run a local Apache Kafka on loopback.",
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"{__name__}.{cmd_name.replace('-', '_')}").command
        for option in command.params:
            if isinstance(option, click.Option):
                flag = max(option.opts, key=len).lstrip("-")
                option.envvar = "BETASTREAM_" + flag.upper().replace("-", "_")
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BetastreamError as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=Commands, context_settings={"show_default": True, "help_option_names": ["-h", "--help"]})
@click.version_option(package_name="betastream")
def main() -> None:
    """Exact Beta posteriors for live yes/no experiments.

    Every option is also an environment variable: --brokers is BETASTREAM_BROKERS.
    """
