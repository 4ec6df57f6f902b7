"""Options that several commands share."""

import functools
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from betastream.definitions.settings import duration_ms
from betastream.kafka.admin.topics import Topics
from betastream.kafka.connect.security import SECRETS, SETTINGS, Security, variable

Command = Callable[..., None]

config_option = click.option(
    "--config", type=click.Path(dir_okay=False, path_type=Path), help="The definitions file."
)
name_option = click.option(
    "--name", default="betastream", help="The prefix of our topics and consumer groups."
)

# A secret has no option of its own, because any user of a machine can read a command line.
_SECURITY_HELP = SETTINGS | {
    f"{secret}.file": f"A file that holds {secret}. Or set {variable(secret)}." for secret in SECRETS
}


def duration(text: str) -> int:
    """The type of an option such as `--window 30d`, in milliseconds."""
    try:
        return duration_ms(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def cluster_options(command: Command, required: bool = True) -> Command:
    """Add the options that locate a deployment, and pass the command `cluster` and `topics`."""

    @functools.wraps(command)
    def located(brokers: str | None, name: str, command_config: Path | None, **options: Any) -> None:
        settings = {setting: options.pop(setting.replace(".", "_")) for setting in _SECURITY_HELP}
        cluster = None
        if brokers is not None:
            # Imported late, so that a command that can also work on files starts without aiokafka.
            from betastream.kafka.connect.cluster import Cluster

            # It logs every retry, where a command should say once what is wrong.
            logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
            given = {setting: value for setting, value in settings.items() if value is not None}
            cluster = Cluster(brokers, Security.gather(given, command_config))
        command(cluster=cluster, topics=Topics(name), **options)

    # click lists options in the reverse of the order in which they are added. The many security settings
    # go last, after the command's own.
    own = vars(located).pop("__click_params__", [])
    for option in reversed(_security_options()):
        option(located)
    vars(located)["__click_params__"] += own
    brokers_help = "Kafka brokers, comma-separated."
    brokers_option = click.option("--brokers", required=required, metavar="HOST:PORT", help=brokers_help)
    return brokers_option(name_option(located))


def optional_cluster_options(command: Command) -> Command:
    """As `cluster_options`, but without --brokers `cluster` is None."""
    return cluster_options(command, required=False)


def _security_options() -> list[Callable[[Command], Command]]:
    properties = click.option(
        "--command-config",
        type=click.Path(dir_okay=False, path_type=Path),
        help="A Kafka client.properties file, from which the security settings are read.",
    )
    settings = (
        click.option("--" + setting.replace(".", "-"), help=text) for setting, text in _SECURITY_HELP.items()
    )
    return [properties, *settings]
