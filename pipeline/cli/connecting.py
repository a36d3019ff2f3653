"""What the commands that talk to Kafka have in common."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, Thread

from pipeline.cli.options import options_of
from pipeline.kafka.settings import ConnectionSettings
from pipeline.runtime.settings import JobSettings
lazy from pipeline.kafka.connection import Connection
lazy from pipeline.kafka.topics import JobContext, Topics

kafka_options = options_of(ConnectionSettings, "kafka", "Kafka")
job_options = options_of(JobSettings, "job", "Job")


@contextmanager
def connect(kafka: ConnectionSettings) -> Iterator[tuple[Connection, Topics]]:
    connection = Connection(kafka)
    with connection.explaining():
        yield connection, Topics(connection)


@contextmanager
def visit(kafka: ConnectionSettings, job: JobSettings) -> Iterator[JobContext]:
    resolved = job.resolve()
    with connect(kafka) as (connection, topics):
        yield JobContext(resolved, connection, topics)


def stop_on_signals() -> Event:
    """An event that SIGTERM or Ctrl-C sets. A second Ctrl-C ends the process at once."""
    stop = Event()

    def handle(number: int, _: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        # From another thread, as this one may have been interrupted holding the event's lock.
        Thread(target=stop.set).start()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handle)
    return stop
