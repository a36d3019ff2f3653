"""The forward pass of a network with one hidden layer.

A matrix product would be shorter, but BLAS rounds differently for different numbers of rows, and a
prediction must not depend on where a batch was cut.
"""

from pipeline.native.jit import inline, loop
from pipeline.records import Floats, Ints


@inline
def _layer(inputs: Floats, weights: Floats, outputs: Floats) -> None:
    """The last row of `weights` is the bias."""
    for unit in range(len(outputs)):
        outputs[unit] = weights[len(inputs), unit]
    for source in range(len(inputs)):
        value = inputs[source]
        for unit in range(len(outputs)):
            outputs[unit] += value * weights[source, unit]


@loop
def predict(
    beliefs: Floats,
    hidden_weights: Floats,
    output_weights: Floats,
    hidden: Floats,
    scores: Floats,
    classes: Ints,
) -> None:
    for row in range(len(beliefs)):
        _layer(beliefs[row], hidden_weights, hidden)
        for unit in range(len(hidden)):
            hidden[unit] = max(hidden[unit], 0.0)
        _layer(hidden, output_weights, scores)
        best = 0
        for candidate in range(1, len(scores)):
            if scores[candidate] > scores[best]:
                best = candidate
        classes[row] = best
