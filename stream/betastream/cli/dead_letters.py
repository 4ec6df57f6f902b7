"""`betastream dead-letters`."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator
from pathlib import Path
from typing import get_args

import click
import orjson

from betastream.cli.options import cluster_options, config_option
from betastream.decode.decoder import Decoder
from betastream.decode.names import Names
from betastream.decode.rejections import Reason
from betastream.definitions.reader import load_definitions
from betastream.kafka.admin.topics import Topics
from betastream.kafka.connect.cluster import Cluster
from betastream.kafka.read.browse import browser
from betastream.letters import topic as letters
from betastream.render.terminal import printable

_EXAMPLES = 3
_SHOWN_BYTES = 200


@click.command()
@cluster_options
@config_option
@click.option("--reason", type=click.Choice(get_args(Reason)), help="Only the letters with this reason.")
@click.option("--topic", help="Only the letters that came from this topic.")
@click.option("--json", "as_json", is_flag=True, help="Print every letter, as a line of JSON.")
@click.option("--resend", is_flag=True, help="Send again the letters that --config no longer rejects.")
@click.option("--force", is_flag=True, help="With --resend, also send those that --config rejects.")
def command(
    cluster: Cluster,
    topics: Topics,
    config: Path | None,
    reason: str | None,
    topic: str | None,
    as_json: bool,
    resend: bool,
    force: bool,
) -> None:
    """List rejected records by reason, or send them again.

    They go to the workers through NAME.resent, with their original time and topic, and never into
    the topic that they came from. Once sent, a letter is listed only if it is rejected again.
    """
    if force and not resend:
        raise click.UsageError("--force needs --resend")
    if as_json and resend:
        raise click.UsageError("--json lists letters, so it does not go with --resend")
    definitions = load_definitions(config)
    decoder = None if force else Decoder(definitions, Names(definitions), topics.assignments, topics.outcomes)

    async def run() -> None:
        async with browser(cluster) as reader:
            batches = letters.open_letters(reader, topics, reason, topic)
            if resend:
                _report(await letters.resend(cluster, topics, batches, decoder, int(time.time() * 1000)))
            else:
                await (_print_each(batches) if as_json else _summarise(batches))

    asyncio.run(run())


async def _summarise(batches: AsyncIterator[letters.Letters]) -> None:
    counts: Counter[tuple[str, str]] = Counter()
    examples: defaultdict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    async for batch in batches:
        for record, label in batch:
            group = label.reason, label.topic
            counts[group] += 1
            if len(examples[group]) < _EXAMPLES:
                value = (record.value or b"")[:_SHOWN_BYTES]
                where = f"partition {label.partition}, offset {label.offset}"
                examples[group].setdefault(label.detail, f"{where}: {_text(value)}")
    click.echo(f"Open dead letters: {counts.total():,}")
    for (reason, topic), count in counts.most_common():
        click.echo("\n" + printable(f"{reason}: {count:,} from {topic}"))
        for detail, example in examples[reason, topic].items():
            click.echo(f"  {printable(detail)}\n    {printable(example)}")


async def _print_each(batches: AsyncIterator[letters.Letters]) -> None:
    async for batch in batches:
        for record, label in batch:
            held = {"timestamp_ms": record.timestamp, "key": _text(record.key), "value": _text(record.value)}
            click.echo(orjson.dumps(label._asdict() | held))


def _report(result: letters.Resending) -> None:
    click.echo(f"Sent again: {result.sent:,}")
    for reason, count in result.still_rejected.most_common():
        click.echo(f"Held back, still {reason}: {count:,}, such as: {printable(result.examples[reason])}")
    if "unknown_source" in result.still_rejected:
        click.echo("Pass the workers' definitions with --config.")
    if result.cut:
        click.echo(f"Held back, since only their start was kept: {result.cut:,}")


def _text(value: bytes | None) -> str | None:
    return None if value is None else value.decode(errors="backslashreplace")
