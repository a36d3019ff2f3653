"""A worker's run from one restore to the next failure, and all that it holds in memory."""

import time
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from typing import Any

from pipeline.checkpoint.manifest import Manifest
from pipeline.errors import RegistryUnavailable
from pipeline.formats.codec import Codec
from pipeline.formats.settings import FormatSettings
from pipeline.metrics.catalogue import LAG
from pipeline.runtime.announcements import Announcer
from pipeline.runtime.broker import Commit, JobTopics, KeepAlive, Subscription, TopicAccess
from pipeline.runtime.budget import TransactionBudget
from pipeline.runtime.partition_task import PartitionTask, Uncommitted
from pipeline.runtime.reporter import Reporter
from pipeline.runtime.restore import restore
from pipeline.runtime.settings import Job, WorkerSettings
from pipeline.runtime.sharing import Sharing
from pipeline.runtime.sync import Sync
from pipeline.runtime.throttle import Throttle


@dataclass(frozen=True)
class WorkerContext:
    """What outlives a session."""

    job: Job
    topics: TopicAccess
    inputs: Subscription[Any]
    settings: WorkerSettings
    formats: FormatSettings
    budget: TransactionBudget
    reporter: Reporter
    keep_alive: KeepAlive


class Session:
    def __init__(
        self,
        worker: WorkerContext,
        topics: JobTopics,
        manifest: Manifest,
        sync: Sync,
        commit: Commit,
    ) -> None:
        self._worker, self._topics, self._manifest = worker, topics, manifest
        self._sync, self._commit, self._budget = sync, commit, worker.budget
        self._tasks: list[PartitionTask] = []
        job, partitions = worker.job, topics.input.partitions
        sharing = Sharing(sync, partitions, partial(worker.topics.backlog_ends, job.input))
        self._sharing = sharing if manifest.is_shared(partitions) else None
        self._announcer = Announcer(manifest, job.models, topics.message_bytes[job.models])
        self._registry = Throttle()
        self._next_commit = 0.0

    @property
    def tasks(self) -> list[PartitionTask]:
        """Revoking a partition is just this: its task is forgotten, uncommitted work and all."""
        self._tasks = [task for task in self._tasks if self._worker.inputs.owns(task.queue)]
        return self._tasks

    def open_tasks(self) -> None:
        """Restore the partitions that have been assigned."""
        worker, began = self._worker, time.monotonic()
        queues = worker.inputs.unopened
        journals = restore(
            worker.job,
            worker.topics,
            self._manifest,
            worker.inputs,
            [queue.partition for queue in queues],
            input_partitions=self._topics.input.partitions,
            skip_lost_input=worker.settings.skip_lost_input,
            keep_alive=worker.keep_alive,
        )
        seconds = time.monotonic() - began
        for queue in filter(worker.inputs.owns, queues):
            codec = Codec(worker.formats, self._manifest.shape)
            task = PartitionTask(worker.job, self._topics, queue, journals[queue.partition], codec)
            worker.inputs.open(queue, task.next_offset)
            worker.reporter.restored(task, seconds)
            self._tasks.append(task)

    def gather(self) -> None:
        """Process messages until it is time to commit."""
        worker, interval = self._worker, self._worker.settings.commit_interval
        if self._sharing:
            self._sharing.lead(self._task(0), worker.keep_alive)
            self._sharing.distribute(self.tasks)
        # Slow commits leave at least half of each interval for the work itself.
        deadline = max(self._next_commit, time.monotonic() + interval / 2)
        self._advance()
        if any(task.is_stalled and not task.is_summarised for task in self.tasks):
            deadline = 0  # the sooner its summary goes out, the sooner it can go on
        while not self._budget.is_spent:
            worker.inputs.receive(self._budget.messages, deadline - time.monotonic())
            self._advance()
            if time.monotonic() >= deadline:
                break
        self._next_commit = time.monotonic() + interval

    def commit(self, hurried: Collection[PartitionTask] = ()) -> None:
        """Commit what has been gathered. Summaries and models of `hurried` tasks do not wait."""
        tasks, reporter = self.tasks, self._worker.reporter
        # 1. What the tasks have to tell each other, and people.
        synced = self._sharing.exchange(tasks, hurried) if self._sharing else 0
        for task in tasks:
            self._announcer.announce_events(task)
        if first := self._task(0):
            self._announcer.announce_model(first, self._sync, now=first in hurried)
        if changed := [task for task in tasks if task.needs_commit]:
            # 2. Every partition that writes anything also writes its checkpoint and its offset.
            checkpoints = [task.checkpoint() for task in changed]
            writes = [write for task in changed for write in task.uncommitted.writes]
            positions = {task.partition: task.next_offset for task in changed}
            # 3. All or nothing.
            began = time.monotonic()
            self._commit(writes + checkpoints, positions)
            self._budget.renew(time.monotonic() - began)
            # 4. Only now does it count.
            stored = sum(len(value or b"") for write in checkpoints for _, value in write.records)
            reporter.committed(changed, checkpoint_bytes=stored, sync_bytes=synced)
            for task in changed:
                task.uncommitted, task.committed_offset = Uncommitted(), task.next_offset
        for task in tasks:
            if (end := self._worker.inputs.end(task.partition)) >= 0:
                reporter.metrics.set(task.partition, {LAG: max(end - task.next_offset, 0)})
        reporter.measure(tasks)

    def finish(self) -> None:
        """Leave a shared model that has heard from every partition, and no log to replay."""
        if self._sharing:
            self._sync.catch_up()
        for task in self.tasks:
            task.journal.request_snapshot()
        self.commit(self.tasks)
        while any(task.journal.has_backlog for task in self.tasks):
            self.commit()
        self._worker.reporter.measure(self.tasks, now=True)

    def _advance(self) -> None:
        if not self._registry.is_due:
            return
        try:
            for task in self.tasks:
                task.advance(self._budget)
        except RegistryUnavailable as error:
            self._worker.reporter.warn("registry", "%s Trying again.", error.cause)
            self._registry.rest(1)

    def _task(self, partition: int) -> PartitionTask | None:
        return next((task for task in self.tasks if task.partition == partition), None)
