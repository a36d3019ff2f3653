"""Lets a test stop a worker dead at a chosen step, or take one of its safeguards away."""

import os
import signal
from contextlib import suppress

from pipeline.checkpoint.journal import Journal
from pipeline.kafka.connection import Connection
from pipeline.kafka.inputs import Inputs
from pipeline.kafka.transaction import Offsets
from pipeline.runtime import restore

COMMIT_STEPS = ("gathered", "some-sent", "all-sent", "offsets-sent", "committed")


def reach(step, before=lambda: None):
    with suppress(FileNotFoundError):
        order = orders.read_text().split()
        if order[:1] == [step]:
            before()
            orders.unlink()
            os.kill(os.getpid(), signal.Signals[order[1]])


class WatchedProducer:
    def __init__(self, producer):
        self._producer = producer
        self._sent = 0

    def __getattr__(self, name):
        return getattr(self._producer, name)

    def __len__(self):
        return len(self._producer)

    def begin_transaction(self):
        reach("gathered")
        self._sent = 0
        self._producer.begin_transaction()

    def produce(self, *args, **options):
        self._producer.produce(*args, **options)
        self._sent += 1
        if self._sent == 2:
            reach("some-sent", self._producer.flush)

    def send_offsets_to_transaction(self, *args):
        reach("all-sent", self._producer.flush)
        self._producer.send_offsets_to_transaction(*args)
        reach("offsets-sent", self._producer.flush)

    def commit_transaction(self, *args):
        self._producer.commit_transaction(*args)
        reach("committed")


def watch_steps():
    make_producer, restore_journal = Connection.producer, Journal._restore

    def restoring(*args):
        reach("restoring")
        return restore_journal(*args)

    Connection.producer = lambda *args: WatchedProducer(make_producer(*args))
    Journal._restore = restoring


def break_fencing():
    """Send offsets as a consumer that never joined the group, which brokers do not check."""
    offsets, make_consumer, nameless = Inputs.offsets, Connection.consumer, []

    def consumer(connection, group):
        if not nameless:
            nameless.append(make_consumer(connection, group).consumer_group_metadata())
        return make_consumer(connection, group)

    Connection.consumer = consumer
    Inputs.offsets = lambda *args: Offsets(offsets(*args).positions, nameless[0])


def break_restore_order():
    """Restore without waiting for a predecessor's open transaction."""
    read = restore.read_checkpoints
    restore._settled_offsets = lambda *_: {}
    restore.read_checkpoints = lambda *args, settled, **more: read(*args, settled=False, **more)


def sabotage(orders_file, broken):
    """Writing "STEP SIGNAL" to the file then makes this process signal itself at that step."""
    global orders
    orders = orders_file
    watch_steps()
    if broken:
        {"fencing": break_fencing, "restore-order": break_restore_order}[broken]()
