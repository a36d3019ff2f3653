"""Which labelled examples are kept, and when the network is trained anew on them."""

from itertools import repeat

import numpy as np

from pipeline.classifier.network import Network, pack_labels, train, unpack_labels
from pipeline.records import Flags, Floats, Ints, Label
from pipeline.state.arrays import State

MAX_CLASSES = 256  # later ones are scored as mistakes and never predicted
_LATEST = 1_000  # examples kept,
_LATEST_OF_EACH_CLASS = 8  # and these too, so that a rare class is not forgotten
_SHORTEST_REVIEW, _LONGEST_REVIEW = 8, 256
_LONGEST_GAP = 100_000  # examples between trainings, while there are mistakes
_SURPRISE = 0.15  # a rise in the error rate of nearly five standard errors in the longest review
_STORED = (
    *("_counts", "_counts_at_training", "seen", "_unreviewed", "_unreviewed_mistakes"),
    *("_since_training", "_mistakes_since_training", "_usual_error"),
)


class Classes:
    """Numbers the labels in order of arrival."""

    def __init__(self, labels: list[Label]) -> None:
        self._numbers = {label: number for number, label in enumerate(labels)}

    @property
    def labels(self) -> list[Label]:
        return list(self._numbers)

    def number(self, labels: list[Label]) -> Ints:
        """-1 for a label that came when there was no more room."""
        for label in dict.fromkeys(labels):
            if len(self._numbers) < MAX_CLASSES:
                self._numbers.setdefault(label, len(self._numbers))
        return np.fromiter(map(self._numbers.get, labels, repeat(-1)), np.int64, len(labels))


class Trainer:
    """Training is dear, so it happens often at first, and later only for a reason.

    The reasons are that some class has half as many examples again as at the last training, which
    covers a new class, or that mistakes have suddenly risen. Without mistakes there is none.
    """

    def __init__(self, clusters: int, seed: int) -> None:
        self._seed = seed
        self._classes = Classes([])
        self._beliefs = [np.empty((0, clusters))]  # in pieces, joined at each review
        self._targets = [np.empty(0, np.int64)]
        self._counts = np.zeros(MAX_CLASSES, np.int64)
        self._counts_at_training = np.zeros(MAX_CLASSES, np.int64)
        self.seen = 0  # examples up to the last review
        self._unreviewed = self._unreviewed_mistakes = 0
        self._since_training = self._mistakes_since_training = 0
        self._usual_error = 0.5

    @property
    def until_review(self) -> int:
        return min(max(_SHORTEST_REVIEW, self.seen // 8), _LONGEST_REVIEW) - self._unreviewed

    @property
    def nbytes(self) -> int:
        rows = sum(map(len, self._targets))
        return rows * 8 * (self._beliefs[0].shape[1] + 1) + 2 * self._counts.nbytes

    def add(self, beliefs: Floats, labels: list[Label], mistaken: Flags) -> None:
        targets = self._classes.number(labels)
        known = targets >= 0
        self._beliefs.append(beliefs[known])
        self._targets.append(targets[known])
        self._counts += np.bincount(self._targets[-1], minlength=MAX_CLASSES)
        self._unreviewed += len(labels)
        self._unreviewed_mistakes += int(mistaken[known].sum())

    def review(self, network: Network | None) -> Network | None:
        """The network to go on with: the same, or a new one."""
        reviewed, mistakes = self._unreviewed, self._unreviewed_mistakes
        self._unreviewed = self._unreviewed_mistakes = 0
        self.seen += reviewed
        self._since_training += reviewed
        self._mistakes_since_training += mistakes

        error = mistakes / reviewed
        margin = _SURPRISE * np.sqrt(max(1, _LONGEST_REVIEW / reviewed))
        surprised = error > self._usual_error + margin
        if surprised:
            self._keep(latest=reviewed)  # older examples now mislead
            self._counts = np.bincount(self._targets[0], minlength=MAX_CLASSES)
            self.seen, self._usual_error = reviewed, error
        else:
            self._keep(latest=_LATEST)
            self._usual_error += (error - self._usual_error) / 4

        beliefs, targets = self._beliefs[0], self._targets[0]
        if network and not surprised:
            grown = (2 * self._counts > 3 * self._counts_at_training).any()
            due = self._mistakes_since_training and (grown or self._since_training > _LONGEST_GAP)
            # A network from a saved model stays until there are as many examples as it had.
            if not due or len(targets) < min(network.examples, _LATEST):
                return network
        if not len(targets):
            return network
        self._counts_at_training = self._counts.copy()
        self._since_training = self._mistakes_since_training = 0
        return train(beliefs, targets, self._classes.labels, self._seed)

    def state(self) -> State:
        return {
            "labels": pack_labels(self._classes.labels),
            "beliefs": np.concatenate(self._beliefs),
            "targets": np.concatenate(self._targets),
            **{name.lstrip("_"): getattr(self, name) for name in _STORED},
        }

    def load(self, state: State) -> None:
        self._classes = Classes(unpack_labels(state["labels"]))
        self._beliefs, self._targets = [state["beliefs"]], [state["targets"]]
        for name in _STORED:
            setattr(self, name, state[name.lstrip("_")])

    def _keep(self, latest: int) -> None:
        targets = np.concatenate(self._targets)
        by_class = targets.astype(np.int16).argsort(kind="stable")
        class_ends = np.bincount(targets).cumsum()[targets[by_class]]
        kept = np.zeros(len(targets), bool)
        kept[by_class] = class_ends - np.arange(len(targets)) <= _LATEST_OF_EACH_CLASS
        kept[-latest:] = True
        self._beliefs = [np.concatenate(self._beliefs).compress(kept, axis=0)]
        self._targets = [targets[kept]]
