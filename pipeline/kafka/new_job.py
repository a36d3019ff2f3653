"""Begins a job: finds its first usable sample, which fixes the features for every worker."""

import heapq
import logging
import time
from contextlib import closing
from dataclasses import dataclass

from confluent_kafka import Message

from pipeline.checkpoint.journal import foreign_checkpoint
from pipeline.checkpoint.manifest import Manifest, fixed_fields
from pipeline.clustering import saved
from pipeline.clustering.settings import ModelSettings
from pipeline.formats.codec import Codec
from pipeline.formats.settings import FormatSettings
from pipeline.formats.setup import PATIENCE, explain, find_shape
from pipeline.formats.shape import Shape
from pipeline.kafka.failures import Interrupted
from pipeline.kafka.reader import Reader, partition_of
from pipeline.kafka.topics import JobContext
from pipeline.kafka.transaction import Transactions
from pipeline.runtime.broker import KeepAlive, TopicInfo
from pipeline.runtime.sync import Sync
from pipeline.runtime.throttle import Throttle

log = logging.getLogger(__name__)

_SLOW_PARTITION_SECONDS = 2


@dataclass(frozen=True)
class JobDefinition:
    """What the user asked to have done with the messages."""

    model: ModelSettings
    formats: FormatSettings
    start: saved.SavedModel | None = None


def load_or_create_manifest(
    context: JobContext,
    source: TopicInfo,
    definition: JobDefinition,
    sync: Sync,
    transactions: Transactions,
    wait: bool,
    keep_alive: KeepAlive,
) -> Manifest | None:
    """The job's manifest. None if it has none, nor a sample to make one of, and may not `wait`."""
    job, _, topics = context
    # Checkpoints are written after the manifest, so they are looked for before it.
    ends = topics.ends(job.checkpoints, range(source.partitions), committed=True)
    sync.catch_up(keep_alive)
    if sync.manifest:
        return sync.manifest
    if any(ends.values()):
        raise foreign_checkpoint()
    topic_check = Throttle()

    def watch_input(*, now: bool = False) -> None:
        """The wait for a first sample may be long, and the topic remade meanwhile."""
        keep_alive()
        if now or topic_check.is_due:
            topic_check.rest(1)
            if topics.require(job.input) != source:
                raise Interrupted

    partitions = range(source.partitions)
    starts = topics.starts(job.input, partitions)
    ends = topics.ends(job.input, partitions, committed=True)
    with closing(topics.reader(job.input, job.group)) as reader:
        reader.follow(starts)
        found = _find_shape(reader, ends, definition.formats, wait, watch_input)
    if found is None:
        return None
    shape, first_partition = found
    if definition.start:
        saved.check(definition.start, definition.model, shape.names)
    draft = Manifest(
        topic=job.input,
        topic_id=source.id,
        starts=[starts[partition] for partition in partitions],
        first_partition=first_partition,
        settings=definition.model,
        fields=fixed_fields(definition.formats),
        shape=shape,
        start=definition.start,
    )
    draft.engine(source.partitions)  # a job that cannot run is refused before it is stored
    watch_input(now=True)
    # Several workers may claim the job at once. Each goes by whichever claim comes first.
    transactions.commit([sync.claim(draft)], offsets=None)
    while sync.manifest is None:
        keep_alive()
        sync.poll(0.1)
    return sync.manifest


def _find_shape(
    reader: Reader, ends: dict[int, int], formats: FormatSettings, wait: bool, keep_alive: KeepAlive
) -> tuple[Shape, int] | None:
    seen: dict[int, list[Message]] = {partition: [] for partition in ends}
    patient_until = time.monotonic() + _SLOW_PARTITION_SECONDS
    has_warned = False
    while True:
        keep_alive()
        for message in reader.poll(0.1):
            seen[partition_of(message)].append(message)
        # Hear from every partition, so that the first sample is not just the first one fetched.
        unheard = {p: end for p, end in ends.items() if len(seen[p]) <= PATIENCE}
        if not reader.has_reached(unheard) and time.monotonic() < patient_until:
            continue
        messages = list(heapq.merge(*seen.values(), key=lambda message: message.timestamp()[1]))
        values = [message.value() for message in messages]
        final = not wait and reader.has_reached(ends)
        if shape := find_shape(formats, values, final=final):
            codec = Codec(formats, shape)
            first = next(m for m in messages if len(codec.decode([m.value()]).samples))
            return shape, partition_of(first)
        if final:
            return None
        if not (complaint := explain(formats, values)):
            seen = {partition: [] for partition in ends}  # nothing but tombstones and deletions
        elif not has_warned:
            has_warned = True
            for line in complaint.split("\n"):
                log.warning("%s", line)
