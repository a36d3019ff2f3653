"""Looks at, creates and checks topics."""

import time
from collections.abc import Iterable
from concurrent.futures import Future
from typing import Any, NamedTuple

from confluent_kafka import (
    ConsumerGroupTopicPartitions,
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import ConfigResource, NewPartitions, NewTopic, OffsetSpec, ResourceType

from pipeline.errors import PipelineError
from pipeline.kafka.connection import Connection
from pipeline.kafka.failures import denied, needing, setback
from pipeline.kafka.reader import Reader
from pipeline.runtime.broker import JobTopics, TopicInfo
from pipeline.runtime.settings import Job

TIMEOUT = 10
DEFAULT_MESSAGE_BYTES = 1_048_588  # Kafka's

# Compaction spares the active segment and recent tombstones, and a restore reads them all.
_COMPACTED = {
    "cleanup.policy": "compact",
    "segment.bytes": str(8 * 2**20),
    "segment.ms": "600000",
    "delete.retention.ms": "600000",
    "min.cleanable.dirty.ratio": "0.3",
    "min.compaction.lag.ms": "0",
    "max.message.bytes": str(DEFAULT_MESSAGE_BYTES),
}


class Topics:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.admin = connection.admin()

    def reader(self, topic: str, group: str) -> Reader:
        return Reader(self._connection, topic, group)

    def find(self, topic: str) -> TopicInfo | None:
        self.admin.poll(0)  # or else its log and its errors pile up unread
        found = self.admin.describe_topics(
            TopicCollection([topic]), request_timeout=TIMEOUT, include_authorized_operations=True
        )
        with needing("all operations", f"the topic {topic}"):
            description = _result(found[topic], KafkaError.UNKNOWN_TOPIC_OR_PART)
        if description is None:
            return None
        partitions = description.partitions
        allowed = frozenset(op.name.title() for op in description.authorized_operations or [])
        replicas = len(partitions[0].replicas)
        return TopicInfo(str(description.topic_id), len(partitions), replicas, allowed)

    def require(self, topic: str, *operations: str) -> TopicInfo:
        """The topic, which must exist and allow `operations`, such as Read."""
        if info := self.find(topic):
            return _permitting(topic, info, *operations)
        raise PipelineError(
            f"The topic {topic} does not exist.",
            "Check its name and --bootstrap-servers, or create it: 'pipeline produce' does.",
        )

    def ensure(self, topic: str, partitions: int | None) -> TopicInfo:
        """A topic to write to, created with the broker's defaults if it is missing."""
        if not self.find(topic):
            self._create([NewTopic(topic, partitions or -1)])
        return _permitting(topic, self._await(topic, 1), "Write")

    def prepare(self, job: Job) -> JobTopics:
        """Create the job's topics, give them the input's partitions, and check their settings."""
        source = self.require(job.input, "Read")
        limit = max(self.message_bytes(job.input), DEFAULT_MESSAGE_BYTES)
        plain = {"cleanup.policy": "delete", "max.message.bytes": str(limit)}
        # A result has the input's key, which may itself be as large as the input allows.
        roomy = plain | {"max.message.bytes": str(min(limit + DEFAULT_MESSAGE_BYTES, 2**31 - 1))}
        wanted = {
            job.assignments: (source.partitions, roomy),
            job.dead_letters: (source.partitions, plain),
            job.models: (1, roomy),
            job.checkpoints: (source.partitions, _COMPACTED),
            job.sync: (source.partitions, _COMPACTED),
        }
        found = {topic: self.find(topic) for topic in wanted}
        self._create(
            NewTopic(topic, partitions, source.replicas, config=config)
            for topic, (partitions, config) in wanted.items()
            if not found[topic]
        )
        for topic, (partitions, _) in wanted.items():
            if (info := found[topic]) and info.partitions < partitions:
                grown = self.admin.create_partitions([NewPartitions(topic, partitions)])
                with needing("Alter", f"the topic {topic}, which needs more partitions"):
                    _result(grown[topic], KafkaError.INVALID_PARTITIONS)
            # Now, and not at the first dead letter or the first restart, weeks from now.
            operations = ["Write", "Read"] if topic in (job.checkpoints, job.sync) else ["Write"]
            _permitting(topic, self._await(topic, partitions), *operations)
        configs = {topic: self._config(topic) for topic in wanted}
        for topic in (job.checkpoints, job.sync):
            _require_compaction(topic, configs[topic]["cleanup.policy"])
        limits = {topic: int(config["max.message.bytes"]) for topic, config in configs.items()}
        return JobTopics(source, limits)

    def message_bytes(self, topic: str) -> int:
        return int(self._config(topic)["max.message.bytes"])

    def starts(self, topic: str, partitions: Iterable[int]) -> dict[int, int]:
        return self._offsets(topic, partitions, OffsetSpec.earliest(), committed=False)

    def ends(self, topic: str, partitions: Iterable[int], *, committed: bool) -> dict[int, int]:
        """Where each partition ends: with `committed`, before its first open transaction."""
        return self._offsets(topic, partitions, OffsetSpec.latest(), committed=committed)

    def backlog_ends(self, topic: str) -> dict[int, int]:
        """The committed end of each partition that holds anything."""
        partitions = range(self.require(topic).partitions)
        starts, ends = self.starts(topic, partitions), self.ends(topic, partitions, committed=True)
        return {partition: end for partition, end in ends.items() if end > starts[partition]}

    def group_offsets(self, group: str, topic: str) -> dict[int, int]:
        request = [ConsumerGroupTopicPartitions(group)]
        found = self.admin.list_consumer_group_offsets(request, request_timeout=TIMEOUT)
        with needing("Describe", f"the group {group}"):
            offsets = found[group].result().topic_partitions
        return {at.partition: at.offset for at in offsets if at.topic == topic and at.offset >= 0}

    def members(self, group: str) -> int:
        found = self.admin.describe_consumer_groups([group], request_timeout=TIMEOUT)
        with needing("Describe", f"the group {group}"):
            description = _result(found[group], KafkaError.GROUP_ID_NOT_FOUND)
        return len(description.members) if description else 0

    def delete_group(self, group: str) -> None:
        deleted = self.admin.delete_consumer_groups([group], request_timeout=TIMEOUT)
        with needing("Delete", f"the group {group}"):
            _result(deleted[group], KafkaError.GROUP_ID_NOT_FOUND)

    def delete(self, topic: str) -> None:
        with needing("Delete", f"the topic {topic}"):
            _result(self.admin.delete_topics([topic])[topic], KafkaError.UNKNOWN_TOPIC_OR_PART)
        for _ in _attempts(f"{topic} is still being deleted"):
            if not self.find(topic):
                return

    def _offsets(
        self, topic: str, partitions: Iterable[int], spec: Any, *, committed: bool
    ) -> dict[int, int]:
        level = IsolationLevel.READ_COMMITTED if committed else IsolationLevel.READ_UNCOMMITTED
        request = {TopicPartition(topic, partition): spec for partition in partitions}
        for _ in _attempts(f"{topic} has a partition without a leader"):
            found = self.admin.list_offsets(request, isolation_level=level, request_timeout=TIMEOUT)
            # A new topic is listed a moment before its leaders are ready.
            offsets = {at.partition: _result(future, *_NOT_YET) for at, future in found.items()}
            if all(offsets.values()):
                break
        return {partition: info.offset for partition, info in offsets.items()}

    def _config(self, topic: str) -> dict[str, str]:
        resource = ConfigResource(ResourceType.TOPIC, topic)
        for _ in _attempts(f"{topic} cannot be described"):
            found = self.admin.describe_configs([resource], request_timeout=TIMEOUT)
            with needing("DescribeConfigs", f"the topic {topic}"):
                if entries := _result(found[resource], *_NOT_YET):
                    break
        return {name: entry.value for name, entry in entries.items()}

    def _create(self, topics: Iterable[NewTopic]) -> None:
        if missing := list(topics):
            created = self.admin.create_topics(missing, request_timeout=3 * TIMEOUT)
            for topic, future in created.items():
                with needing("Create", f"the topic {topic}"):
                    _result(future, KafkaError.TOPIC_ALREADY_EXISTS)  # another worker was quicker

    def _await(self, topic: str, partitions: int) -> TopicInfo:
        return next(
            info
            for _ in _attempts(f"{topic} is not ready")
            if (info := self.find(topic)) and info.partitions >= partitions
        )


class JobContext(NamedTuple):
    """A job on a cluster: what nearly every Kafka step needs to be told."""

    job: Job
    connection: Connection
    topics: Topics


_NOT_YET = (
    KafkaError.UNKNOWN_TOPIC_OR_PART,
    KafkaError._UNKNOWN_PARTITION,
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.OFFSET_NOT_AVAILABLE,
)


def _attempts(complaint: str) -> Iterable[None]:
    deadline = time.monotonic() + TIMEOUT
    while time.monotonic() < deadline:
        yield
        time.sleep(0.02)
    raise setback(complaint)


def _result(future: Future[Any], *harmless: int) -> Any:
    """An admin call's result, or None if it failed with one of the `harmless` codes."""
    try:
        return future.result()
    except KafkaException as exception:
        if exception.args[0].code() in harmless:
            return None
        raise


def _permitting(topic: str, info: TopicInfo, *operations: str) -> TopicInfo:
    # The topic has just been described, so a list without Describe is not to be believed.
    if "Describe" in info.allowed and (missing := sorted(set(operations) - info.allowed)):
        raise denied(" and ".join(missing), f"the topic {topic}")
    return info


def _require_compaction(topic: str, policy: str) -> None:
    if policy != "compact":
        raise PipelineError(
            f"The topic {topic} must be compacted and nothing else, but has "
            f"cleanup.policy={policy}. Retention would delete the model.",
            f"Set it: kafka-configs.sh --alter --topic {topic} --add-config cleanup.policy=compact",
        )
