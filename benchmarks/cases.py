"""Every way through the product, and what passing some samples through it costs."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa

from benchmarks.harness import registry
from benchmarks.harness.bench import Bench, time_here
from benchmarks.harness.contenders import worker_command
from benchmarks.harness.process import PIPELINE, Process
from benchmarks.harness.topics import Topics
from benchmarks.harness.workload import Workload
from pipeline import estimators
from pipeline.clustering.registry import ALGORITHMS
from pipeline.local.ports import free_ports

SMALL, LARGE = 1_000, 400_000
COMMANDS = ("fit", "produce", "worker", "watch", "estimators")
FILE_KINDS = ("jsonl", "csv", "parquet")
MESSAGE_FORMATS = ("json", "arrow")

# Shapes unlike those of `speed`, so that tuning for the one does not flatter the other.
_RECURRENT = Workload(algorithm="recurrent", features=1, clusters=16, keys=8)
_COMPETITIVE = Workload(features=10, clusters=8, keys=1_000)
SHARED = [
    _RECURRENT if algorithm == "recurrent" else replace(_COMPETITIVE, algorithm=algorithm)
    for algorithm in ALGORITHMS
]
MODELS = [*SHARED, *(replace(model, scope="key") for model in SHARED)]


@dataclass(frozen=True)
class Cost:
    samples: int
    seconds: float
    cpu_seconds: float
    peak_bytes: int | None = None


@dataclass(frozen=True)
class Case:
    command: str
    workload: Workload
    input: str
    measure: Callable[[Workload, int], Cost]
    large: int = LARGE

    @property
    def names(self) -> list[str]:
        if self.command in ("produce", "watch"):
            return [self.command, "", "", self.input]
        return [self.command, self.workload.algorithm, self.workload.scope, self.input]


@dataclass(frozen=True)
class Runner:
    """Each method passes `count` samples through one command, start-up included."""

    bench: Bench
    folder: Path
    registry_url: str

    def cases(self) -> Iterator[Case]:
        for model in MODELS:
            for kind in FILE_KINDS if model == _COMPETITIVE else FILE_KINDS[:1]:
                yield Case("fit", model, kind, partial(self.fit, kind))
            yield Case("worker", model, "json", self.worker)
            yield Case("worker", replace(model, format="arrow"), "arrow", self.worker, 4 * LARGE)
        for format in registry.ENCODERS:
            yield Case(
                "worker", replace(_COMPETITIVE, format=format), format, self.worker, LARGE // 4
            )
        for format in MESSAGE_FORMATS:
            workload = replace(_COMPETITIVE, format=format)
            yield Case("watch", workload, format, self.watch)
            for source in ("iris", "sequences", *FILE_KINDS):
                yield Case(
                    "produce", workload, f"{source} as {format}", partial(self.produce, source)
                )
        for model in SHARED:
            for method in ("partial_fit", "predict"):
                yield Case("estimators", model, method, partial(_estimate, method, 4_096))
                one_row = partial(_estimate, method, 1)
                yield Case("estimators", model, f"{method}, one row", one_row, LARGE // 10)

    def fit(self, kind: str, workload: Workload, count: int) -> Cost:
        file, options = self._file(kind, workload, count), ["--features", "x*", "--key", "key"]
        return self._run([*PIPELINE, "fit", file, *options, *workload.options], count)

    def produce(self, source: str, workload: Workload, count: int) -> Cost:
        given = self._file(source, workload, count) if source in FILE_KINDS else source
        with self.bench.topics(workload) as topics:
            options = ["--topic", topics.job.input, "--count", count, "--format", workload.format]
            return self._run([*PIPELINE, "produce", given, *options, *self._servers], count)

    def worker(self, workload: Workload, count: int) -> Cost:
        with self.bench.topics(workload) as topics:
            cost = self._cluster(topics, count)
            topics.check()
        return cost

    def watch(self, workload: Workload, count: int) -> Cost:
        with self.bench.topics(workload) as topics:
            samples = self._cluster(topics, count).samples
            options = [topics.job.assignments, "--until-caught-up", *self._servers]
            return self._run([*PIPELINE, "watch", *options], samples)

    @property
    def _servers(self) -> list[str]:
        return ["--bootstrap-servers", self.bench.servers]

    def _cluster(self, topics: Topics, count: int) -> Cost:
        workload = topics.workload
        messages = -(-count // workload.rows)
        topics.stage(messages)()
        options = ["--until-caught-up", "--metrics-port", *free_ports(1)]
        if workload.format in registry.ENCODERS:
            options += ["--schema-registry", self.registry_url]
        return self._run([*worker_command(topics), *options], messages * workload.rows)

    def _run(self, command: Sequence[object], samples: int) -> Cost:
        began = time.monotonic()
        with Process(command, self.folder) as process:
            process.wait()
            seconds = time.monotonic() - began
            return Cost(samples, seconds, process.cpu_seconds(), process.peak_bytes())

    def _file(self, kind: str, workload: Workload, count: int) -> Path:
        path = self.folder / f"{workload.features}-{count}.{kind}"
        if not path.exists():
            columns = {f"x{axis}": values for axis, values in enumerate(workload.samples(count).T)}
            rows = pa.table({"key": np.resize(workload.key_names(), count), **columns})
            with duckdb.connect() as database:
                database.register("samples", rows).execute("COPY samples TO ?", [str(path)])
        return path


def _estimate(method: str, rows: int, workload: Workload, count: int) -> Cost:
    """Call an estimator's method on `rows` rows at a time."""
    name = (
        "RecurrentClustering" if workload.algorithm == "recurrent" else workload.algorithm.upper()
    )
    samples = workload.samples(count)
    call = getattr(getattr(estimators, name)(workload.clusters).fit(samples[:SMALL]), method)

    def work() -> None:
        for start in range(0, count, rows):
            call(samples[start : start + rows])

    speed = time_here(work, count)
    return Cost(count, count / speed.per_second, count / speed.per_cpu_second)
