"""The demo's two jobs. Each is a real producer, worker and subscriber, on threads of their own."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from threading import Event
from typing import Any

import numpy as np

from pipeline.clustering.settings import ModelSettings
from pipeline.engine.engine import Engine
from pipeline.formats.codec import Codec
from pipeline.formats.json.encoding import result_lines
from pipeline.formats.settings import FormatSettings
from pipeline.formats.shape import Feature, Shape
from pipeline.kafka.connection import Connection
from pipeline.kafka.new_job import JobDefinition
from pipeline.kafka.publish import publish
from pipeline.kafka.subscribe import as_records, subscribe
from pipeline.kafka.topics import JobContext, Topics
from pipeline.kafka.worker import Worker
from pipeline.metrics.job import JobMetrics
from pipeline.records import Batch, Floats
from pipeline.runtime.reporter import Reporter
from pipeline.runtime.settings import JobSettings, WorkerSettings
from pipeline.sources import Messages, iris, sequences
from pipeline.sources.settings import SequenceSettings

Listener = Callable[[list[dict[str, Any]]], None]

SEED = 0
# Iris is learned within some tens of samples, so those come slowly enough to be seen.
_OPENING = ((6, 5), (24, 30))  # messages, and messages a second


@dataclass
class DemoJob:
    name: str
    definition: JobDefinition
    width: int
    messages: Iterator[Messages]
    rate: float
    opening: tuple[tuple[int, float], ...] = ()
    reference: Floats | None = None
    metrics: JobMetrics = field(init=False)

    def __post_init__(self) -> None:
        self.metrics = JobMetrics(self.name)

    def total(self, metric: str) -> float | None:
        """A metric summed over partitions, as Prometheus would give it."""
        series = (sample for family in self.metrics.collect() for sample in family.samples)
        values = [sample.value for sample in series if sample.name == metric]
        return sum(values) if values else None

    def warm_up(self) -> None:
        """Compile the kernels before the clock starts."""
        samples = np.random.default_rng(SEED).random((200, self.width))
        keys = [b""] * len(samples) if self.definition.model.uses_keys else None
        labels = [0, 1] * (len(samples) // 2) if self.definition.formats.label else None
        batch = Batch(samples, keys, labels=labels)
        replica = Engine(self.definition.model, self.width, shared=True)
        replica.adopt(replica.merge(None, {0: replica.summary(batch)}).model)
        outcome = replica.process(batch)
        codec = Codec(
            self.definition.formats, Shape((Feature("features", "features", self.width),))
        )
        codec.decode([b"[]"])
        result_lines({"offset": outcome.clusters})
        replica.reading(self.reference)
        if labels:  # the classifier waits for learning to stop
            Engine(replace(self.definition.model, learn_steps=1), self.width).process(batch)


def demo_jobs() -> tuple[DemoJob, DemoJob]:
    prcl = ModelSettings(algorithm="prcl", clusters=3, seed=SEED)
    recurrent = ModelSettings(algorithm="recurrent", seed=SEED)
    return (
        DemoJob(
            "iris",
            JobDefinition(prcl, FormatSettings()),
            width=4,
            messages=iris.messages(None, SEED),
            rate=600,
            opening=_OPENING,
            reference=iris.load()[0],
        ),
        DemoJob(
            "sequences",
            JobDefinition(recurrent, FormatSettings(label="label")),
            width=1,
            messages=sequences.messages(SequenceSettings(), None, SEED),
            rate=3000,
        ),
    )


@contextmanager
def running(
    job: DemoJob, connection: Connection, topics: Topics, listener: Listener
) -> Iterator[Callable[[], None]]:
    """Run the job for the length of the block. Yields a check that raises if a part has failed."""
    context = JobContext(JobSettings(input=job.name).resolve(), connection, topics)
    topics.ensure(job.name, 1)
    topics.prepare(context.job)
    stops = producing, working, listening = Event(), Event(), Event()
    reporter = Reporter(job.metrics, measure_every=0.2)
    reporter.reference = job.reference
    worker = Worker(context, job.definition, WorkerSettings(), reporter, working)

    def produce() -> None:
        while not (job.metrics.ready or producing.wait(0.05)):
            pass
        first = next(job.messages)
        for count, rate in (*job.opening, (len(first), job.rate)):
            part = Messages(first.keys[:count], first.values[:count])
            first = Messages(first.keys[count:], first.values[count:])
            publish(connection, job.name, [part], rate=rate, stop=producing)
        publish(connection, job.name, job.messages, rate=job.rate, stop=producing)

    def listen() -> None:
        for messages in subscribe(topics, context.job.assignments, from_end=True, stop=listening):
            listener(as_records(messages, with_keys=True))

    with ThreadPoolExecutor(3) as threads:
        parts: list[Future[None]] = [threads.submit(part) for part in (produce, worker.run, listen)]

        def check() -> None:
            for part in filter(Future.done, parts):
                part.result()

        try:
            yield check
        finally:
            # In the order that messages flow, with time for the last ones to get through.
            for stop, part in zip(stops, parts, strict=True):
                stop.set()
                part.exception()
                time.sleep(0.25)
        check()
