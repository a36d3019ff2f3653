"""The feed-forward network that reads beliefs: trained by scikit-learn, kept as plain arrays."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray
lazy from sklearn.neural_network import MLPClassifier
lazy from threadpoolctl import ThreadpoolController

from pipeline.clustering.saved import read_array, unusable
from pipeline.native.jit import inline, kernel
from pipeline.records import Floats, Ints, Label
from pipeline.state.arrays import State

HIDDEN_UNITS = 32
_ITERATIONS = 100
_WEIGHT_DECAY = 0.01
_MOST_COMPONENTS = 128
_MOST_GAIN = 1_000  # of the faintest direction in the beliefs, over the strongest
_ROUNDING = 1e-14  # a belief that varies by less is constant


@dataclass(frozen=True)
class Network:
    """Each matrix has its bias as its last row."""

    labels: list[Label]
    hidden_weights: Floats  # (clusters + 1, HIDDEN_UNITS)
    output_weights: Floats  # (HIDDEN_UNITS + 1, labels)
    examples: int  # how many it was trained on

    def predict(self, beliefs: Floats) -> NDArray[np.object_]:
        classes = _forward(beliefs, self.hidden_weights, self.output_weights)
        return np.array(self.labels, object)[classes]

    def state(self) -> State:
        return vars(self) | {"labels": pack_labels(self.labels)}

    @classmethod
    def from_state(cls, state: State) -> Self | None:
        return replace(cls(**state), labels=unpack_labels(state["labels"])) if state else None

    def describe(self) -> dict[str, Any]:
        return {name: np.asarray(part, object).tolist() for name, part in vars(self).items()}

    @classmethod
    def from_description(cls, saved: dict[str, Any], clusters: int) -> Self:
        labels = saved.get("labels")
        if not (isinstance(labels, list) and labels and all(isinstance(x, Label) for x in labels)):
            raise unusable("its classifier has no list of labels")
        return cls(
            labels,
            read_array(saved, "hidden_weights", (clusters + 1, HIDDEN_UNITS)),
            read_array(saved, "output_weights", (HIDDEN_UNITS + 1, len(labels))),
            int(read_array(saved, "examples", ()).clip(0, 2**31)),
        )


@inline
def _layer(inputs: Floats, weights: Floats, outputs: Floats) -> None:
    """The last row of `weights` is the bias."""
    for unit in range(len(outputs)):
        outputs[unit] = weights[len(inputs), unit]
    for source in range(len(inputs)):
        value = inputs[source]
        for unit in range(len(outputs)):
            outputs[unit] += value * weights[source, unit]


@kernel
def _forward(beliefs: Floats, hidden_weights: Floats, output_weights: Floats) -> Ints:
    """Not a matrix product: BLAS rounds by the number of rows, and batch cuts must not matter."""
    hidden, scores = np.empty(HIDDEN_UNITS), np.empty(output_weights.shape[1])
    classes = np.empty(len(beliefs), np.int64)
    for row in range(len(beliefs)):
        _layer(beliefs[row], hidden_weights, hidden)
        for unit in range(len(hidden)):
            hidden[unit] = max(hidden[unit], 0.0)
        _layer(hidden, output_weights, scores)
        classes[row] = scores.argmax()
    return classes


def train(beliefs: Floats, targets: Ints, labels: Sequence[Label], seed: int) -> Network:
    """A new network for examples whose classes are `labels[targets]`."""
    present = [labels[target] for target in np.unique(targets)]
    if len(present) == 1:
        hidden = np.zeros((beliefs.shape[1] + 1, HIDDEN_UNITS))
        return Network(present, hidden, np.zeros((HIDDEN_UNITS + 1, 1)), len(targets))

    network = MLPClassifier(
        (HIDDEN_UNITS,),
        solver="lbfgs",
        alpha=_WEIGHT_DECAY,
        max_iter=_ITERATIONS,
        random_state=seed % 2**32,
    )
    # More threads would reorder sums. The warnings are that the iterations ran out, as they are
    # meant to, and that the first few examples have many classes.
    with _thread_pools().limit(limits=1), warnings.catch_warnings(action="ignore"):
        centre, whitening = _whitening(beliefs)
        network.fit((beliefs - centre) @ whitening, targets)
        weights = whitening @ network.coefs_[0]
        hidden = np.vstack([weights, network.intercepts_[0] - centre @ weights])
    output = np.vstack([network.coefs_[1], network.intercepts_[1]])
    if len(present) == 2:  # scikit-learn then has one output, the second class's odds
        output = np.hstack([np.zeros_like(output), output])
    return Network(present, hidden, output, len(targets))


pack_labels = msgspec.json.encode
unpack_labels = msgspec.json.Decoder(list[Label]).decode


def _whitening(beliefs: Floats) -> tuple[Floats, Floats]:
    """What an early symbol leaves in a belief is faint. This makes it as loud as the rest."""
    centre, deviation = beliefs.mean(axis=0), beliefs.std(axis=0)
    gain = (deviation > _ROUNDING) / np.maximum(deviation, _ROUNDING)
    standard = (beliefs - centre) * gain / np.sqrt(len(beliefs))
    _, strengths, directions = np.linalg.svd(standard, full_matrices=False)
    damped = strengths + max(strengths[0], 1.0) / _MOST_GAIN
    return centre, (gain[:, None] * directions.T / damped)[:, :_MOST_COMPONENTS]


@cache
def _thread_pools() -> Any:
    return ThreadpoolController()
