"""Measures standard scaling on the sketch, where outliers can be told from data."""

import numpy as np

from pipeline.clustering.sketch.cells import Sketch
from pipeline.clustering.sketch.outliers import LONE, find_reach, median
from pipeline.features.scaler import Scaler
from pipeline.native.jit import kernel
from pipeline.records import Floats

_SMALLEST_DEVIATION = 1e-100
_ROUNDING = 1e-7  # of its mean: a column that varies less is constant
_RAREST = 4.0  # deviations: the most that a rare change in a column may count for


@kernel
def measure_columns(sketch: Sketch, scaler: Scaler, offset: Floats, gain: Floats) -> None:
    """Each feature's mean and 1 / standard deviation, in input units and without its outliers."""
    cells, used = sketch.cells, sketch.head.used
    values, errors = np.empty(used, np.float64), np.empty(used, np.float64)
    squared = np.empty(used, np.float64)
    for feature in range(len(gain)):
        for index in range(used):
            values[index] = sketch.means[index, feature]
            errors[index] = sketch.errors[index, feature]
        middle, varying, total = median(values, cells, -np.inf), 0.0, 0.0
        for index in range(used):
            squared[index] = (values[index] - middle) * (values[index] - middle)
            total += cells[index].weight
            varying += cells[index].weight if squared[index] > 0 else 0.0
        typical = median(squared, cells, 0.0)
        if varying < LONE < total / 2:
            typical = reach = 0.0
        else:
            reach = find_reach(squared, cells, errors, typical)

        total = mean = scatter = 0.0
        for index in range(used):
            if squared[index] <= reach:
                weight, gap = cells[index].weight, values[index] - middle - mean
                total += weight
                mean += gap * weight / total
                scatter += errors[index] + gap * gap * weight * (1 - weight / total)
        variance = max(scatter / total, typical / _RAREST**2)
        deviation = np.sqrt(variance) / scaler.gain[feature]
        offset[feature] = scaler.offset[feature] + (middle + mean) / scaler.gain[feature]
        if deviation <= _ROUNDING * abs(offset[feature]):
            deviation = abs(offset[feature])
        gain[feature] = 1 / deviation if deviation > _SMALLEST_DEVIATION else 1.0
