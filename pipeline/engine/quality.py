"""The latest samples, and the reading of a model's quality that is taken over them."""

from collections import deque

import numpy as np

from pipeline.clustering.clusterer import Clusterer
from pipeline.limits import RECENT_SAMPLES
from pipeline.records import Batch, Floats, Key, Reading


class QualityMonitor:
    """Nothing here is part of a snapshot."""

    def __init__(self, clusterer: Clusterer) -> None:
        self._clusterer = clusterer
        self._recent: deque[Batch] = deque()
        self._rows = 0
        self._centroids: dict[Key, Floats] = {}  # at the previous reading

    def add(self, batch: Batch, observations: Floats | None) -> None:
        if not len(batch):
            return
        points = batch.samples[-RECENT_SAMPLES:].copy() if observations is None else observations
        self._recent.append(Batch(points, batch.keys and batch.keys[-RECENT_SAMPLES:]))
        self._rows += len(points)
        while self._rows - len(self._recent[0]) >= RECENT_SAMPLES:
            self._rows -= len(self._recent.popleft())

    def reading(self, reference: Batch | None) -> Reading:
        """J and entropy are over `reference`, or else over the latest samples."""
        clusterer, recent = self._clusterer, self._recent
        keys = [*batch.all_keys for batch in recent][-RECENT_SAMPLES:]
        if reference is None and keys:
            points = np.concatenate([batch.samples for batch in recent])[-RECENT_SAMPLES:]
            found = clusterer.measure(Batch(points, keys))
        else:
            found = clusterer.assign(reference or Batch(np.empty((0, clusterer.width))), True)
        covered = np.isfinite(found.squared_distances)  # by a model that has a cluster
        beliefs = found.beliefs[covered]
        most = len(beliefs) * np.log(beliefs.shape[1])
        entropy = -(beliefs * np.log(np.maximum(beliefs, 1e-300))).sum() / most if most else 0.0

        in_use = set(keys) if clusterer.is_keyed else [None]
        models = {key: clusterer.describe(key) for key in in_use}
        return Reading(
            objective=float(np.sqrt(found.squared_distances[covered]).sum()),
            samples=len(beliefs),
            movement=self._movement({k: np.array(model.centroids) for k, model in models.items()}),
            entropy=float(np.clip(entropy, 0.0, 1.0)) + 0.0,  # never -0.0
            starved=sum(map(clusterer.count_starved, models.values())),
            keys=len(clusterer.table),
        )

    def _movement(self, centroids: dict[Key, Floats]) -> float:
        """The mean distance moved, over the prototypes that the previous reading also had."""
        moves = []
        for key in centroids.keys() & self._centroids.keys():
            now, before = centroids[key], self._centroids[key]
            if both := min(len(now), len(before)):
                moves.append(now[:both] - before[:both])
        self._centroids = centroids
        return float(np.linalg.norm(np.concatenate(moves), axis=1).mean()) if moves else 0.0
