"""librdkafka's in-process cluster, for the demo alone: it keeps nothing and fences no one."""

from collections.abc import Iterator
from contextlib import contextmanager

from confluent_kafka import Producer

from pipeline.kafka.connection import Connection
from pipeline.kafka.topics import DEFAULT_MESSAGE_BYTES, Topics
from pipeline.runtime.broker import JobTopics, TopicInfo
from pipeline.runtime.settings import Job


@contextmanager
def embedded_broker() -> Iterator[str]:
    """Yields its address on loopback."""
    host = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    (broker,) = host.list_topics(timeout=10).brokers.values()
    yield f"{broker.host}:{broker.port}"
    del host  # the cluster lives as long as this client


class EmbeddedTopics(Topics):
    """It cannot create or describe topics, but makes any that is asked after."""

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._asker = connection.producer({})

    def find(self, topic: str) -> TopicInfo:
        partitions = self._asker.list_topics(topic, timeout=10).topics[topic].partitions
        return TopicInfo(id=topic, partitions=len(partitions), replicas=1)

    def prepare(self, job: Job) -> JobTopics:
        limits = dict.fromkeys(job.written_topics, DEFAULT_MESSAGE_BYTES)
        for topic in limits:
            self.find(topic)
        return JobTopics(self.find(job.input), limits)
