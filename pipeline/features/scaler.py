"""Fills in what is missing from a sample, and puts it into the space that is clustered."""

from typing import NamedTuple

import numpy as np

from pipeline.native.jit import inline
from pipeline.records import Floats

SCALES = ("none", "standard", "unit")
_, STANDARD, UNIT = range(len(SCALES))
LARGEST = 1e120  # so that squares stay finite under any gain


class Scaler(NamedTuple):
    """Under standard scaling a point is (sample - offset) · gain."""

    offset: Floats
    gain: Floats
    fill: Floats  # the running mean in input units, which stands in for a missing value
    seen: Floats  # how many values that mean rests on


@inline
def bounded(value: float) -> float:
    return LARGEST if value > LARGEST else -LARGEST if value < -LARGEST else value


@inline
def prepare(sample: Floats, scaler: Scaler, scale: int, point: Floats) -> None:
    offset, gain, fill, _ = scaler
    for feature in range(len(point)):
        value, mean = sample[feature], fill[feature]
        point[feature] = value if value == value else mean
    if scale == STANDARD:
        for feature in range(len(point)):
            point[feature] = bounded((point[feature] - offset[feature]) * gain[feature])
    elif scale == UNIT:
        squared = 0.0
        for feature in range(len(point)):
            squared += point[feature] * point[feature]
        if squared > 0:
            inverse = 1 / np.sqrt(squared)
            for feature in range(len(point)):
                point[feature] *= inverse


@inline
def track_mean(sample: Floats, scaler: Scaler, half_life: float) -> None:
    fill, seen, memory = scaler.fill, scaler.seen, half_life / np.log(2.0)
    for feature in range(len(sample)):
        value, mean, count = sample[feature], fill[feature], seen[feature]
        known = value == value
        seen[feature] = count + 1 if known & (count < memory) else count
        fill[feature] = mean + (value - mean) / (count + 1) if known else mean
