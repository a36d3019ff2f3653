"""Which prototype a sample belongs to, and how surely. Nothing here changes a model."""

from typing import Any

import numpy as np

from pipeline.clustering.competitive.model import Model, carve
from pipeline.features.scaler import prepare
from pipeline.native.jit import inline, loop
from pipeline.native.vectors import nearest, separation, squared_distance
from pipeline.records import Assignments, Floats, Ints, Structs
from pipeline.state.table import Routes

_FEWEST_FOR_VARIANCE = 5.0  # samples


@inline
def find_nearest(point: Floats, model: Model, beliefs: Floats, row: int) -> tuple[int, float]:
    """Also its squared distance. The belief, if wanted, is normalised inverse squared distances."""
    if not len(beliefs):
        return nearest(point, model.prototypes, model.head.seeded)
    belief = beliefs[row]
    seeded, best, least, total = model.head.seeded, 0, np.inf, 0.0
    for cluster in range(seeded):
        belief[cluster] = squared = squared_distance(point, model.prototypes[cluster], np.inf)
        if squared < least:
            best, least = cluster, squared
    for cluster in range(len(belief)):
        others = cluster < seeded and least > 0
        belief[cluster] = 1.0 if cluster == best else least / belief[cluster] if others else 0.0
        total += belief[cluster]
    for cluster in range(len(belief)):
        belief[cluster] /= total
    return best, least


@inline
def record(results: Assignments, row: int, model: Model, winner: int, squared: float) -> None:
    cluster = model.clusters[winner]
    results.clusters[row], results.generations[row] = winner, cluster.generation
    results.squared_distances[row] = squared
    results.variances[row] = cluster.variance if cluster.weight >= _FEWEST_FOR_VARIANCE else 0.0


@loop
def assign(samples: Floats, stored: Any, routes: Routes, point: Floats, out: Assignments) -> None:
    """`stored` is the configs, the models that are held, and those that new keys start as."""
    configs, models, starts = stored
    for row in range(len(samples)):
        slot = routes.slots[row] if len(routes.slots) else 0
        model = carve(models[slot] if slot >= 0 else starts[routes.origins[row]], configs[0])
        prepare(samples[row], model.scaler, configs[0].scale, point)
        winner, squared = find_nearest(point, model, out.beliefs, row)
        record(out, row, model, winner, squared)


@loop
def measure(samples: Floats, configs: Structs, words: Ints, point: Floats, out: Floats) -> None:
    """The distance from each sample to each seeded prototype of one model."""
    model = carve(words, configs[0])
    for row in range(len(samples)):
        prepare(samples[row], model.scaler, configs[0].scale, point)
        for cluster in range(model.head.seeded):
            out[row, cluster] = np.sqrt(separation(point, model.prototypes[cluster]))
