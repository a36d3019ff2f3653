"""One model across partitions: replicas offer summaries, and partition 0's owner merges them.

Group membership elects the merger, and its models go out in a transaction that carries partition
0's offset, so the fencing that protects results protects them too.
"""

import time
from collections.abc import Callable, Collection

from pipeline.runtime.broker import KeepAlive, Write
from pipeline.runtime.partition_task import PartitionTask
from pipeline.runtime.sync import Summary, Sync
from pipeline.runtime.throttle import Throttle

_BYTES_PER_SECOND = 500_000  # for each partition: large models are merged less often
_BYTES_PER_TRAFFIC = 4  # the most that rounds of merging write for each byte in and out
_MERGE_SHARE = 0.05  # of the merger's time, unless a partition is waiting
_GATHER_SECONDS = 10  # how long the first model waits to hear from a partition that has input


class Sharing:
    def __init__(
        self, sync: Sync, partitions: int, backlog_ends: Callable[[], dict[int, int]]
    ) -> None:
        self._backlog_ends = backlog_ends
        self._written_bytes = 0
        self._sync = sync
        self._partitions = partitions
        self._leader: PartitionTask | None = None
        self._summaries: dict[int, bytes] = {}
        self._expected: dict[int, int] = {}  # the end of each partition that has input
        self._has_news = False
        self._is_urgent = False
        self._throttle = Throttle()

    def lead(self, leader: PartitionTask | None, keep_alive: KeepAlive) -> None:
        """Begin or stop merging, as partition 0 comes or goes."""
        if leader is self._leader:
            return
        self._leader = None
        self._sync.follow(self._partitions if leader else 1)
        if leader:
            self._sync.catch_up(keep_alive, settled=True)
            self._leader = leader

    def distribute(self, tasks: Collection[PartitionTask]) -> None:
        """Hand the newest model to the replicas that lack it."""
        self._sync.poll()
        for task in tasks:
            if self._sync.model and self._sync.version > task.engine.version:
                task.adopt(self._sync.model)

    def exchange(self, tasks: Collection[PartitionTask], hurried: Collection[PartitionTask]) -> int:
        """Add the summaries and model that are due to the next transaction. Returns their size."""
        self._written_bytes = 0
        own = {task.partition for task in tasks}
        for partition, summary in self._sync.take_summaries().items():
            # Our own summaries are taken in as they are written, and the topic only echoes them.
            if partition not in own or partition not in self._summaries:
                self._receive(partition, summary)
        for task in tasks:
            is_urgent = task.is_stalled or task in hurried
            if not task.is_summarised and (is_urgent or task.is_summary_due):
                summary = Summary(task.summary(), is_urgent)
                # A round writes a summary and a model, and each partition stores the model twice.
                cost = 2 * (self._partitions + 1) * len(summary.payload)
                task.defer_summary(self._interval(summary.payload), cost // _BYTES_PER_TRAFFIC)
                self._write(task, self._sync.offer(task.partition, summary), summary.payload)
                self._receive(task.partition, summary)
        for task in tasks:
            if task.next_offset >= self._expected.get(task.partition, 0):
                self._expected.pop(task.partition, None)  # it had no samples, or has told of them
        if self._leader in tasks and self._leader and self._is_due(self._leader in hurried):
            self._merge(self._leader)
        return self._written_bytes

    def _receive(self, partition: int, summary: Summary) -> None:
        if not self._summaries and not self._sync.version:
            # A first model of some partitions' groups would spend every id on those alone.
            self._expected = self._backlog_ends()
            self._throttle.rest(_GATHER_SECONDS)
        self._summaries[partition] = summary.payload
        self._has_news = True
        self._is_urgent |= summary.is_urgent

    def _is_due(self, is_hurried: bool) -> bool:
        if self._sync.version:
            is_awaited = self._is_urgent or is_hurried
        else:
            is_awaited = self._expected.keys() <= self._summaries.keys()
        return self._has_news and (is_awaited or self._throttle.is_due)

    def _merge(self, leader: PartitionTask) -> None:
        began = time.thread_time()
        merged = leader.engine.merge(self._sync.model, self._summaries)
        effort = min(time.thread_time() - began, 0.25)  # a first merge may compile kernels
        self._write(leader, self._sync.publish(merged.model), merged.model)
        leader.uncommitted.reassignments += merged.reassignments
        self._has_news = self._is_urgent = False
        self._throttle.rest(max(self._interval(merged.model), effort / _MERGE_SHARE))

    def _write(self, task: PartitionTask, write: Write, payload: bytes) -> None:
        task.uncommitted.writes.append(write)
        self._written_bytes += len(payload)

    def _interval(self, payload: bytes) -> float:
        """Short while the model is young, then about a second."""
        return max(min(0.1 * self._sync.version, 1), len(payload) / _BYTES_PER_SECOND)
