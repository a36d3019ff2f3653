"""Consume and produce with the worker's client settings, and do nothing else: the client's limit.

Arguments: SERVERS INPUT OUTPUT GROUP RESULT_BYTES. With 0 bytes, messages are passed on unchanged.
"""

import sys
import time
from collections import deque
from itertools import filterfalse, repeat

from confluent_kafka import Message, TopicPartition

from pipeline.kafka.connection import Connection
from pipeline.kafka.settings import ConnectionSettings
from pipeline.memory import tune_for_batches
from pipeline.runtime.settings import WorkerSettings


def main(servers: str, source: str, target: str, group: str, result_bytes: str) -> None:
    tune_for_batches()
    connection = Connection(ConnectionSettings(bootstrap_servers=servers))
    consumer = connection.consumer(group)
    producer = connection.producer({"batch.size": 1_000_000, "linger.ms": 500})
    consumer.assign([TopicPartition(source, 0, 0)])
    result, interval = b"0" * int(result_bytes), WorkerSettings().commit_interval
    last, due = None, 0.0
    while True:
        if messages := list(filterfalse(Message.error, consumer.consume(10_000, interval))):
            values = repeat(result) if result else map(Message.value, messages)
            keys = map(Message.key, messages)
            deque(map(producer.produce, repeat(target), values, keys, repeat(0)), maxlen=0)
            last = messages[-1]
        if last is not None and time.monotonic() >= due:
            producer.flush()
            consumer.commit(message=last, asynchronous=False)
            last, due = None, time.monotonic() + interval


if __name__ == "__main__":
    main(*sys.argv[1:])
