"""Reads checkpoints back. The order of the steps is what makes a restore safe."""

import logging
from collections.abc import Iterable
from contextlib import closing
from typing import Any

from pipeline.checkpoint.framing import Blobs
from pipeline.checkpoint.journal import Journal
from pipeline.checkpoint.manifest import Manifest
from pipeline.errors import RESET, PipelineError
from pipeline.memory import release_freed
from pipeline.runtime.broker import KeepAlive, Subscription, TopicAccess
from pipeline.runtime.settings import Job

log = logging.getLogger(__name__)


def read_checkpoints(
    job: Job,
    topics: TopicAccess,
    partitions: Iterable[int],
    *,
    settled: bool,
    keep_alive: KeepAlive = lambda: None,
) -> dict[int, Blobs]:
    """Each partition's records. With `settled`, wait for the outcome of open transactions."""
    stored = {partition: Blobs() for partition in partitions}
    ends = topics.ends(job.checkpoints, stored, committed=not settled)
    ends = {partition: end for partition, end in ends.items() if end}
    if not ends:
        return stored
    with closing(topics.reader(job.checkpoints, job.group)) as reader:
        reader.follow_from_beginning(*ends)
        for record in reader.until(ends, keep_alive):
            partition = record.partition() or 0
            if (record.offset() or 0) < ends[partition]:
                stored[partition].add(record.key(), record.value())
    return stored


def restore(
    job: Job,
    topics: TopicAccess,
    manifest: Manifest,
    inputs: Subscription[Any],
    partitions: list[int],
    *,
    input_partitions: int,
    skip_lost_input: bool,
    keep_alive: KeepAlive,
) -> dict[int, Journal]:
    # 1. A predecessor that has sent its offsets may yet commit: wait for it. One that has not is
    #    already fenced by the group.
    committed = _settled_offsets(inputs, partitions, keep_alive)
    # 2. Only now find the end of its checkpoints, beyond any transaction that is still open.
    stored = read_checkpoints(job, topics, partitions, settled=True, keep_alive=keep_alive)
    release_freed()  # snapshots that had been replaced, but not yet compacted away
    starts = topics.starts(job.input, partitions)
    ends = topics.ends(job.input, partitions, committed=False)
    journals = {}
    for partition in partitions:
        keep_alive()
        journal = Journal(manifest, partition, input_partitions, stored.pop(partition))
        # 3. The checkpoint, the group and the input must agree on where to go on.
        where = f"Partition {partition} of {job.input}"
        _check_group(where, job.group, journal, committed.get(partition))
        _check_input(where, journal, starts[partition], ends[partition], skip_lost_input)
        if manifest.settings.uses_keys and journal.previous_partitions != input_partitions:
            log.warning(
                "%s: the topic has grown from %d to %d partitions. A key that now goes to "
                "another partition starts afresh there.",
                *(where, journal.previous_partitions, input_partitions),
            )
        journals[partition] = journal
    return journals


def _settled_offsets(
    inputs: Subscription[Any], partitions: list[int], keep_alive: KeepAlive
) -> dict[int, int]:
    while (offsets := inputs.committed(partitions)) is None:
        keep_alive()
    return offsets


def _check_group(where: str, group: str, journal: Journal, committed: int | None) -> None:
    # An idle group's offsets expire, which is harmless: the checkpoint has them too.
    if committed is None or (committed == journal.head.next_offset and not journal.is_new):
        return
    if journal.is_new:
        raise PipelineError(
            f"{where} has been read up to offset {committed}, but has no checkpoint. "
            "Starting again would repeat results.",
            f"Check --checkpoints-topic. {RESET}",
        )
    raise PipelineError(
        f"{where} has a checkpoint at offset {journal.head.next_offset}, but the consumer group "
        f"is at {committed}: its offsets were moved, or checkpoints were lost.",
        f"To go on from the checkpoint, delete the consumer group {group}. {RESET}",
    )


def _check_input(where: str, journal: Journal, start: int, end: int, skip_lost: bool) -> None:
    offset = journal.head.next_offset
    if offset > end:
        raise PipelineError(
            f"{where} ends at offset {end}, but the job has read up to {offset}: "
            "the topic was truncated.",
            f"Restore the topic. {RESET}",
        )
    if offset < start:
        loss = (
            f"{where} has lost offsets {offset} to {start - 1} to retention before they were read."
        )
        if not skip_lost:
            raise PipelineError(loss, "To go on without them, add --skip-lost-input.")
        log.warning("%s Going on without them.", loss)
        journal.head.next_offset = start
