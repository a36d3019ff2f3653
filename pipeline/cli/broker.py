"""`pipeline broker`."""

import os
import signal
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import click

from pipeline.cli.options import Command, options_of
from pipeline.errors import PipelineError
from pipeline.options import option
lazy from pipeline.local.broker import LocalKafka
lazy from pipeline.local.jars import KAFKA_VERSION


@dataclass(frozen=True, kw_only=True)
class BrokerSettings:
    port: int = option(9092, "More nodes take the next ones.", metavar="PORT", limits=(1, 65_530))
    data_dir: Path | None = option(
        None, "Where topics are kept.  [default: ~/.local/share/clustering-pipeline/broker-PORT]"
    )
    nodes: int = option(1, "With 3 or more, topics survive the loss of a node.", limits=(1, 5))


@click.command(cls=Command)
@options_of(BrokerSettings, "settings")
def broker(settings: BrokerSettings) -> None:
    """Run Apache Kafka on this machine, without Docker.

    Needs Java 25+, and Maven 3.10+ for the first start. Listens on loopback alone, and runs until
    Ctrl-C. Topics survive a restart.
    """
    port, nodes = settings.port, settings.nodes
    user_data = Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share").expanduser()
    data_dir = settings.data_dir or user_data / "clustering-pipeline" / f"broker-{port}"
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    click.echo(f"Starting Apache Kafka {KAFKA_VERSION} with its data in {data_dir}", err=True)
    with suppress(KeyboardInterrupt), LocalKafka(data_dir, range(port, port + nodes)) as kafka:
        click.echo(f"Kafka is ready at {kafka.bootstrap_servers}. Ctrl-C stops it.")
        running = list(kafka.nodes)
        while True:
            time.sleep(0.5)
            for node in running.copy():
                try:
                    node.check()
                except PipelineError as ended:
                    running.remove(node)
                    if not running:
                        raise
                    # Killing a node is how users try out a failover.
                    click.echo(f"{ended}\nThe other nodes carry on.", err=True)
