"""The worker's membership of its consumer group, and the messages that wait in each partition."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import filterfalse, groupby
from operator import itemgetter

import numpy as np
from confluent_kafka import (
    OFFSET_END,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    TopicPartition,
)

from pipeline.kafka.connection import Connection
from pipeline.kafka.dead_letters import dead_letter
from pipeline.kafka.failures import setback
from pipeline.kafka.reader import is_end, offset_of, partition_of
from pipeline.kafka.transaction import Offsets
from pipeline.records import Rejection
from pipeline.runtime.broker import Polled, Write
from pipeline.runtime.settings import Job

# A partition that cannot go on is paused once this much waits.
_HELD_MESSAGES = 10_000
_HELD_BYTES = 16 * 2**20
_STILL_OPEN = (KafkaError._TIMED_OUT, KafkaError.UNSTABLE_OFFSET_COMMIT)


@dataclass(eq=False)
class Inbox:
    """A partition, from when it is assigned until it is revoked or its state is dropped."""

    partition: int
    messages: list[Message] = field(default_factory=list)
    received: int | None = None  # all before this offset has arrived; None until it is opened
    is_paused: bool = True

    @property
    def is_full(self) -> bool:
        held = self.messages
        return len(held) >= _HELD_MESSAGES or sum(map(len, held)) >= _HELD_BYTES

    @property
    def waiting(self) -> int:
        return len(self.messages)

    def peek(self, count: int, all_timestamps: bool) -> Polled:
        messages = self.messages[:count]
        first, last = offset_of(messages[0]), offset_of(messages[-1])
        if last - first + 1 == len(messages):  # no marker, abort or compaction has left a gap
            offsets = np.arange(first, last + 1)
        else:
            offsets = np.fromiter(map(offset_of, messages), np.int64, len(messages))
        stamps = map(Message.timestamp, messages if all_timestamps else messages[:1])
        values, keys = list(map(Message.value, messages)), list(map(Message.key, messages))
        return Polled(values, keys, offsets, np.fromiter(map(itemgetter(1), stamps), np.int64))

    def drop(self, count: int) -> None:
        del self.messages[:count]

    def dead_letter(self, rejection: Rejection, topic: str, limit: int) -> Write:
        return dead_letter(topic, self.messages[rejection.message], rejection, limit)


class Inputs:
    """Rebalances happen inside `receive` alone, and no transaction is open across it."""

    def __init__(self, connection: Connection, job: Job, on_drop: Callable[[int], None]) -> None:
        self.inboxes: dict[int, Inbox] = {}
        self.has_joined = False
        self._topic = job.input
        self._on_drop = on_drop
        self._rebalanced = False
        self._resumed: set[int] = set()
        self._connect = partial(connection.consumer, job.group)
        self._join()

    def close(self) -> None:
        self._consumer.close()

    @property
    def unopened(self) -> list[Inbox]:
        return [inbox for inbox in self.inboxes.values() if inbox.received is None]

    def owns(self, inbox: Inbox) -> bool:
        return self.inboxes.get(inbox.partition) is inbox

    def open(self, inbox: Inbox, offset: int) -> None:
        inbox.received = offset
        self._seek(inbox)

    def reset(self) -> None:
        """Forget what has arrived. Every partition waits to be opened again."""
        if self._has_failed:
            # A partition whose fetch has failed cannot be sought in, so begin with a new client.
            self.close()
            self._revoke(self._consumer, self._at(*self.inboxes))
            self._join()
        self._consumer.pause(self._at(*self.inboxes))
        for partition in self.inboxes:
            self._on_drop(partition)
            self.inboxes[partition] = Inbox(partition)

    def receive(self, count: int, timeout: float) -> None:
        """Add to the inboxes, once `count` messages have come or the time is up."""
        self._hold_back()
        self._wake_fetchers()
        messages = self._consumer.consume(count, max(timeout, 0))
        if self._rebalanced:
            # The client pauses, purges and rewinds around a rebalance. Trust only our own offsets.
            self._rebalanced = False
            for inbox in self.inboxes.values():
                self._seek(inbox)
            return
        for partition, run in groupby(messages, partition_of):
            self._deliver(self.inboxes.get(partition), list(run))

    def committed(self, partitions: list[int]) -> dict[int, int] | None:
        """The group's offsets, or None while a transaction that carries them stays open."""
        try:
            found = self._consumer.committed(self._at(*partitions), 1)
        except KafkaException as exception:
            if exception.args[0].code() in _STILL_OPEN:
                return None
            raise
        for at in found:
            if at.error:
                raise KafkaException(at.error)
        return {at.partition: at.offset for at in found if at.offset >= 0}

    def offsets(self, positions: dict[int, int]) -> Offsets:
        membership = self._consumer.consumer_group_metadata()
        # A consumer that has just been expelled has no id, and brokers do not fence the nameless.
        if not self._consumer.memberid():
            raise setback("The worker has lost its place in the consumer group")
        return Offsets([TopicPartition(self._topic, *at) for at in positions.items()], membership)

    def end(self, partition: int) -> int:
        """The partition's end as of the last fetch, or a negative number."""
        return self._consumer.get_watermark_offsets(self._at(partition)[0], cached=True)[1]

    def _join(self) -> None:
        self._has_failed = False
        self._consumer: Consumer = self._connect()
        self._consumer.subscribe([self._topic], on_assign=self._assign, on_revoke=self._revoke)

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except KafkaException:
            self._has_failed = True
            raise

    def _deliver(self, inbox: Inbox | None, run: list[Message]) -> None:
        if inbox and inbox.received is None:
            return
        marks = list(filter(Message.error, run))
        with self._noting_failure():
            ends = [offset_of(mark) for mark in marks if is_end(mark)]
        if inbox is None or inbox.received is None:
            return
        if marks:
            run = list(filterfalse(Message.error, run))
        if run and offset_of(run[0]) < inbox.received:
            run = [message for message in run if offset_of(message) >= inbox.received]
        inbox.messages += run
        inbox.received = max(inbox.received, offset_of(run[-1]) + 1 if run else 0, *ends)

    def _hold_back(self) -> None:
        for inbox in self.inboxes.values():
            if inbox.received is None or inbox.is_full == inbox.is_paused:
                continue
            if inbox.is_paused:
                self._seek(inbox)
            else:
                self._consumer.pause(self._at(inbox.partition))
                inbox.is_paused = True

    def _wake_fetchers(self) -> None:
        """An idle connection sees a resumed partition only a second later, unless it is used."""
        resumed, self._resumed = self._resumed & self.inboxes.keys(), set()
        if resumed:
            with suppress(KafkaException):
                question = [TopicPartition(self._topic, at, OFFSET_END) for at in resumed]
                self._consumer.offsets_for_times(question, 0.5)

    def _seek(self, inbox: Inbox) -> None:
        if inbox.received is not None:
            position = TopicPartition(self._topic, inbox.partition, inbox.received)
            with self._noting_failure():
                self._consumer.seek(position)
                self._consumer.resume([position])
            self._resumed.add(inbox.partition)
            inbox.is_paused = False

    def _assign(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        # Where to begin is known only after the restore, which is too slow to do in here. Never
        # park at a logical offset such as the end: a late answer to that query could undo a seek.
        parked = [TopicPartition(self._topic, at.partition, 0) for at in partitions]
        consumer.incremental_assign(parked)
        consumer.pause(parked)
        self.inboxes |= {at.partition: Inbox(at.partition) for at in partitions}
        self.has_joined = self._rebalanced = True

    def _revoke(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        for at in partitions:
            self.inboxes.pop(at.partition, None)
            self._on_drop(at.partition)
        self.has_joined, self._rebalanced = False, True

    def _at(self, *partitions: int) -> list[TopicPartition]:
        return [TopicPartition(self._topic, partition) for partition in partitions]
