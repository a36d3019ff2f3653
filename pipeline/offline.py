"""`fit`: a file through the worker's task, as if it were one partition of a topic."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from pipeline.clustering import saved
from pipeline.clustering.saved import SavedModel
from pipeline.clustering.settings import ModelSettings
from pipeline.engine.engine import Engine
from pipeline.errors import PipelineError, UsageError
from pipeline.formats.codec import Codec
from pipeline.formats.documents import Unusable
from pipeline.formats.settings import FormatSettings
from pipeline.formats.setup import ShapeCheck, find_shape
from pipeline.formats.shape import Shape
from pipeline.plots import plot_fit
from pipeline.records import Batch, Decoded, Floats, Ints, Outcome, Reading, Tally
from pipeline.runtime.task import Task
from pipeline.sources import files
from pipeline.sources.records import Faults, Records
lazy from pipeline.formats.json.encoding import result_lines

_NUMBERS_IN_A_STEP = 2**17  # bounds the beliefs and results that are in memory at once
_NUMBERS_PLOTTED = 2**22
_POINTS_PLOTTED = 20_000


class History:
    """What --plot draws, in bounded memory: evenly spaced samples, and J at widening intervals."""

    def __init__(self, width: int) -> None:
        self.due = 10  # samples seen at the next reading
        self._readings: list[tuple[int, Reading]] = []
        self._samples: Floats = np.empty((0, width))
        self._clusters: Ints = np.empty(0, np.int64)
        self._stride = 1
        self._most = min(_POINTS_PLOTTED, _NUMBERS_PLOTTED // width)

    def add(self, engine: Engine, batch: Batch, outcome: Outcome, seen: int) -> None:
        """`seen` includes this batch."""
        chosen = slice((len(batch) - seen) % self._stride, None, self._stride)
        self._samples = np.concatenate([self._samples, batch.samples[chosen]])
        self._clusters = np.concatenate([self._clusters, outcome.clusters[chosen]])
        while len(self._clusters) > self._most:
            self._samples, self._clusters = self._samples[::2], self._clusters[::2]
            self._stride *= 2
        if seen >= self.due:
            self._readings.append((seen, engine.reading()))
            self.due = seen + max(10, seen // 20)

    def draw(self, path: Path, model: SavedModel, seen: int, last: Reading) -> None:
        # Early readings cover fewer samples. Unscaled, J would seem to climb as the window fills.
        objective = [
            (step, reading.objective * last.samples / max(1, reading.samples))
            for step, reading in [*self._readings, (seen, last)]
        ]
        centroids = np.array(model.models[0].centroids if len(model.models) == 1 else [])
        plot_fit(path, self._samples, self._clusters, centroids, objective, model.features)


class Fit:
    """A model, and what became of the records that it has been given."""

    def __init__(self, task: Task, plot: bool) -> None:
        self._task, self.engine, self.shape = task, task.engine, task.codec.sampler.shape
        self.tally, self.rejected, self.shape_check = Tally(), Faults(), ShapeCheck()
        self.history = History(self.shape.width) if plot else None
        self._offset = 0

    def take(
        self, records: Records, key: str | None, write: Callable[[bytes], object] | None
    ) -> None:
        if not self.shape_check.over:
            self.shape_check.observe(
                self._task.codec.sampler.settings, self.shape, records.values()
            )
        # The first chunk's keys are always read, so that a wrong --key is never passed over.
        keyed = key is not None and (self.engine.settings.uses_keys or not self._offset)
        keys = records.keys(key) if key is not None and keyed else [None] * len(records)
        offsets = self._offset + np.arange(len(records))
        self._offset += len(records)
        for step in self._steps(records.decode(self._task.codec)):
            decoded, batch, outcome, columns, tally = self._task.process(step, keys, offsets)
            tally.repairs = len(outcome.reassignments)
            self.tally.add(tally)
            for rejection in decoded.rejections:
                self.rejected.add(records, rejection.message, rejection.detail)
            if self.history:
                self.history.add(self.engine, batch, outcome, self.tally.samples)
            if write:
                write(result_lines(columns))

    def _steps(self, decoded: Decoded) -> Iterator[Decoded]:
        """The samples in parts, of which the first has the rejections and the skips."""
        while True:
            size = _NUMBERS_IN_A_STEP // (self.engine.settings.n_clusters + 8)
            if self.history:
                size = min(size, self.history.due - self.tally.samples)
            yield decoded.select(slice(size))
            decoded = replace(decoded.select(slice(size, None)), rejections=(), skipped=Counter())
            if not len(decoded.samples):
                return


def fit(
    path: str | Path,
    settings: ModelSettings,
    formats: FormatSettings,
    *,
    key: str | None = None,
    start: SavedModel | None = None,
    write: Callable[[bytes], object] | None = None,
    plot: bool = False,
    progress: files.Progress | None = None,
) -> Fit:
    """Cluster a file, passing the results to `write` as JSON Lines. Raises PipelineError."""
    one_sequence = settings.is_sequential and settings.scope == "shared"
    if settings.uses_keys and key is None and not one_sequence:
        raise UsageError("--scope key and --track key need each record's key.", "Add --key FIELD.")
    # --format describes a topic; a job's config file may hold it. A file shows its own kind.
    formats = replace(formats, format="json", schema_registry=None)
    formats = formats if write else replace(formats, belief=False)
    with closing(files.read(path, progress)) as chunks, files.reading(path, (Unusable,)):
        shape, held = _first_shape(formats, chunks)
        if start:
            saved.check(start, settings, shape.names)
        engine = Engine(settings, shape.width, start=start)
        run = Fit(Task(engine, Codec(formats, shape), partition=0), plot)
        for records in chain(held, chunks):
            run.take(records, key, write)
    run.shape_check.conclude(shape)
    if not run.tally.samples:
        raise PipelineError(
            "The saved model has none of the file's keys.", "Check --key, or leave --freeze out."
        )
    return run


def _first_shape(formats: FormatSettings, chunks: Iterable[Records]) -> tuple[Shape, list[Records]]:
    """The shape, and the chunks that were read to find it."""
    held: list[Records] = []
    values: list[bytes | None] = []
    for records in chunks:
        held.append(records)
        values += records.values()
        if shape := find_shape(formats, values, final=False):
            return shape, held
    find_shape(formats, values, final=True)
    raise PipelineError("The file holds no samples.", "Give a file with at least one record.")
