"""Standard scaling changes only at a review. All that the model holds then gets the new units."""

import numpy as np

from pipeline.clustering.competitive.model import carve
from pipeline.clustering.sketch.columns import measure_columns
from pipeline.features.scaler import LARGEST, bounded
from pipeline.native.jit import kernel, loop, routine
from pipeline.records import Floats, Ints, Structs


@routine
def _convert_column(points: Floats, feature: int, shift: float, ratio: float) -> None:
    for index in range(len(points)):
        points[index, feature] = bounded((points[index, feature] - shift) * ratio)


@loop
def express(row: Ints, configs: Structs, offset: Floats, gain: Floats) -> None:
    """Give a model new units."""
    model = carve(row, configs[0])
    scaler, sketch = model.scaler, model.sketch
    used, growth = sketch.head.used, 0.0
    for index in range(used):
        sketch.cells[index].error = 0.0
    for feature in range(len(gain)):
        shift = (offset[feature] - scaler.offset[feature]) * scaler.gain[feature]
        ratio = bounded(gain[feature] / scaler.gain[feature])
        _convert_column(model.prototypes, feature, shift, ratio)
        _convert_column(model.anchors, feature, shift, ratio)
        _convert_column(sketch.means[:used], feature, shift, ratio)
        sketch.centre[feature] = bounded((sketch.centre[feature] - shift) * ratio)
        for index in range(used):
            error = min(sketch.errors[index, feature] * ratio * ratio, LARGEST**2)
            sketch.errors[index, feature] = error
            sketch.cells[index].error += error
        scaler.offset[feature], scaler.gain[feature] = offset[feature], gain[feature]
        growth += ratio * ratio / len(gain)
    for cluster in range(len(model.clusters)):
        model.clusters[cluster].anchor_variance *= growth


@loop
def publish(row: Ints, configs: Structs, centroids: Floats, generations: Ints) -> None:
    """The prototypes in input units, whether seeded or not, and their generations."""
    model = carve(row, configs[0])
    offset, gain, _, _ = model.scaler
    for cluster in range(len(centroids)):
        generations[cluster] = model.clusters[cluster].generation
        for axis in range(len(gain)):
            centroids[cluster, axis] = model.prototypes[cluster, axis] / gain[axis] + offset[axis]


@kernel
def rescale(row: Ints, configs: Structs) -> None:
    model = carve(row, configs[0])
    offset, gain = np.empty(configs[0].width, np.float64), np.empty(configs[0].width, np.float64)
    measure_columns(model.sketch, model.scaler, offset, gain)
    express(row, configs, offset, gain)
