"""`pipeline broker`."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path

import click

from pipeline.cli.options import Command
from pipeline.errors import PipelineError
lazy from pipeline.local.broker import LocalKafka
lazy from pipeline.local.jars import KAFKA_VERSION


@click.command(cls=Command)
@click.option(
    "--port",
    type=click.IntRange(1, 65_530),
    default=9092,
    show_default=True,
    metavar="PORT",
    help="The first node's port; further nodes take the next ones.",
)
@click.option(
    "--data-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where topics are kept.  [default: ~/.local/share/clustering-pipeline/broker-PORT]",
)
@click.option(
    "--nodes",
    type=click.IntRange(1, 5),
    default=1,
    show_default=True,
    help="With 3 or more, topics have three replicas and survive the loss of a node.",
)
def broker(port: int, data_dir: Path | None, nodes: int) -> None:
    """Run Apache Kafka on this machine, without Docker.

    Needs Java 25+, and Maven 3.10+ for the first start. Listens on loopback alone, and runs until
    Ctrl-C. Topics survive a restart.
    """
    user_data = Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share").expanduser()
    data_dir = data_dir or user_data / "clustering-pipeline" / f"broker-{port}"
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
