"""A broker in memory, to drive the runtime's logic. It proves no guarantee: `tests/faults` does."""

import json
from collections import defaultdict, namedtuple
from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np

from pipeline.checkpoint.framing import Blobs
from pipeline.checkpoint.manifest import Manifest, fixed_fields
from pipeline.clustering.settings import ModelSettings
from pipeline.formats.settings import FormatSettings
from pipeline.formats.shape import Feature, Shape
from pipeline.metrics.job import JobMetrics
from pipeline.runtime.broker import JobTopics, Polled, TopicInfo, Write
from pipeline.runtime.budget import TransactionBudget
from pipeline.runtime.reporter import Reporter
from pipeline.runtime.session import Session, WorkerContext
from pipeline.runtime.settings import JobSettings, WorkerSettings
from pipeline.runtime.sync import Sync

JOB = JobSettings(input="input").resolve()
Message = namedtuple("Message", "key value timestamp", defaults=[0])


class Broker:
    """Holds one job's topics."""

    def __init__(self, partitions=1):
        self.partitions = partitions
        self.logs = defaultdict(list)  # by topic and partition
        self.offsets = {}

    def create_job(self, width=2, start=None, **settings):
        manifest = Manifest(
            topic=JOB.input,
            topic_id="id",
            starts=[0] * self.partitions,
            first_partition=0,
            settings=ModelSettings(**settings),
            fields=fixed_fields(FormatSettings()),
            shape=Shape((Feature("features", "features", width),)),
            start=start,
        )
        self.commit([Sync(JOB, self).claim(manifest)], {})
        return self

    def send(self, samples, partition=0, keys=None):
        values = [json.dumps({"features": sample}).encode() for sample in samples.tolist()]
        keys = keys or [None] * len(values)
        self.logs[JOB.input, partition] += map(Message, keys, values, strict=True)

    def read(self, topic, partition=0):
        return [json.loads(message.value) for message in self.logs[topic, partition]]

    def events(self):
        return [event for event in self.read(JOB.models) if event["event"] == "reassignment"]

    def checkpoint(self, partition=0):
        stored = Blobs()
        for message in self.logs[JOB.checkpoints, partition]:
            stored.add(message.key, message.value)
        return stored

    def has_log(self, partition=0):
        return any(key.startswith(b"log/") for key in self.checkpoint(partition).records)

    def state_bytes(self):
        """All that has been written to the two compacted topics."""
        logs = (log for at, log in self.logs.items() if at[0] in (JOB.checkpoints, JOB.sync))
        return sum(len(message.value or b"") for log in logs for message in log)

    def commit(self, writes, offsets):
        for write in writes:
            self.logs[write.topic, write.partition] += (Message(*pair) for pair in write.records)
        self.offsets |= offsets

    def starts(self, topic, partitions):
        return dict.fromkeys(partitions, 0)

    def ends(self, topic, partitions, committed=True):
        return {partition: len(self.logs[topic, partition]) for partition in partitions}

    def backlog_ends(self, topic):
        return {at: end for at, end in self.ends(topic, range(self.partitions)).items() if end}

    def reader(self, topic, group):
        return Reader(self, topic)


class Reader:
    def __init__(self, broker, topic):
        self._broker, self._topic, self._positions = broker, topic, {}

    def follow_from_beginning(self, *partitions):
        self._positions |= dict.fromkeys(partitions, 0)

    def drop(self, partition):
        del self._positions[partition]

    def poll(self, timeout=0):
        records = []
        for partition, position in self._positions.items():
            log = self._broker.logs[self._topic, partition]
            for offset, message in enumerate(log[position:], position):
                fields = {"partition": partition, "offset": offset, **message._asdict()}
                records.append(SimpleNamespace(**{n: lambda x=x: x for n, x in fields.items()}))
            self._positions[partition] = len(log)
        return records

    def until(self, ends, keep_alive):
        return self.poll()

    def close(self):
        pass


@dataclass(eq=False)
class Queue:
    partition: int
    received: int | None = None
    messages: list = field(default_factory=list)

    @property
    def waiting(self):
        return len(self.messages)

    def peek(self, count, all_timestamps):
        keys, values, timestamps = map(list, zip(*self.messages[:count], strict=True))
        offsets = self.received - self.waiting + np.arange(len(keys))
        return Polled(values, keys, offsets, np.array(timestamps))

    def drop(self, count):
        del self.messages[:count]

    def dead_letter(self, rejection, topic, limit):
        letter = json.dumps({"reason": rejection.reason}).encode()
        return Write(topic, self.partition, [(self.messages[rejection.message].key, letter)])


class Worker:
    """A session, and the subscription that feeds it. To crash it, just stop using it."""

    def __init__(self, broker, partitions=None, **formats):
        self._broker, self._queues = broker, {}
        self.assign(*(range(broker.partitions) if partitions is None else partitions))
        sync = Sync(JOB, broker)
        sync.catch_up()
        self.manifest = sync.manifest
        context = WorkerContext(
            job=JOB,
            topics=broker,
            inputs=self,
            settings=WorkerSettings(commit_interval=0.001),
            formats=FormatSettings(label=self.manifest.fields["label"], **formats),
            budget=TransactionBudget(),
            reporter=Reporter(JobMetrics(JOB.name), measure_every=None),
            keep_alive=lambda: None,
        )
        limits = dict.fromkeys(JOB.written_topics, 2**20)
        topics = JobTopics(TopicInfo("id", broker.partitions, 1), limits)
        self.session = Session(context, topics, self.manifest, sync, broker.commit)

    def assign(self, *partitions):
        """A rebalance that leaves this worker with these partitions."""
        self._queues = {at: self._queues.get(at) or Queue(at) for at in partitions}

    def gather(self):
        if self.unopened:
            self.session.open_tasks()
        self.session.gather()

    def turn(self):
        self.gather()
        self.session.commit()

    def catch_up(self):
        self.turn()
        while any(t.next_offset < self.end(t.partition) for t in self.session.tasks):
            self.turn()
        return self

    @property
    def unopened(self):
        return [queue for queue in self._queues.values() if queue.received is None]

    def owns(self, queue):
        return self._queues.get(queue.partition) is queue

    def open(self, queue, offset):
        queue.received = offset

    def receive(self, count, timeout):
        for partition, queue in self._queues.items():
            queue.messages += self._broker.logs[JOB.input, partition][queue.received :]
            queue.received = self.end(partition)

    def committed(self, partitions):
        return {at: offset for at, offset in self._broker.offsets.items() if at in partitions}

    def end(self, partition):
        return len(self._broker.logs[JOB.input, partition])
