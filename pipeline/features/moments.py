"""Brings samples of any units near [0, 1], where they weigh about as much as the belief does.

The mean and variance in use cover at least the latter half of the samples: a second set is
gathered beside them and takes over each time that their number doubles. So an outlier among the
first few samples, when nothing can tell it from the rest, is soon forgotten.
"""

import numpy as np

from pipeline.native.jit import routine
from pipeline.records import Floats

# Rows of `moments`, which has a column for each feature. The second set starts at row NEXT.
COUNT, MEAN, SQUARES = range(3)
NEXT, TOTAL, LATEST = 3, 6, 7
MOMENTS = 8

_FURTHEST = 10.0  # standard deviations; a value beyond is taken to be there
_FEWEST_TO_CLIP = 16


@routine
def _deviation(moments: Floats, feature: int) -> float:
    return float(np.sqrt(moments[SQUARES, feature] / max(moments[COUNT, feature], 1.0)))


@routine
def track(sample: Floats, moments: Floats, counts_if_repeated: bool) -> bool:
    """Add a sample to the running figures. Returns whether it differs from the one before."""
    varied = False
    for feature in range(len(sample)):
        if not np.isnan(sample[feature]):
            varied |= sample[feature] != moments[LATEST, feature]
            moments[LATEST, feature] = sample[feature]
    if not (varied or counts_if_repeated):
        return False

    for feature in range(len(sample)):
        value = sample[feature]
        if np.isnan(value):
            continue
        reach = _FURTHEST * _deviation(moments, feature)
        if reach > 0 and moments[COUNT, feature] >= _FEWEST_TO_CLIP:
            value = min(max(value, moments[MEAN, feature] - reach), moments[MEAN, feature] + reach)
        for first in (0, NEXT):  # Welford's update
            moments[first + COUNT, feature] += 1
            error = value - moments[first + MEAN, feature]
            moments[first + MEAN, feature] += error / moments[first + COUNT, feature]
            moments[first + SQUARES, feature] += error * (value - moments[first + MEAN, feature])
        moments[TOTAL, feature] += 1
        if 2 * moments[NEXT + COUNT, feature] >= moments[TOTAL, feature]:
            for row in range(NEXT):
                moments[row, feature] = moments[NEXT + row, feature]
                moments[NEXT + row, feature] = 0.0
    return varied


@routine
def observe(sample: Floats, moments: Floats, scaled: bool, observation: Floats) -> None:
    """Write the sample, with the mean for what is missing, as 0.5 + (x - mean) / 2sd."""
    for feature in range(len(sample)):
        value = moments[MEAN, feature] if np.isnan(sample[feature]) else sample[feature]
        if scaled:
            error = value - moments[MEAN, feature]
            score = error / _deviation(moments, feature) if error else 0.0
            value = 0.5 + min(max(score, -_FURTHEST), _FURTHEST) / 2
        observation[feature] = value
