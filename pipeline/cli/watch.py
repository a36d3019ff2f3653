"""`pipeline watch`."""

import sys

import click
lazy from rich.live import Live

from pipeline.cli.connecting import connect, kafka_options, stop_on_signals
from pipeline.cli.options import Command
from pipeline.kafka.settings import ConnectionSettings
from pipeline.runtime.settings import check_topic_name
lazy from pipeline.cli.topic_view import TopicView
lazy from pipeline.kafka.subscribe import as_lines, as_records, subscribe


@click.command(cls=Command)
@click.argument("topic")
@click.option("--from-end", is_flag=True, help="Show only what arrives from now on.")
@click.option("--until-caught-up", is_flag=True, help="Stop at the topic's present end.")
@click.option("--with-keys", is_flag=True, help='Add the message\'s "key" to each line.')
@kafka_options
def watch(
    topic: str, from_end: bool, until_caught_up: bool, with_keys: bool, kafka: ConnectionSettings
) -> None:
    """Follow results, dead letters or model events.

    Shows a live view on a terminal, and prints JSON Lines in a pipe. Only committed messages are
    read (isolation.level=read_committed).
    """
    check_topic_name(topic)
    stop = stop_on_signals()
    with connect(kafka) as (_, topics):
        batches = subscribe(
            topics, topic, from_end=from_end, until_caught_up=until_caught_up, stop=stop
        )
        if not sys.stdout.isatty():
            for messages in batches:
                sys.stdout.buffer.write(as_lines(messages, with_keys=with_keys))
                sys.stdout.buffer.flush()
            return
        view = TopicView(topic)
        with Live(view, refresh_per_second=4):
            for messages in batches:
                view.add(as_records(messages, with_keys=True))
