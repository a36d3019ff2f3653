"""A task as a worker runs it: fed by a partition's queue, with a journal and uncommitted work."""

from dataclasses import dataclass, field
from math import ceil

from pipeline.checkpoint.journal import Journal
from pipeline.checkpoint.log import Adopt, Learn
from pipeline.formats.codec import Codec
from pipeline.records import Batch, Reassignment, Rejection, Tally
from pipeline.runtime.broker import JobTopics, PartitionQueue, Polled, Write
from pipeline.runtime.budget import TransactionBudget
from pipeline.runtime.settings import Job
from pipeline.runtime.task import Task, keys_at
from pipeline.runtime.throttle import Throttle

# How many of the messages that wait for the first shared model help to make it.
_PREVIEWED = 1000
_PREVIEWED_BYTES = 2**20


@dataclass
class Uncommitted:
    """Nothing here may be seen until its transaction commits."""

    writes: list[Write] = field(default_factory=list)
    tally: Tally = field(default_factory=Tally)
    reassignments: list[Reassignment] = field(default_factory=list)
    rejections: list[tuple[int, Rejection]] = field(default_factory=list)  # with their offsets
    oldest_timestamp: int | None = None


class PartitionTask(Task):
    """After any failure, drop it and restore another."""

    def __init__(
        self, job: Job, topics: JobTopics, queue: PartitionQueue, journal: Journal, codec: Codec
    ) -> None:
        super().__init__(journal.engine, codec, queue.partition)
        self.queue, self.journal = queue, journal
        self.uncommitted = Uncommitted(reassignments=journal.reassignments)
        # A new partition is checkpointed at once, and so is a gap that was skipped.
        self.committed_offset: int | None = None
        self.samples = 0  # since the restore
        self.is_measured = False
        self.is_summarised = not journal.head.entries
        self._summary_throttle, self._summary_traffic, self._summary_samples = Throttle(), 0, 0
        self._job = job
        self._letter_bytes = topics.message_bytes[job.dead_letters]
        self._held: Batch | None = None
        self._samples_per_message = 0.0

    @property
    def next_offset(self) -> int:
        return self.journal.head.next_offset

    @property
    def is_stalled(self) -> bool:
        """Whether messages wait for a newer shared model."""
        return self.queue.waiting > 0 and not self._allowed()

    @property
    def needs_commit(self) -> bool:
        moved = self.next_offset != self.committed_offset
        return moved or bool(self.uncommitted.writes) or self.journal.has_backlog

    def advance(self, budget: TransactionBudget) -> None:
        """Process what has arrived, as far as the budget and the shared model allow."""
        while self.queue.waiting and not budget.is_spent:
            if not (count := self._allowed() or self._hold()):
                break
            polled = self._peek(min(count, budget.messages))
            size = self._take(polled)
            self._summary_traffic -= size
            budget.use(len(polled.values), size)
            self.queue.drop(len(polled.values))
        if not self.queue.waiting:
            # Transaction markers and aborted records are passed too, so that lag ends at 0.
            self.journal.head.next_offset = self.queue.received or 0

    def adopt(self, model: bytes) -> None:
        self.engine.adopt(model)
        self.journal.log(Adopt(model))
        self.is_measured, self._held = False, None
        if self.is_stalled:
            self.is_summarised = False

    def summary(self) -> bytes:
        self.is_summarised = True
        return self.engine.summary(self._held)

    def defer_summary(self, seconds: float, traffic: int) -> None:
        """Until `traffic` bytes have gone in and out or, if sooner, half as many samples again."""
        self._summary_throttle.rest(seconds)
        self._summary_traffic, self._summary_samples = traffic, self.samples * 3 // 2

    @property
    def is_summary_due(self) -> bool:
        is_paid_for = self._summary_traffic <= 0 or self.samples >= self._summary_samples
        return is_paid_for and self._summary_throttle.is_due

    def checkpoint(self) -> Write:
        return Write(self._job.checkpoints, self.partition, self.journal.records())

    def _allowed(self) -> int:
        """How many messages may be processed before a newer shared model is needed."""
        allowance, each = self.engine.allowance, self._samples_per_message
        if not self.engine.clusterer.shared:
            return allowance
        return ceil(allowance / each) if each else min(allowance, 1)

    def _hold(self) -> int:
        """Keep the first samples for the first summary. Returns how many messages have none."""
        if self.engine.version or self._held is not None:
            return 0
        polled = self._peek(min(_PREVIEWED, 1 + _PREVIEWED_BYTES // (_size(self._peek(1)) + 1)))
        batch = self.batch(self.codec.decode(polled.values), polled.keys, polled.timestamps)
        if not len(batch):
            return len(polled.values)
        self._held, self.is_summarised = batch, False
        return 0

    def _peek(self, count: int) -> Polled:
        return self.queue.peek(count, all_timestamps=self.engine.settings.key_ttl is not None)

    def _take(self, polled: Polled) -> int:
        """Returns about how many bytes the messages and their results take."""
        values, keys, offsets, timestamps = polled
        decoded, done, head = self.codec.decode(values), self.uncommitted, self.journal.head
        if head.shape_check:
            head.shape_check.observe(self.codec.sampler.settings, self.codec.sampler.shape, values)
        decoded, batch, outcome, columns, tally = self.process(decoded, keys, offsets, timestamps)
        head.next_offset = int(offsets[-1]) + 1
        encoded = self.codec.encode(columns, decoded.origins)
        results = zip(keys_at(keys, encoded.origins), encoded.values, strict=True)
        done.writes.append(Write(self._job.assignments, self.partition, results, size=encoded.size))
        for rejection in decoded.rejections:
            topic, limit = self._job.dead_letters, self._letter_bytes
            done.writes.append(self.queue.dead_letter(rejection, topic, limit))
            done.rejections.append((int(offsets[rejection.message]), rejection))
        done.tally.add(tally)
        done.reassignments += outcome.reassignments
        if done.oldest_timestamp is None:
            done.oldest_timestamp = int(timestamps[0])
        self._samples_per_message = max(1, len(batch) / len(values))
        if len(batch):
            self.journal.log(Learn.of(batch, outcome))
            self.samples += len(batch)
            self.is_measured = self.is_summarised = False
        return _size(polled) + encoded.size


def _size(polled: Polled) -> int:
    stride = 1 + len(polled.values) // 64
    return stride * sum(len(value or b"") for value in polled.values[::stride])
