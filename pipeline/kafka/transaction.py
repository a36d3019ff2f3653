"""The one transaction that carries results, dead letters, state and input offsets."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from confluent_kafka import KafkaError, KafkaException, Producer, TopicPartition

from pipeline.kafka.connection import Connection
from pipeline.records import Key
from pipeline.runtime.broker import Headers, KeepAlive, Write

# The broker gives up on a transaction well before this.
TIMEOUT = 15
_NOT_YET = (KafkaError._TIMED_OUT, KafkaError._TRANSPORT)


@dataclass(frozen=True, slots=True)
class Offsets:
    """How far input has been read, and by which member of the group: the only fencing."""

    positions: list[TopicPartition]
    membership: object


class Transactions:
    """A transactional producer. After any failure, `close` it and make another with its id."""

    def __init__(self, connection: Connection, transactional_id: str, batch_bytes: int) -> None:
        # Full batches leave at once, and the commit sends the rest.
        tuning = {"batch.size": batch_bytes, "linger.ms": 500}
        self._producer = connection.producer(tuning, transactional_id)
        self._batch_bytes = batch_bytes
        self._is_ready = False
        self._is_open = False

    def prepare(self, topic: str, keep_alive: KeepAlive = lambda: None) -> None:
        """Fence the earlier producer of this id, and settle its last transaction either way."""
        while not self._is_ready:
            try:
                # Connect first, by asking about any topic, or the next call sleeps for 0.5 s.
                self._producer.list_topics(topic, 1)
                self._producer.init_transactions(1)
                self._is_ready = True
            except KafkaException as exception:
                error = exception.args[0]
                if not (error.retriable() or error.code() in _NOT_YET):
                    raise
                keep_alive()

    def commit(self, writes: Sequence[Write], offsets: Offsets | None) -> None:
        """Write all of it or none. If this raises, only a restore can tell which."""
        self._producer.begin_transaction()
        self._is_open = True
        counts, sizes = Counter[tuple[str, int]](), Counter[tuple[str, int]]()
        for write in writes:
            queued = len(self._producer)
            send(self._producer, write.topic, write.partition, write.records, write.headers)
            counts[write.topic, write.partition] += len(self._producer) - queued
            sizes[write.topic, write.partition] += write.size
        if offsets:
            self._producer.send_offsets_to_transaction(
                offsets.positions, offsets.membership, TIMEOUT
            )
        # librdkafka spins while it flushes a batch that waits behind another. So first let each
        # partition's queue drain to its last batch.
        left = sum(
            n * self._batch_bytes / max(sizes[at], self._batch_bytes) for at, n in counts.items()
        )
        if left < counts.total():
            while len(self._producer) > left + len(counts) and self._producer.poll(0.05):
                pass
        self._producer.commit_transaction(TIMEOUT)
        self._is_open = False

    def close(self) -> None:
        # If this fails too, the next producer or the broker's timeout ends the transaction.
        with suppress(KafkaException):
            if self._is_open:
                self._producer.abort_transaction(2)
        with suppress(KafkaException):
            self._producer.purge(blocking=False)


def send(
    producer: Producer,
    topic: str,
    partition: int,
    records: Iterable[tuple[Key, bytes | None]],
    headers: Headers | None = None,
) -> None:
    # A call with keywords costs two or three times as much.
    produce = partial(producer.produce, headers=list(headers)) if headers else producer.produce
    for key, value in records:
        while True:
            try:
                produce(topic, value, key, partition)
                break
            except BufferError:
                # Left alone, a transaction would commit without this record.
                _make_room(producer, len(key or b"") + len(value or b""))


def _make_room(producer: Producer, size: int) -> None:
    queued = len(producer)
    if not queued:
        cause = f"A record of {size} bytes exceeds queue.buffering.max.kbytes"
        raise KafkaException(KafkaError(KafkaError.MSG_SIZE_TOO_LARGE, cause))
    # Messages time out, so this ends even if the cluster is gone.
    while len(producer) > queued // 2:
        producer.flush(0.01)  # which, unlike poll, does not let batches linger
