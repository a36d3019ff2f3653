"""One trial's topics: feeding the input and checking the results."""

import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import islice
from operator import attrgetter
from typing import Any, Self

import msgspec
import numpy as np
import pyarrow as pa
from confluent_kafka import Consumer, Message, Producer
from confluent_kafka import TopicPartition as At
from confluent_kafka.admin import AdminClient, NewTopic

from benchmarks.harness.workload import Workload
from pipeline.errors import PipelineError
from pipeline.kafka.reader import is_end
from pipeline.records import Ints
from pipeline.runtime.settings import JobSettings

_FLUSH_BYTES = 32 * 2**20


class Origin(msgspec.Struct, gc=False):
    """The input message that a result is for."""

    partition: int
    offset: int


read_origin = msgspec.json.Decoder(Origin).decode


class Topics:
    """A fresh input and output. Leaving the `with` block deletes every topic named after them."""

    def __init__(self, servers: str, workload: Workload) -> None:
        self.servers, self.workload = servers, workload
        self.job = JobSettings(input=f"benchmark-{uuid.uuid4().hex}").resolve()
        self._client: dict[str, Any] = {
            "bootstrap.servers": servers,
            "log_level": 2,
            "retry.backoff.ms": 10,
        }
        self._admin = AdminClient(self._client)
        # It never joins the group. Were it read_committed, it would wait out open transactions.
        observer = {"group.id": self.job.group, "isolation.level": "read_uncommitted"}
        self._observer = Consumer(self._client | observer | {"enable.auto.commit": False})
        self._messages = workload.messages()
        # Nobody else writes to the input, so offsets can be counted rather than asked for.
        self._next = [0] * workload.partitions
        self._ends = [0] * workload.partitions
        self._good: list[list[Ints]] = [[] for _ in self._ends]
        self._bad = 0

    def __enter__(self) -> Self:
        names = (self.job.input, self.job.assignments)
        new = [NewTopic(name, self.workload.partitions) for name in names]
        for created in self._admin.create_topics(new).values():
            created.result()
        return self

    def __exit__(self, *_: object) -> None:
        self._observer.close()
        names = [name for name in self._admin.list_topics().topics if self.job.name in name]
        for deleted in self._admin.delete_topics(names).values():
            deleted.result()

    def stage(self, count: int) -> Callable[[], None]:
        """Write messages in an open transaction. Calling the result shows them all at once."""
        identity = {"transactional.id": f"{self.job.name}.feed", "transaction.timeout.ms": 600_000}
        producer = Producer(self._client | identity | {"linger.ms": 50, "batch.size": 200_000})
        producer.init_transactions(60)
        producer.begin_transaction()
        for partition in range(self.workload.partitions):
            share = len(range(partition, count, self.workload.partitions))
            messages = list(islice(self._messages, share))
            step = min(50_000, _FLUSH_BYTES // len(messages[0][1]))
            for start in range(0, share, step):
                for key, value, _ in messages[start : start + step]:
                    producer.produce(self.job.input, value, key, partition)
                producer.flush()
            self._record(partition, [good for _, _, good in messages])
            self._next[partition] += 1  # the transaction's marker
        return lambda: producer.commit_transaction(60)

    def trickle(self, rate: int, seconds: float) -> list[float]:
        """Send at a steady rate, to the partitions in turn. Returns when each message was sent."""
        producer = Producer(self._client | {"linger.ms": 1, "enable.idempotence": True})
        producer.list_topics(self.job.input)
        partitions, began = self.workload.partitions, time.monotonic()
        messages, sent = list(islice(self._messages, int(rate * seconds))), []
        for number, (key, value, _) in enumerate(messages):
            if time.monotonic() < began + number / rate:
                producer.poll(0)  # or its queue fills with delivery reports
                time.sleep(0.002)
            sent.append(time.monotonic())
            producer.produce(self.job.input, value, key, number % partitions)
        producer.flush()
        for partition in range(partitions):
            self._record(partition, [good for _, _, good in messages[partition::partitions]])
        return sent

    def is_caught_up(self) -> bool:
        partitions = [At(self.job.input, partition) for partition in range(len(self._ends))]
        done = self._observer.committed(partitions, 60)
        return all(at.offset >= self._ends[at.partition] for at in done)

    def busy_members(self) -> int:
        """How many members of the group hold a partition."""
        group = self._admin.describe_consumer_groups([self.job.group])[self.job.group].result()
        return sum(bool(member.assignment.topic_partitions) for member in group.members)

    def subscriber(self, topic: str, offsets: list[int]) -> Consumer:
        consumer = Consumer(
            self._client
            | {
                "group.id": f"{self.job.name}.subscriber",
                "isolation.level": "read_committed",
                "enable.auto.commit": False,
                "enable.partition.eof": True,
                "fetch.queue.backoff.ms": 10,
                "fetch.wait.max.ms": 50,
            }
        )
        consumer.assign([At(topic, *at) for at in enumerate(offsets)])
        return consumer

    def check(self, *, has_origins: bool = True) -> float:
        """Raise unless each good sample has one result, in order. Returns a result's mean size."""
        rows, size, count = self.workload.rows, 0, 0
        found: list[list[Ints]] = [[np.empty(0, np.int64)] for _ in self._ends]
        for values in self._read(self.job.assignments):
            size, count = size + sum(map(len, values)), count + len(values)
            if has_origins:
                partitions, places = self._places(values)
                for partition, parts in enumerate(found):
                    parts.append(places[partitions == partition])
        due = [np.concatenate(parts) for parts in self._good]
        if has_origins:
            for offsets, parts in zip(due, found, strict=True):
                places = (offsets[:, None] * rows + np.arange(rows)).ravel()
                _expect(np.concatenate(parts), places, "results")
        else:
            _expect(np.arange(count), np.arange(sum(map(len, due))), "results")
        if self._bad:
            letters = sum(map(len, self._read(self.job.dead_letters)))
            _expect(np.arange(letters), np.arange(self._bad), "dead letters")
        return size / count

    def _record(self, partition: int, good: list[bool]) -> None:
        self._good[partition].append(self._next[partition] + np.flatnonzero(good))
        self._bad += good.count(False)
        self._ends[partition] = self._next[partition] = self._next[partition] + len(good)

    def _places(self, values: list[bytes]) -> tuple[Ints, Ints]:
        """For each result: its input's partition, and its sample's place there."""
        if self.workload.format == "arrow":
            table = pa.concat_tables(pa.ipc.open_stream(value).read_all() for value in values)
            partitions, offsets, rows = (
                table[name].to_numpy() for name in ("partition", "offset", "row")
            )
            return partitions, offsets * self.workload.rows + rows
        origins = list(map(read_origin, values))
        return (
            np.fromiter(map(attrgetter("partition"), origins), np.int64),
            np.fromiter(map(attrgetter("offset"), origins), np.int64),
        )

    def _read(self, topic: str) -> Iterator[list[bytes]]:
        """The values of all committed messages, some at a time."""
        partitions = len(self._admin.list_topics(topic).topics[topic].partitions)
        time.sleep(0.3)  # a commit's markers reach the group's offsets and the output separately
        with closing(self.subscriber(topic, [0] * partitions)) as consumer:
            unfinished = set(range(partitions))
            while unfinished:
                messages = consumer.consume(max(100, 10_000 // self.workload.rows), 0.05)
                marks = filter(Message.error, messages)
                unfinished -= {mark.partition() for mark in marks if is_end(mark)}
                if values := values_of(messages):
                    yield values


def values_of(messages: list[Message]) -> list[bytes]:
    return [message.value() or b"" for message in messages if not message.error()]


def _expect(found: Ints, due: Ints, what: str) -> None:
    if not np.array_equal(found, due):
        raise PipelineError(
            f"The {what} are not one for each input, in order: {len(found):,} came "
            f"({len(np.unique(found)):,} different) and {len(due):,} were due.",
            "The contender is at fault, and its speed means nothing.",
        )
