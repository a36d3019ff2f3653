"""Predicts a label from each belief, and learns from the samples that have one."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from pipeline.classifier.network import Network, pack_labels, unpack_labels
from pipeline.classifier.trainer import Classes, Trainer
from pipeline.clustering.clusterer import Quota
from pipeline.clustering.saved import SavedModel
from pipeline.clustering.settings import ModelSettings
from pipeline.records import Floats, Label, Learned, Outcome
from pipeline.state.arrays import State
from pipeline.state.outbox import Outbox, collect

_OUTBOX_ROWS, _OUTBOX_VALUES = 256, 2**16
_MATURE = 1_000  # examples after which a shared network no longer holds a backlog back

Labels = NDArray[np.object_]


class Classifier:
    """A label is always predicted before it is learned. A replica sends its examples away."""

    def __init__(self, settings: ModelSettings, start: SavedModel | None, shared: bool) -> None:
        clusters = settings.n_clusters
        self._learns, self._shared = not settings.freeze, shared
        self._trainer = Trainer(clusters, settings.seed)
        self.network: Network | None = None
        if start and start.classifier:
            self.network = Network.from_description(start.classifier, clusters)
        self._labelled = False  # whether the job has --label
        self._sent_classes = Classes([])
        self._outbox = Outbox(
            min(_OUTBOX_ROWS, _OUTBOX_VALUES // clusters),
            beliefs=np.empty((0, clusters)),
            targets=np.empty(0, np.int64),
        )
        self._adopted = self._mature = False

    def classify(
        self, outcome: Outcome, learned: Learned, labels: Sequence[Label | None] | None
    ) -> Outcome:
        """Add predictions to an outcome.

        While recurrent clustering learns, its beliefs shift by more than tells sequences apart,
        and a network does no better than chance. So labels count only on rows that are `settled`.
        """
        beliefs, settled = learned.assignments.beliefs, learned.settled
        if labels is None:
            return dataclasses.replace(outcome, predictions=self._predict(beliefs).tolist())

        self._labelled |= len(labels) > 0
        truth = np.array(labels, object)
        usable = np.ones(len(truth), np.bool_) if settled is None else settled
        labelled = np.flatnonzero(usable & (truth != None))  # noqa: E711
        predictions = np.empty(len(beliefs), object)
        start = taken = 0
        while start < len(beliefs):
            # The network may change at a review, so predict only as far as the next.
            end, review_at = len(beliefs), taken + self._trainer.until_review
            if self._learns and not self._shared and review_at <= len(labelled):
                end = labelled[review_at - 1] + 1
            rows = labelled[taken : labelled.searchsorted(end)]
            predictions[start:end] = self._predict(beliefs[start:end])
            if self._learns and len(rows):
                self._learn(beliefs[rows], truth[rows], predictions[rows])
            start, taken = end, taken + len(rows)

        guesses = predictions[labelled]
        return dataclasses.replace(
            outcome,
            predictions=predictions.tolist(),
            scored=int((guesses != None).sum()),  # noqa: E711
            correct=int((guesses == truth[labelled]).sum()),
        )

    def state(self) -> State:
        flags = {"labelled": self._labelled, "adopted": self._adopted, "mature": self._mature}
        return self._learned() | self._examples() | flags

    def load(self, state: State) -> None:
        self._take_over(state)
        self._sent_classes = Classes(unpack_labels(state["outbox_labels"]))
        self._outbox.load(state["outbox"])
        self._labelled, self._adopted = state["labelled"], state["adopted"]
        self._mature = state["mature"]

    @property
    def nbytes(self) -> int:
        network = self.network.hidden_weights.nbytes if self.network else 0
        return network + self._trainer.nbytes + self._outbox.nbytes

    def summary(self, has_labels: bool) -> State:
        """Empty unless the job has labels."""
        if not (self._labelled or has_labels):
            return {}
        learned_alone = {} if self._adopted else self._learned()
        return {**learned_alone, **self._examples()}

    def adopt(self, model: State) -> None:
        self.network = Network.from_state(model.get("network", {})) or self.network
        self._labelled |= "receipts" in model
        self._adopted, self._mature = True, model.get("mature", False)

    @property
    def quota(self) -> Quota | None:
        waits = self._labelled and self._learns and not self._mature
        return Quota(first=64, growth=2) if waits else None

    def merge(self, previous: State, summaries: Mapping[int, State]) -> State:
        """The shared classifier after `previous`. Call it on a new instance that is not shared."""
        summaries = {partition: part for partition, part in sorted(summaries.items()) if part}
        if not (summaries and self._learns):
            return previous or {"network": self._learned()["network"]}
        if "receipts" in previous:
            self._take_over(previous)
        elif alone := [part for part in summaries.values() if "trainer" in part]:
            self._take_over(max(alone, key=lambda part: part["trainer"]["counts"].sum()))

        outboxes = {}
        for partition, part in summaries.items():
            outbox = outboxes[partition] = part["outbox"]
            labels = np.array(unpack_labels(part["outbox_labels"]), object)
            outbox["targets"] = labels[outbox["targets"]]
        new, receipts = collect(outboxes, previous.get("receipts"))
        if len(new["partition"]):
            self._learn(new["beliefs"], new["targets"], self._predict(new["beliefs"]))
        return {**self._learned(), "receipts": receipts, "mature": self._trainer.seen >= _MATURE}

    def _predict(self, beliefs: Floats) -> Labels:
        return self.network.predict(beliefs) if self.network else np.empty(len(beliefs), object)

    def _learn(self, beliefs: Floats, labels: Labels, predictions: Labels) -> None:
        if self._shared:
            targets = self._sent_classes.number(labels.tolist())
            known = np.flatnonzero(targets >= 0)
            self._outbox.add(beliefs=beliefs[known], targets=targets[known])
        else:
            self._trainer.add(beliefs, labels.tolist(), predictions != labels)
            if self._trainer.until_review <= 0:
                self.network = self._trainer.review(self.network)

    def _learned(self) -> State:
        network = self.network.state() if self.network else {}
        return {"network": network, "trainer": self._trainer.state()}

    def _take_over(self, learned: State) -> None:
        self.network = Network.from_state(learned.get("network", {}))
        self._trainer.load(learned["trainer"])

    def _examples(self) -> State:
        labels = pack_labels(self._sent_classes.labels)
        return {"outbox": self._outbox.state(), "outbox_labels": labels}
