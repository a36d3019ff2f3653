"""Reads a topic's committed records without joining a consumer group."""

from collections.abc import Callable, Iterator, Mapping
from typing import cast

from confluent_kafka import OFFSET_BEGINNING, KafkaError, KafkaException, Message, TopicPartition

from pipeline.kafka.connection import Connection
from pipeline.runtime.broker import KeepAlive

# Typed access to what every consumed message has. These are the C methods, quick under map().
partition_of = cast(Callable[[Message], int], Message.partition)
offset_of = cast(Callable[[Message], int], Message.offset)


def is_end(message: Message) -> bool:
    """Whether this marks a partition's end, at its offset. Raises if it reports a failure."""
    error = message.error()
    if error is None:
        return False
    if error.code() == KafkaError._PARTITION_EOF:
        return True
    raise KafkaException(error)


class Reader:
    def __init__(self, connection: Connection, topic: str, group: str) -> None:
        self._consumer = connection.consumer(group)
        self._topic = topic
        # A partition that is assigned before its leader is known waits half a second to ask again.
        self._consumer.list_topics(topic, timeout=10)
        self.positions: dict[int, int] = {}

    def close(self) -> None:
        self._consumer.close()

    def follow(self, starts: Mapping[int, int]) -> None:
        """Also read these partitions, from these offsets."""
        added = [TopicPartition(self._topic, *start) for start in starts.items()]
        self._consumer.incremental_assign(added)
        self.positions |= {partition: max(offset, 0) for partition, offset in starts.items()}

    def follow_from_beginning(self, *partitions: int) -> None:
        self.follow(dict.fromkeys(partitions, OFFSET_BEGINNING))

    def drop(self, partition: int) -> None:
        self._consumer.incremental_unassign([TopicPartition(self._topic, partition)])
        del self.positions[partition]

    def poll(self, timeout: float = 0) -> list[Message]:
        """The records that have arrived, waiting only if there are none."""
        messages = self._consumer.consume(10_000, 0)
        if not messages and timeout:
            messages = self._consumer.consume(1, timeout)
        records = []
        for message in messages:
            # Transaction markers take up offsets too, so only the end mark says that all is read.
            at_end = is_end(message)
            self.positions[partition_of(message)] = offset_of(message) + (not at_end)
            if not at_end:
                records.append(message)
        return records

    def membership(self) -> object:
        """What a transaction needs in order to store this reader's offsets under its group."""
        return self._consumer.consumer_group_metadata()

    def has_reached(self, ends: Mapping[int, int]) -> bool:
        return all(self.positions[partition] >= end for partition, end in ends.items())

    def until(
        self, ends: Mapping[int, int], keep_alive: KeepAlive = lambda: None
    ) -> Iterator[Message]:
        """Every record before `ends`, and perhaps some after. Waits for open transactions."""
        while not self.has_reached(ends):
            keep_alive()
            yield from self.poll(0.1)
