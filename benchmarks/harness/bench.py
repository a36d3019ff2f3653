"""Contenders that take turns, so that a slow spell of the machine falls on all of them."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from benchmarks.harness.contenders import Contender
from benchmarks.harness.topics import Topics
from benchmarks.harness.trial import Speed, Trial
from benchmarks.harness.workload import Workload
from pipeline.clustering.settings import ModelSettings
from pipeline.engine.engine import Engine
from pipeline.records import Batch, Floats


@dataclass(frozen=True)
class Entry:
    """Sizes are messages at --scale 1: a second or more of work for this contender."""

    contender: Contender
    workload: Workload
    warm_up: int
    timed: int = 0


@dataclass(frozen=True)
class Bench:
    servers: str
    scale: float
    runs: int = 1

    def scaled(self, count: int) -> int:
        return max(24, math.ceil(count * self.scale))

    def topics(self, workload: Workload) -> Topics:
        return Topics(self.servers, workload)

    @contextmanager
    def running(self, *entries: Entry) -> Iterator[list[Trial]]:
        """All started and warmed up. Afterwards their results are checked."""
        with ExitStack() as kept:
            topics = [kept.enter_context(self.topics(entry.workload)) for entry in entries]
            with ExitStack() as started:
                trials = []
                for entry, own in zip(entries, topics, strict=True):
                    trials.append(started.enter_context(Trial(entry.contender, own)))
                    trials[-1].warm_up(self.scaled(entry.warm_up))
                yield trials
            for entry, own in zip(entries, topics, strict=True):
                own.check(has_origins=entry.contender.has_origins)

    def race(self, *entries: Entry) -> list[list[Speed]]:
        """For each run, each entry's speed."""
        with self.running(*entries) as trials:
            turns = [(t, self.scaled(e.timed)) for t, e in zip(trials, entries, strict=True)]
            return [[trial.speed(count) for trial, count in turns] for _ in range(self.runs)]


def time_here(work: Callable[[], object], samples: int) -> Speed:
    """Time work in this thread."""
    cpu, began = time.thread_time(), time.monotonic()
    work()
    return Speed(samples / (time.thread_time() - cpu), samples / (time.monotonic() - began))


def engine_speed(settings: ModelSettings, samples: Floats, count: int) -> Speed:
    """The engine alone, giving beliefs, after one pass over the samples to warm it up."""
    engine, batch = Engine(settings, samples.shape[1]), Batch(samples)
    engine.process(batch)
    passes = math.ceil(count / len(batch))

    def work() -> None:
        for _ in range(passes):
            engine.process(batch)

    return time_here(work, passes * len(batch))
