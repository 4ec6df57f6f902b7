"""`betastream topics`"""

import shlex
from pathlib import Path

import click

from betastream.cli.options import config_option, name_option
from betastream.definitions.reader import load_definitions
from betastream.kafka.admin.acls import Grant, allocator_grants, http_client_grants, worker_grants
from betastream.kafka.admin.topics import DEFAULT_SHARDS, MOST_SHARDS, PORTABLE, Topics, TopicSpec

_HEADING = """\
#!/bin/sh
# Run this with Kafka's bin folder on PATH. Its arguments go to every command:
#     sh topics.sh --bootstrap-server HOST:PORT --command-config admin.properties
# Topics get the cluster's default replication.
set -e"""
_ADVISE = """
# The rest is advice, which some clusters refuse: advise TOPIC SETTING,... ARGUMENTS
advise() (
    topic=$1 settings=$2 IFS=,
    shift 2
    alter() {{ kafka-configs.sh{address} "$@" --alter --entity-type topics --entity-name "$topic"; }}
    alter "$@" --add-config "$settings" 2>/dev/null && return
    for setting in $settings; do
        alter "$@" --add-config "$setting" 2>/dev/null || echo "$topic goes without $setting"
    done
)"""


@click.command("topics")
@name_option
@config_option
@click.option("--shards", type=click.IntRange(1, MOST_SHARDS), default=DEFAULT_SHARDS, help="As for `run`.")
@click.option("--principal", default="User:betastream", help="Who the workers log in as.")
@click.option("--allocator-principal", default="User:allocator", help="Who the allocators log in as.")
@click.option("--http-clients", is_flag=True, help="Let the workers log events for their HTTP clients.")
@click.option("--brokers", metavar="HOST:PORT", help="Write this address into the commands.")
def command(
    name: str,
    config: Path | None,
    shards: int,
    principal: str,
    allocator_principal: str,
    http_clients: bool,
    brokers: str | None,
) -> None:
    """Print a script of Kafka's own commands that creates the topics and ACLs. It contacts no broker."""
    topics = Topics(name)
    sources = [source.topic for source in load_definitions(config).sources]
    grants = worker_grants(topics, sources) + (http_client_grants(topics) if http_clients else [])
    sections = {
        "Topics that you write or read. Any number of partitions will do.": map(_create, topics.public()),
        "The workers' state. Never change their partition counts.": map(_create, topics.internal(shards)),
        "ACLs for the workers.": (_allow(principal, grant) for grant in grants),
        "ACLs for allocators.": (_allow(allocator_principal, grant) for grant in allocator_grants(topics)),
    }
    address = f" --bootstrap-server {shlex.quote(brokers)}" if brokers else ""
    heading = _HEADING.replace(" --bootstrap-server HOST:PORT", "") if brokers else _HEADING
    click.echo(heading)
    for title, commands in sections.items():
        click.echo(f"\n# {title}")
        for (tool, *action), *details in commands:
            first = f'{tool}{address} "$@" {shlex.join(action)}'
            click.echo(" \\\n    ".join([first, *map(shlex.join, details)]))
    click.echo(_ADVISE.format(address=address))
    for spec in topics.public() + topics.internal(shards):
        if advice := [f"{key}={value}" for key, value in spec.advised.items() if key not in PORTABLE]:
            click.echo(f'advise {shlex.join([spec.name, ",".join(advice)])} "$@"')


def _create(spec: TopicSpec) -> list[list[str]]:
    """A command's words, line by line."""
    topic = ["--topic", spec.name, "--partitions", str(spec.partitions)]
    portable = {key: value for key, value in spec.advised.items() if key in PORTABLE}
    settings = (["--config", f"{key}={value}"] for key, value in (spec.required | portable).items())
    return [["kafka-topics.sh", "--create", "--if-not-exists", *topic], *settings]


def _allow(principal: str, grant: Grant) -> list[list[str]]:
    return [
        ["kafka-acls.sh", "--add", "--allow-principal", principal],
        [word for operation in grant.operations for word in ("--operation", operation)],
        *(["--topic", topic] for topic in grant.topics),
        *(["--group", group] for group in grant.groups),
    ]
