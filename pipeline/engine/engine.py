"""Batch in, Outcome out: the one engine behind the worker, `fit` and the estimators."""

import dataclasses
import sys
from collections.abc import Mapping, Sequence
from pkgutil import resolve_name
from typing import NamedTuple

import numpy as np

from pipeline import anomaly
from pipeline.classifier.classifier import Classifier
from pipeline.clustering.clusterer import Clusterer, Mergeable, Quota
from pipeline.clustering.registry import ALGORITHMS
from pipeline.clustering.saved import SavedModel, saved_settings
from pipeline.clustering.settings import ModelSettings
from pipeline.engine.allowance import Allowance
from pipeline.engine.quality import QualityMonitor
from pipeline.errors import PipelineError, UsageError, damaged
from pipeline.records import Assignments, Batch, Floats, Learned, Outcome, Reading, Reassignment
from pipeline.state.arrays import State, pack, unpack

_STAGES = ("clusterer", "classifier")  # those that have state


class Merged(NamedTuple):
    version: int  # from 1
    model: bytes  # for `adopt`, and for the next merge
    reassignments: Sequence[Reassignment]


class Engine:
    """One partition's stages: the clusterer, the anomaly score and the classifier.

    Results and snapshots depend only on the order of the samples and of the models adopted, never
    on batch cuts or restores. A `shared` engine is a replica of the model that `merge` makes.
    """

    def __init__(
        self,
        settings: ModelSettings,
        width: int,
        *,
        start: SavedModel | None = None,
        shared: bool = False,
    ) -> None:
        self.settings, self.width, self._start = settings, width, start
        make = resolve_name(ALGORITHMS[settings.algorithm].clusterer)
        if shared and not issubclass(make, Mergeable):
            raise UsageError(
                f"Partitions cannot share a model of --algorithm {settings.algorithm}.",
                "Give it a topic with one partition, or choose another algorithm.",
            )
        self.clusterer: Clusterer = make(settings, width, start.models if start else (), shared)
        #: Of the shared model that was last adopted; 0 if none was.
        self.version = 0
        self._classifier = Classifier(settings, start, shared)
        self._quality = QualityMonitor(self.clusterer)
        self._allowances = {stage: Allowance() for stage in _STAGES}
        self._only_assigns = settings.freeze and not settings.is_sequential

    def process(self, batch: Batch, *, beliefs: bool = True) -> Outcome:
        """Take each sample through every stage."""
        classifies = batch.labels is not None or self._classifier.network is not None
        learned = self.learn(batch, beliefs or classifies)
        found = learned.assignments
        self._quality.add(batch, learned.observations)
        outcome = Outcome(
            clusters=found.clusters,
            generations=found.generations,
            distances=np.sqrt(found.squared_distances),
            anomalies=anomaly.score(found, self.settings.is_sequential),
            beliefs=found.beliefs if beliefs else None,
            version=self.version or None,
            reassignments=learned.reassignments,
            dropped_keys=learned.dropped_keys,
        )
        if classifies:
            outcome = self._classifier.classify(outcome, learned, batch.labels)
        if self.version:
            for allowance in self._allowances.values():
                allowance.spent += len(batch)
        return outcome

    def learn(self, batch: Batch, beliefs: bool = False) -> Learned:
        """The clusterer alone."""
        if self._only_assigns:
            return Learned(self.assign(batch, beliefs))
        return self.clusterer.learn(self._checked(batch), beliefs)

    def assign(self, batch: Batch, beliefs: bool = False) -> Assignments:
        """Changes nothing."""
        return self.clusterer.assign(self._checked(batch), beliefs)

    def reading(self, reference: Floats | None = None) -> Reading:
        """Measure J over `reference`, or over the latest samples since the last load."""
        return self._quality.reading(None if reference is None else self._checked(Batch(reference)))

    def export(self, features: list[str]) -> SavedModel:
        models = list(map(self.clusterer.describe, self.clusterer.keys()))
        network, settings = self._classifier.network, saved_settings(self.settings)
        described = network.describe() if network else None
        return SavedModel(features=features, settings=settings, models=models, classifier=described)

    def snapshot(self) -> bytes:
        allowances = {stage: vars(allowance) for stage, allowance in self._allowances.items()}
        return self._pack(self.clusterer.state(), self._classifier.state(), allowances=allowances)

    def load(self, snapshot: bytes) -> None:
        """Continue from a snapshot, whether or not the engine that wrote it was shared."""
        state = self._unpack(snapshot)
        try:
            self.clusterer.load(state["clusterer"])
            self._classifier.load(state["classifier"])
            self._allowances |= {s: Allowance(**a) for s, a in state["allowances"].items()}
            self.version = state["version"]
        except (KeyError, TypeError, ValueError) as error:
            raise damaged(f"a snapshot does not hold what it should ({error})") from error

    @property
    def nbytes(self) -> int:
        """About the size of a snapshot, without making one."""
        return self.clusterer.nbytes + self._classifier.nbytes

    def summary(self, held: Batch | None = None) -> bytes:
        """What a merge needs from this replica. `held` wait for the first shared model."""
        has_labels = held is not None and held.labels is not None
        summary = self._mergeable.summary(self._checked(held) if held else None)
        return self._pack(summary, self._classifier.summary(has_labels))

    def merge(self, previous: bytes | None, summaries: Mapping[int, bytes]) -> Merged:
        """The model after `previous`, from each partition's latest summary. Changes nothing."""
        before = {} if previous is None else self._unpack(previous)
        parts = {partition: self._unpack(data) for partition, data in sorted(summaries.items())}
        clusterers, classifiers = ({p: part[s] for p, part in parts.items()} for s in _STAGES)
        model, reassignments = self._mergeable.merge(before.get("clusterer"), clusterers)
        classifier = Classifier(self.settings, self._start, shared=False)
        network = classifier.merge(before.get("classifier", {}), classifiers)
        version = before.get("version", 0) + 1
        return Merged(version, self._pack(model, network, version=version), reassignments)

    def adopt(self, model: bytes) -> None:
        state = self._unpack(model)
        for allowance, quota in self._quotas():
            allowance.renew(quota)
        self._mergeable.adopt(state["clusterer"])
        self._classifier.adopt(state["classifier"])
        self.version = state["version"]

    @property
    def allowance(self) -> int:
        """How many more samples may be processed before a newer shared model is needed."""
        if not self.clusterer.shared:
            return sys.maxsize
        return self.version and min(allowance.left(quota) for allowance, quota in self._quotas())

    def _quotas(self) -> list[tuple[Allowance, Quota | None]]:
        quota = self._mergeable.quota
        # A sequential clusterer's beliefs are not trained on until it has stopped learning.
        classifying = None if quota and self.settings.is_sequential else self._classifier.quota
        return list(zip(self._allowances.values(), (quota, classifying), strict=True))

    @property
    def _mergeable(self) -> Mergeable:
        assert isinstance(self.clusterer, Mergeable)
        return self.clusterer

    @property
    def _kind(self) -> bytes:
        """The settings that decide the shape of the state."""
        settings = self.settings
        kind = f"{settings.algorithm}, {settings.n_clusters} clusters of {self.width} features"
        kind += f", scope {settings.scope}, scale {settings.scale}" + ", paper" * settings.paper
        return kind.encode()

    def _pack(self, clusterer: State, classifier: State, **others: object) -> bytes:
        stages = {"clusterer": clusterer, "classifier": classifier}
        return pack({"kind": self._kind, "version": self.version, **others, **stages})

    def _unpack(self, packed: bytes) -> State:
        state = unpack(packed)
        if (kind := state.get("kind", b"")) != self._kind:
            raise damaged(f"it is for ({kind.decode()}), not ({self._kind.decode()})")
        return state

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


def version_of(model: bytes) -> int:
    return int(unpack(model)["version"])
