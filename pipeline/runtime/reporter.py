"""Tells Prometheus and the log what a worker has committed, and how good its models are."""

import logging
import time
from collections import defaultdict
from collections.abc import Collection

from pipeline.formats.shape import Shape
from pipeline.metrics import catalogue as metric
from pipeline.metrics.job import JobMetrics
from pipeline.records import Floats, Tally
from pipeline.runtime.partition_task import PartitionTask
from pipeline.runtime.throttle import Throttle

log = logging.getLogger(__name__)

_MEASURING_SHARE = 0.01  # of the worker's time
_LULL_SECONDS = 0.5  # without a commit, after which J is brought up to date
_REPEAT_SECONDS = 60  # between warnings of one kind


class Reporter:
    def __init__(self, metrics: JobMetrics, *, measure_every: float | None) -> None:
        self.metrics = metrics
        self.reference: Floats | None = None
        self._measure_every = measure_every
        self._shape: Shape | None = None
        self._measuring = Throttle()
        self._lull = Throttle()
        self._warnings: dict[str, Throttle] = defaultdict(Throttle)

    def warn(self, kind: str, message: str, *args: object) -> None:
        if self._warnings[kind].is_due:
            self._warnings[kind].rest(_REPEAT_SECONDS)
            log.warning(message, *args)

    def features(self, shape: Shape) -> None:
        if shape != self._shape:
            self._shape, names = shape, shape.names
            listed = names if len(names) <= 24 else [*names[:12], "...", names[-1]]
            log.info("Features (%d): %s", len(names), ", ".join(listed))

    def restored(self, task: PartitionTask, seconds: float) -> None:
        self.metrics.add(metric.RESTORES)
        self.metrics.set(task.partition, {metric.RESTORE_TIME: seconds})
        how = "new" if task.journal.is_new else f"restored in {seconds:.2f} s"
        log.info("Partition %d: %s, from offset %d.", task.partition, how, task.next_offset)

    def summarise(self) -> None:
        totals = self.metrics.totals
        others = {
            "rejected": totals.rejected.total(),
            "skipped": totals.skipped.total(),
            "keys dropped": totals.dropped_keys,
        }
        counts = "".join(f", {count:,} {what}" for what, count in others.items() if count)
        log.info("Stopped after %s samples%s.", f"{totals.samples:,}", counts)

    def committed(
        self, tasks: Collection[PartitionTask], *, checkpoint_bytes: int, sync_bytes: int
    ) -> None:
        self._lull.rest(_LULL_SECONDS)
        self.metrics.add(metric.SYNC_WRITTEN, sync_bytes)
        tally = Tally(repairs=sum(len(task.uncommitted.reassignments) for task in tasks))
        for task in tasks:
            tally.add(task.uncommitted.tally)
        stamps = [t for task in tasks if (t := task.uncommitted.oldest_timestamp) and t > 0]
        latency = time.time() - min(stamps) / 1000 if stamps else None
        self.metrics.committed(tally, latency=latency, checkpoint_bytes=checkpoint_bytes)
        if tally.dropped_keys:
            self.warn(
                "dropped keys",
                "Dropped %d keys so far, for --max-keys or --key-ttl. They start afresh.",
                self.metrics.totals.dropped_keys,
            )
        for task in tasks:
            stored, version = task.journal.stored_bytes, task.engine.version
            gauges = {metric.CHECKPOINT_TIME: time.time(), metric.CHECKPOINT_SIZE: stored}
            gauges |= {metric.MODEL_VERSION: version} if version else {}
            self.metrics.set(task.partition, gauges)
            for offset, rejection in task.uncommitted.rejections:
                where = f"partition {task.partition}, offset {offset}"
                self.warn(rejection.reason, "Dead letter from %s: %s", where, rejection.detail)

    def measure(self, tasks: Collection[PartitionTask], *, now: bool = False) -> None:
        """Call this only when all that the tasks hold is committed."""
        changed = [task for task in tasks if not task.is_measured]
        is_due = now or self._measuring.is_due or self._lull.is_due
        if not (self._measure_every and changed and is_due):
            return
        began = time.thread_time()
        for task in changed:
            owns_objective = self.reference is None or task.partition == 0
            reading = task.engine.reading(self.reference if owns_objective else None)
            self.metrics.measured(task.partition, reading, objective=owns_objective)
            task.is_measured = True
        rest = (time.thread_time() - began) / _MEASURING_SHARE
        self._measuring.rest(max(self._measure_every, min(rest, 15)))
