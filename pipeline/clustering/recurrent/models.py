"""The arrays of a recurrent model: how they begin, and their form in a saved model."""

from collections.abc import Sequence

import numpy as np

from pipeline.clustering.recurrent import equations
from pipeline.clustering.recurrent.equations import Constants, RecurrentModels
from pipeline.clustering.saved import SavedClusters, key_text, read_array, unusable
from pipeline.clustering.settings import ModelSettings
from pipeline.features import moments as scaling
from pipeline.records import Key

_STEPS_PER_CLUSTER = 400  # 4 / (1 - α): by then a mean has forgotten where it began
_EXTRA = ("means", "precisions", "traits", "moments", "progress")


def constants_of(settings: ModelSettings) -> Constants:
    steps = settings.learn_steps or _STEPS_PER_CLUSTER * settings.n_clusters
    return Constants(
        keyed=settings.scope == "key",
        learns=True,
        learn_steps=0 if settings.freeze else int(steps),
        leak=float(settings.leak),
        scaled=not settings.paper or settings.scale == "standard",
        waits_while_stuck=not settings.paper,
    )


def untrained(settings: ModelSettings, width: int) -> RecurrentModels:
    clusters = settings.n_clusters
    random = np.random.default_rng(settings.seed % 2**64)
    means = random.random((clusters, width + clusters)).T
    traits = np.zeros((1, 3, clusters))
    traits[0, equations.STARVATION] = 1.0
    return RecurrentModels(
        means=means[None].copy(),
        precisions=np.full((1, *means.shape), 1 / equations.FIRST_VARIANCE),
        traits=traits,
        moments=np.zeros((1, scaling.MOMENTS, width)),
        progress=np.zeros((1, 2), np.int64),
        generations=np.zeros((1, clusters), np.int64),
    )


def take(models: RecurrentModels, indices: Sequence[int] | np.ndarray) -> RecurrentModels:
    return RecurrentModels._make(array.take(indices, axis=0) for array in models)


def describe(models: RecurrentModels, index: int, key: Key, scaled: bool) -> SavedClusters:
    """Centroids show the sample's part of each mean; `extra` has all of it, exactly."""
    moments, traits = models.moments[index], models.traits[index]
    centroids = models.means[index, : moments.shape[1]].T
    if scaled:
        deviations = np.sqrt(moments[scaling.SQUARES] / np.maximum(moments[scaling.COUNT], 1))
        centroids = moments[scaling.MEAN] + (centroids - 0.5) * 2 * deviations
    return SavedClusters(
        key=key_text(key),
        centroids=centroids.tolist(),
        weights=traits[equations.WINS].tolist(),
        radii=np.sqrt(traits[equations.SQUARED_RADIUS]).tolist(),
        generations=models.generations[index].tolist(),
        samples=int(models.progress[index, equations.STEPS]),
        extra={name: getattr(models, name)[index].tolist() for name in _EXTRA},
    )


def restore(model: SavedClusters, like: RecurrentModels) -> RecurrentModels:
    """The inverse of `describe`."""
    saved = model.extra | {"generations": model.generations or like.generations[0]}
    models = RecurrentModels._make(
        read_array(saved, name, array.shape[1:]).astype(array.dtype)[None]
        for name, array in like._asdict().items()
    )
    counts = (models.traits, models.progress, models.moments[0, [scaling.COUNT, scaling.SQUARES]])
    if models.precisions.min() <= 0 or any(array.min() < 0 for array in counts):
        raise unusable("it has a negative count or variance")
    return models
