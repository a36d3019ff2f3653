"""`pipeline produce`."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Literal

import click
lazy import msgspec

from pipeline.cli.connecting import connect, kafka_options, stop_on_signals
from pipeline.cli.options import Command, options_of
from pipeline.cli.progress import progress_bar
from pipeline.errors import UsageError
from pipeline.kafka.settings import ConnectionSettings
from pipeline.options import REQUIRED, option
from pipeline.runtime.settings import check_topic_name
from pipeline.sources.settings import SequenceSettings
from pipeline.text import inert
lazy from pipeline.kafka.publish import publish
lazy from pipeline.sources import Messages, files, iris, sequences
lazy from pipeline.sources.packing import pack
lazy from pipeline.sources.records import Faults

_DEFAULT_COUNTS = {"iris": 1_500, "sequences": 50_000}
_ARROW_ROWS = 4_096


@dataclass(frozen=True, kw_only=True)
class ReplaySettings:
    topic: str = option(REQUIRED, "Where to send. It is created if missing.", metavar="TOPIC")
    partitions: int | None = option(None, "For a topic that is created.", metavar="N", limits=[1])
    count: int | None = option(
        None, "Samples to send.  [default: a whole file, 1500 of iris, 50000 symbols]", metavar="N"
    )
    forever: bool = option(False, "Send iris or sequences until stopped.")
    rate: float | None = option(None, "Samples a second.  [default: no limit]", metavar="R")
    seed: int = option(0, "Seed of iris and sequences.", metavar="S")
    key: str | None = option(None, "The field whose text is each message's key.", metavar="FIELD")
    format: Literal["json", "arrow"] = option("json", "Arrow puts many samples in a message.")

    def __post_init__(self) -> None:
        check_topic_name(self.topic)
        if self.count is not None and (self.count < 0 or self.forever):
            raise UsageError(
                "--count is negative, or given with --forever.", "Give one or the other."
            )
        if self.rate is not None and not 0 < self.rate < float("inf"):
            raise UsageError("--rate must be above 0.", "Leave it out for no limit.")


@click.command(cls=Command)
@click.argument("source", metavar="iris|sequences|FILE")
@options_of(ReplaySettings, "replay")
@options_of(SequenceSettings, "sequence", "Sequences")
@kafka_options
def produce(
    source: str, replay: ReplaySettings, sequence: SequenceSettings, kafka: ConnectionSettings
) -> None:
    """Replay Iris, binary sequences or a file onto a topic.

    A file may be CSV, TSV, JSON Lines or Parquet, also gzipped; - is standard input.
    """
    faults = Faults()
    with progress_bar("Sending", show=source not in _DEFAULT_COUNTS) as progress:
        if source in _DEFAULT_COUNTS:
            chunks = _generated(source, replay, sequence)
        elif replay.forever:
            raise UsageError("A file cannot be sent --forever.", "Leave that option out.")
        else:
            chunks = files.messages(
                source,
                key=replay.key,
                format=replay.format,
                count=replay.count,
                progress=progress,
                faults=faults,
            )
        first = list(islice(chunks, 1))  # so that a file that cannot be read leaves no topic behind
        with connect(kafka) as (connection, topics):
            topics.ensure(replay.topic, replay.partitions)
            stop, began = stop_on_signals(), time.monotonic()
            sent = publish(connection, replay.topic, chain(first, chunks), replay.rate, stop)
    click.echo(f"Sent {sent:,} to {replay.topic} in {time.monotonic() - began:.1f} s.", err=True)
    if faults.count:
        click.echo(f"{faults.count:,} of them are malformed, and will be dead letters:", err=True)
        for line in faults.report():
            click.echo(f"  {inert(line)}", err=True)


def _generated(
    source: str, replay: ReplaySettings, sequence: SequenceSettings
) -> Iterator[Messages]:
    count = None if replay.forever else _DEFAULT_COUNTS[source]
    count = count if replay.count is None else replay.count
    if source == "iris":
        chunks = iris.messages(count, replay.seed)
    else:
        chunks = sequences.messages(sequence, count, replay.seed)
    if replay.key:
        chunks = (_keyed_by(replay.key, chunk) for chunk in chunks)
    if replay.format == "json":
        return chunks
    rows = min(_ARROW_ROWS, int(replay.rate / 10) + 1) if replay.rate else _ARROW_ROWS
    return pack(chunks, keyed=source == "sequences" or bool(replay.key), rows=rows)


def _keyed_by(field: str, chunk: Messages) -> Messages:
    records = [msgspec.json.decode(value or b"") for value in chunk.values]
    if not all(field in record for record in records):
        raise UsageError(f"Not every message has the field {field}.", "Leave --key out.")
    return replace(chunk, keys=[str(record[field]).encode() for record in records])
