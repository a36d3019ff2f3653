"""Batch in, Outcome out: the one engine behind the worker, `fit` and the estimators."""

import dataclasses
import sys
from collections.abc import Sequence
from typing import cast

import numpy as np

from pipeline.engine.classifier import Classifier
from pipeline.engine.learner import Learner, State
from pipeline.engine.recurrent import RecurrentLearner
from pipeline.engine.saved import Model, SavedModel, assemble
from pipeline.engine.settings import ModelSettings
from pipeline.engine.state import damaged, nest, pack, section, unpack
from pipeline.errors import PipelineError
from pipeline.records import Batch, Floats, Outcome, Reading
lazy from pipeline.engine.competitive import CompetitiveLearner


class Engine:
    """The models and classifier of one partition.

    Results and snapshots depend only on the order of the samples and of the models adopted, never
    on batch cuts or restores. A `shared` engine is a replica of the model that a `Merger` makes.
    """

    def __init__(
        self,
        settings: ModelSettings,
        width: int,
        *,
        start: SavedModel | None = None,
        shared: bool = False,
    ) -> None:
        self.settings, self.width = settings, width
        #: Of the shared model that was last adopted.
        self.version: int | None = None
        self._shared = shared
        self._processed = 0
        self._learner = _make_learner(settings, width, start.models if start else (), shared)
        self._recurrent = self._learner if isinstance(self._learner, RecurrentLearner) else None
        self._classifier = Classifier(settings, start, shared)

    def process(self, batch: Batch, *, beliefs: bool = True) -> Outcome:
        """Assign each sample, then learn from it."""
        classifies = batch.labels is not None or self._classifier.network is not None
        if not len(batch):
            return self._nothing(beliefs, classifies)
        outcome = self._learner.process(self._checked(batch), beliefs or classifies)
        self._processed += len(batch)
        if classifies:
            settled = self._recurrent.settled_rows if self._recurrent else None
            outcome = self._classifier.classify(outcome, batch.labels, settled)
        if classifies or self.version is not None:
            kept = outcome.beliefs if beliefs else None
            outcome = dataclasses.replace(outcome, beliefs=kept, version=self.version)
        return outcome

    def distances(self, batch: Batch) -> Floats:
        """From each sample to each prototype, infinite if unseeded. Changes nothing."""
        if not len(batch):
            return np.empty((0, self.settings.n_clusters))
        return self._learner.distances(self._checked(batch))

    def beliefs(self, batch: Batch) -> Floats:
        """Recurrent clustering's beliefs if these samples came next. Changes nothing."""
        return cast(RecurrentLearner, self._learner).beliefs(self._checked(batch))

    def reading(self, reference: Floats | None = None) -> Reading:
        """Measure J over `reference`, or over the latest 1,000 samples since the last load."""
        if reference is not None:
            reference = self._checked(Batch(reference)).samples
        return self._learner.reading(reference)

    def snapshot(self) -> bytes:
        """All that `load` needs, laid out as `state.py` describes.

        It holds `kind`, `processed` and `version`, and the sections `learner` and `classifier`.
        """
        return pack(
            {
                "kind": kind_of(self.settings, self.width),
                "processed": np.array(self._processed),
                "version": np.array(self.version or 0),
                **nest("learner", self._learner.state()),
                **nest("classifier", self._classifier.state()),
            }
        )

    def load(self, snapshot: bytes) -> None:
        """Continue from a snapshot, whether or not the engine that wrote it was shared."""
        state = unpack_kind(snapshot, self.settings, self.width)
        try:
            self._learner.load(section("learner", state))
            self._classifier.load(section("classifier", state))
            self._processed = int(state["processed"])
            self.version = int(state["version"]) or None
        except (KeyError, TypeError, ValueError) as error:
            raise damaged(f"it does not hold what it should ({error})") from error

    @property
    def nbytes(self) -> int:
        """About the size of a snapshot, without making one."""
        return self._learner.nbytes + self._classifier.nbytes

    def export(self, features: list[str]) -> SavedModel:
        network = self._classifier.network
        classifier = network.describe() if network else None
        return assemble(self.settings, features, self._learner.models(), classifier)

    def summary(self, held: Batch | None = None) -> bytes:
        """What the merger needs from this replica. Changes nothing.

        `held` are the samples that wait for the first shared model, to be processed after it.
        """
        has_labels = held is not None and held.labels is not None
        held = self._checked(held) if held else None
        return pack(
            {
                "kind": kind_of(self.settings, self.width),
                # So that a replica which has used up its allowance always has news.
                "processed": np.array(self._processed),
                **nest("learner", self._learner.summary(held)),
                **nest("classifier", self._classifier.summary(has_labels)),
            }
        )

    def adopt(self, model: bytes) -> None:
        """Take over the payload of a merge."""
        state = unpack_kind(model, self.settings, self.width)
        self._learner.adopt(section("learner", state))
        self._classifier.adopt(section("classifier", state))
        self.version = int(state["version"])

    @property
    def allowance(self) -> int:
        """How many more samples this replica may process before it needs a newer model."""
        if not self._shared:
            return sys.maxsize
        if self.version is None:
            return 0
        if self._recurrent and not self._recurrent.settled:  # the classifier has yet to begin
            return self._learner.allowance
        return min(self._learner.allowance, self._classifier.allowance)

    def _checked(self, batch: Batch) -> Batch:
        """Kernels check no bounds, and would be compiled again for another kind of array."""
        samples = batch.samples
        if samples.ndim != 2 or samples.shape[1] != self.width:
            raise PipelineError(
                f"The model has {self.width} features, and the samples' shape is {samples.shape}.",
                "Give samples with the features that the model was made for.",
            )
        for column in (batch.keys, batch.timestamps, batch.labels):
            if column is not None and len(column) != len(samples):
                raise ValueError("The columns of a batch must have one length.")
        if samples.flags.carray and samples.dtype == np.float64:
            return batch
        return dataclasses.replace(batch, samples=np.array(samples, np.float64, order="C"))

    def _nothing(self, beliefs: bool, classifies: bool) -> Outcome:
        return Outcome(
            clusters=np.empty(0, np.int64),
            generations=np.empty(0, np.int64),
            distances=np.empty(0),
            anomalies=np.empty(0),
            beliefs=np.empty((0, self.settings.n_clusters)) if beliefs else None,
            predictions=[] if classifies else None,
            version=self.version,
        )


def kind_of(settings: ModelSettings, width: int) -> np.ndarray:
    """The settings that decide the shape of the state, as text."""
    kind = f"{settings.algorithm}, {settings.n_clusters} clusters of {width} features"
    kind += f", scope {settings.scope}, scale {settings.scale}" + ", paper" * settings.paper
    return np.frombuffer(kind.encode(), np.uint8)


def unpack_kind(data: bytes, settings: ModelSettings, width: int) -> State:
    """Unpack state, and refuse it if it belongs to another kind of model."""
    state = unpack(data)
    stored, expected = bytes(state.get("kind", b"")), bytes(kind_of(settings, width))
    if stored != expected:
        raise PipelineError(
            f"The stored state is for ({stored.decode()}), not ({expected.decode()}).",
            "Give the options that the job began with, or clear it with `pipeline model reset`.",
        )
    return state


def _make_learner(
    settings: ModelSettings, width: int, start: Sequence[Model], shared: bool
) -> Learner:
    if settings.algorithm == "recurrent":
        return RecurrentLearner(settings, width, start, shared)
    return CompetitiveLearner(settings, width, start, shared)
