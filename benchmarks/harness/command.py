"""What the benchmark commands share: their options, and a broker."""

import signal
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from pipeline.local.broker import LocalKafka
from pipeline.local.ports import free_ports
from pipeline.memory import tune_for_batches

scale_option = click.option(
    "--scale",
    default=1.0,
    type=click.FloatRange(0.05),
    help="Multiply the size of every input.  [default: 1]",
)
servers_option = click.option(
    "--bootstrap-servers", metavar="HOST:PORT", help="Use this Kafka rather than start one."
)


@contextmanager
def broker(servers: str | None) -> Iterator[str]:
    """The given address, or that of an Apache Kafka which runs for the length of the block."""
    # Contenders have sessions of their own, so they stop only if this process unwinds.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    tune_for_batches()
    if servers:
        yield servers
        return
    # Trials write gigabytes, so the files of deleted topics should not linger.
    properties = {"log.segment.delete.delay.ms": 1_000}
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalKafka(Path(folder), free_ports(1), properties=properties) as kafka,
    ):
        yield kafka.bootstrap_servers
