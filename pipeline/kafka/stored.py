"""Looks at a job's stored state from outside, or clears it."""

from contextlib import closing
from dataclasses import dataclass

import msgspec

from pipeline.checkpoint.journal import Journal
from pipeline.checkpoint.manifest import Manifest
from pipeline.clustering.saved import SavedClusters, SavedModel
from pipeline.errors import PipelineError
from pipeline.kafka.topics import JobContext
from pipeline.runtime.restore import read_checkpoints
from pipeline.runtime.sync import Sync


@dataclass(frozen=True)
class StoredJob:
    manifest: Manifest
    model: SavedModel
    version: int | None


def load(context: JobContext) -> StoredJob:
    """The job's model as last committed. Workers may be running."""
    if not context.topics.find(context.job.sync):
        raise _no_such_job(context)
    context.topics.require(context.job.sync, "Read")
    with closing(Sync(context.job, context.topics)) as sync:
        sync.catch_up()
    if (manifest := sync.manifest) is None:
        raise _no_such_job(context)
    features = manifest.shape.names
    if sync.model:
        return StoredJob(manifest, manifest.export_shared(sync.model), sync.version)
    count = context.topics.require(context.job.checkpoints, "Read").partitions
    partitions = range(count if manifest.settings.scope == "key" else 1)
    stored = read_checkpoints(context.job, context.topics, partitions, settled=False)
    exports = [
        Journal(manifest, partition, None, blobs).engine.export(features)
        for partition, blobs in stored.items()
    ]
    # A key that added partitions have moved has two models. The better trained one stands for it.
    best: dict[str | None, SavedClusters] = {}
    for model in (model for export in exports for model in export.models):
        if model.key not in best or model.samples > best[model.key].samples:
            best[model.key] = model
    return StoredJob(manifest, msgspec.structs.replace(exports[0], models=[*best.values()]), None)


def lag(context: JobContext, manifest: Manifest) -> int | None:
    """Offsets that the job has yet to read. None if its input or its group's offsets are gone."""
    source = context.topics.find(manifest.topic)
    done = context.topics.group_offsets(context.job.group, manifest.topic)
    if source is None or source.id != manifest.topic_id or not done:
        return None
    ends = context.topics.backlog_ends(manifest.topic)
    return sum(max(0, end - done.get(partition, 0)) for partition, end in ends.items())


def check_resettable(context: JobContext) -> None:
    job = context.job
    if workers := context.topics.members(job.group):
        raise PipelineError(
            f"The job {job.name} has {workers} running worker{'s' * (workers > 1)}.",
            "Stop them first. One that was killed stays in the group for 10 s.",
        )
    if not (context.topics.find(job.sync) or context.topics.find(job.checkpoints)):
        raise _no_such_job(context)


def reset(context: JobContext) -> None:
    """Clear the job's state and offsets. What it has published stays."""
    check_resettable(context)
    # The group goes first, as the broker refuses that if a worker has just joined.
    context.topics.delete_group(context.job.group)
    context.topics.delete(context.job.checkpoints)
    context.topics.delete(context.job.sync)


def _no_such_job(context: JobContext) -> PipelineError:
    return PipelineError(
        f"There is no job named {context.job.name} at {context.connection.servers}, "
        "or it has yet to accept a sample.",
        "Check --name. A job is named after its input topic unless its worker had --name.",
    )
