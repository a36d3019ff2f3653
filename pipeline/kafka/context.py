"""A job on a cluster: what nearly every Kafka step needs to be told."""

from dataclasses import dataclass

from pipeline.kafka.connection import Connection
from pipeline.kafka.topics import Topics
from pipeline.runtime.settings import Job


@dataclass(frozen=True)
class JobContext:
    job: Job
    connection: Connection
    topics: Topics
