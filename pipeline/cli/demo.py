"""`pipeline demo`."""

import logging
import time
from contextlib import ExitStack
from dataclasses import dataclass, replace

import click

from pipeline.cli.connecting import kafka_options, stop_on_signals
from pipeline.cli.options import Command, options_of
from pipeline.kafka.settings import ConnectionSettings
from pipeline.options import option
lazy from pipeline.cli.demo_view import DemoView
lazy from pipeline.kafka.connection import Connection
lazy from pipeline.kafka.topics import Topics
lazy from pipeline.local.demo import demo_jobs, running
lazy from pipeline.local.embedded import EmbeddedTopics, embedded_broker
lazy from pipeline.metrics.server import serve


@dataclass(frozen=True, kw_only=True)
class DemoSettings:
    duration: float = option(15, "Seconds for which samples flow.", metavar="S", limits=[0.001])
    metrics_port: int = option(0, "Serve metrics on this port.", metavar="PORT", limits=(0, 65_535))


@click.command(cls=Command)
@options_of(DemoSettings, "settings")
@kafka_options
def demo(settings: DemoSettings, kafka: ConnectionSettings) -> None:
    """Watch Iris and binary sequences being clustered. Needs no Kafka.

    Runs the jobs iris and sequences on an embedded broker, or with --bootstrap-servers on yours.
    """
    for part in ("kafka", "runtime"):
        logging.getLogger(f"pipeline.{part}").setLevel(logging.WARNING)
    jobs = demo_jobs()
    view = DemoView(*jobs)
    with ExitStack() as stack:
        stack.enter_context(
            serve([job.metrics for job in jobs], "127.0.0.1", settings.metrics_port)
        )
        is_embedded = kafka == ConnectionSettings()
        if is_embedded:
            kafka = replace(kafka, bootstrap_servers=stack.enter_context(embedded_broker()))
            click.echo(
                f"The embedded broker at {kafka.bootstrap_servers} keeps nothing after this."
            )
        connection = Connection(kafka)
        stack.enter_context(connection.explaining())
        topics = (EmbeddedTopics if is_embedded else Topics)(connection)
        for job in jobs:
            job.warm_up()
        stop = stop_on_signals()
        stack.enter_context(view.showing())
        checks = [
            stack.enter_context(running(job, connection, topics, view.topics[job.name].add))
            for job in jobs
        ]
        deadline = None
        while not stop.wait(0.1) and (deadline is None or time.monotonic() < deadline):
            for check in checks:
                check()
            if deadline is None and all(job.metrics.ready for job in jobs):
                deadline = time.monotonic() + settings.duration
            view.update()
    view.summarise()
