"""A worker's life: set up, work in sessions, and stop.

An error has one of three outcomes. A bad message becomes a dead letter. A lasting fault stops the
worker. Anything else ends the session: all that is in memory is dropped, and restored as at
start-up. There is no rollback.
"""

import gc
import logging
import uuid
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from threading import Event

from confluent_kafka import KafkaException

from pipeline.checkpoint.manifest import Manifest
from pipeline.errors import RESET, PipelineError, RegistryUnavailable
from pipeline.formats.shape import Shape
from pipeline.kafka.failures import Interrupted, is_lasting
from pipeline.kafka.inputs import Inputs
from pipeline.kafka.new_job import JobDefinition, load_or_create_manifest
from pipeline.kafka.topics import JobContext
from pipeline.kafka.transaction import Transactions
from pipeline.metrics.catalogue import ABORTS
from pipeline.records import Floats
from pipeline.runtime.broker import JobTopics, Write
from pipeline.runtime.budget import TransactionBudget
from pipeline.runtime.reporter import Reporter
from pipeline.runtime.session import Session, WorkerContext
from pipeline.runtime.settings import WorkerSettings
from pipeline.runtime.sync import Sync
from pipeline.runtime.throttle import Throttle

log = logging.getLogger(__name__)

_TOPIC_CHECK_SECONDS = 10


@dataclass
class Worker:
    context: JobContext
    definition: JobDefinition
    settings: WorkerSettings
    reporter: Reporter
    stop: Event
    reference: Callable[[Shape], Floats] | None = None

    def __post_init__(self) -> None:
        # It outlasts each producer, so that the next one settles what the last one left open.
        self._transactional_id = f"{self.context.job.group}.{uuid.uuid4().hex}"
        self._goal: dict[int, int] | None = None
        self._budget = TransactionBudget()
        self._polling = Throttle()
        self._failures = 0

    def run(self) -> None:
        """Work until told to stop, or caught up. Raises PipelineError for a lasting fault."""
        context, job, metrics = self.context, self.context.job, self.reporter.metrics
        topics: JobTopics | None = context.topics.prepare(job)
        with closing(Sync(context.job, context.topics)) as sync:
            # Before joining, so that a worker with wrong settings does not disturb the others.
            sync.catch_up()
            if sync.manifest:
                self._check(sync.manifest, context.topics.require(job.input).id)
        if self.settings.until_caught_up:
            self._goal = context.topics.backlog_ends(job.input)
        log.info(
            "Job %s: clustering %s into %s. Subscribe with isolation.level=read_committed.",
            *(job.name, job.input, job.assignments),
        )
        with closing(Inputs(context.connection, job, metrics.forget)) as self._inputs:
            while not self.stop.is_set():
                try:
                    if self._work(topics or context.topics.prepare(job)):
                        break
                except Interrupted:
                    pass
                except RegistryUnavailable as error:
                    self.reporter.warn("registry", "%s Trying again.", error.cause)
                    self.stop.wait(1)
                except KafkaException as exception:
                    if is_lasting(exception):
                        raise
                    self._back_off(exception)
                metrics.ready, topics = False, None
                self._inputs.reset()
                gc.collect()  # an exception may hold the session's state in a cycle
        self.reporter.summarise()

    def _work(self, topics: JobTopics) -> bool:
        """One session. Returns whether the worker is done, rather than due another."""
        context = self.context
        batch_bytes = min(1_000_000, *topics.message_bytes.values())
        producer = Transactions(context.connection, self._transactional_id, batch_bytes)
        with closing(producer), closing(Sync(context.job, context.topics)) as sync:
            producer.prepare(context.job.checkpoints, self._keep_alive)
            wait = not self.settings.until_caught_up
            manifest = load_or_create_manifest(
                context, topics.input, self.definition, sync, producer, wait, self._idle
            )
            if manifest is None:
                log.info("%s has no samples yet.", context.job.input)
                return True
            self._check(manifest, topics.input.id)
            self.reporter.features(manifest.shape)
            if self.reference and self.reporter.reference is None:
                self.reporter.reference = self.reference(manifest.shape)
            worker = WorkerContext(
                context.job, context.topics, self._inputs, self.settings,
                self.definition.formats, self._budget, self.reporter, self._keep_alive,
            )  # fmt: skip

            def commit(writes: list[Write], positions: dict[int, int]) -> None:
                producer.commit(writes, self._inputs.offsets(positions))

            return self._serve(Session(worker, topics, manifest, sync, commit), topics)

    def _serve(self, session: Session, topics: JobTopics) -> bool:
        inputs, metrics, topic_check = self._inputs, self.reporter.metrics, Throttle()
        while not self.stop.is_set():
            metrics.beat()
            if inputs.unopened:
                if self._has_input_changed(topics):
                    return False
                session.open_tasks()
            session.gather()
            # The consumer follows a recreated topic at the old offsets, without a word.
            if topic_check.is_due or any(task.needs_commit for task in session.tasks):
                if self._has_input_changed(topics):
                    return False
                topic_check.rest(_TOPIC_CHECK_SECONDS)
            goal = self._goal
            arrived = [
                task
                for task in session.tasks
                if goal is not None and task.next_offset >= goal.get(task.partition, 0)
            ]
            session.commit(hurried=arrived)
            self._failures = 0
            metrics.ready = inputs.has_joined and not inputs.unopened
            if metrics.ready and len(arrived) == len(session.tasks) and self._has_group_arrived():
                break
        # All results are committed already. What is left, the next worker can do as well.
        with suppress(KafkaException):
            session.finish()
        return True

    def _has_input_changed(self, topics: JobTopics) -> bool:
        source = self.context.topics.require(self.context.job.input)
        return (source.id, source.partitions) != (topics.input.id, topics.input.partitions)

    def _has_group_arrived(self) -> bool:
        if self._goal is None:
            return False
        for partition, end in list(self._goal.items()):
            offsets = self._inputs.committed([partition])
            if offsets is None or offsets.get(partition, 0) < end:
                return False
            del self._goal[partition]
        return True

    def _check(self, manifest: Manifest, topic_id: str) -> None:
        definition, topic = self.definition, self.context.job.input
        manifest.check(topic, definition.model, definition.formats, definition.start)
        if topic_id != manifest.topic_id:
            raise PipelineError(
                f"The topic {topic} has been deleted and recreated since this job began, "
                "so the job's offsets mean nothing in it.",
                f"'pipeline model export' and --from-model carry its clusters over. {RESET}",
            )

    def _keep_alive(self) -> None:
        """Stay in the group, and able to stop, through a long wait."""
        self.reporter.metrics.beat()
        if self.stop.is_set():
            raise Interrupted
        if self._polling.is_due:
            self._polling.rest(0.1)
            self._inputs.receive(100, 0)

    def _idle(self) -> None:
        """A job that waits for its first sample is as ready as it can be."""
        self._keep_alive()
        self.reporter.metrics.ready = self._inputs.has_joined

    def _back_off(self, exception: KafkaException) -> None:
        cause = self.context.connection.scrub(exception.args[0].str())
        log.warning("Going back to the last commit: %s", cause)
        self.reporter.metrics.add(ABORTS)
        self._budget.cut()
        self.stop.wait(min(0.1 * self._failures**2, 2))
        self._failures += 1
