"""A competitive model as Python sees it: how it is made, kept up, stored and described."""

from functools import cache
from typing import Any

import numpy as np

from pipeline.clustering.competitive import review, units
from pipeline.clustering.competitive.model import CELL_PARTS, row_type
from pipeline.clustering.rates import FOREVER, parse_schedule
from pipeline.clustering.rules.step import PAPER_RATE
from pipeline.clustering.saved import SavedClusters, key_text, read_array, unusable
from pipeline.clustering.settings import ModelSettings
from pipeline.clustering.sketch.cells import NO_CELL
from pipeline.features.scaler import SCALES
from pipeline.native.vectors import aligned
from pipeline.records import Floats, Ints, Key, Reassignment, Struct
from pipeline.state.arrays import State, fill

_WINDOW_A_CLUSTER = 64
_GIVEN_WEIGHT = 100.0  # of a saved centroid that comes without one
_LARGE = 8_192  # numbers in the prototypes; past this a full sketch falls out of the CPU's cache
_SPARE_WORK = {"shared": 1e6, "key": 1e3}


@cache
def _config_type(columns: tuple[tuple[str, type], ...]) -> np.dtype[Any]:
    """Always the same object, or else numba would compare it field by field at every call."""
    return np.dtype((np.record, np.dtype(list(columns), align=True)))


def _default_cells(settings: ModelSettings, width: int) -> int:
    clusters = settings.n_clusters
    if settings.scope == "key":
        return max(24, 6 * clusters)
    return max(64, (6 if clusters * width > _LARGE else 12) * clusters)


class ModelType:
    """What all of a clusterer's models have in common. A model itself is a row of words."""

    def __init__(
        self, settings: ModelSettings, width: int, cells: int | None = None, replica: bool = False
    ) -> None:
        self.settings, self.width, self.clusters = settings, width, settings.n_clusters
        self.cells = _default_cells(settings, width) if cells is None else cells
        usual_half_life = max(50_000, 4_000 * self.clusters)
        self.half_life = settings.half_life or usual_half_life
        self.window = _WINDOW_A_CLUSTER * self.clusters
        self.standard = settings.scale == "standard"
        # What a saved model holds besides its clusters, and the part of a model that each is.
        scaling = {"offset": "offset", "gain": "gain"} if self.standard else {}
        self._extras = {"mean": "fill"} | scaling
        stages = parse_schedule(settings.learning_rate)
        self.automatic = not stages and not settings.paper
        self.schedule = np.array(stages or [(FOREVER, PAPER_RATE)], np.float64)
        self.seed = hash(settings.seed)  # any integer, as a word

        scale = SCALES.index(settings.scale)
        self.dtype = row_type(self.clusters, width, self.cells, scale)
        self.words = self.dtype.itemsize // 8
        parts: Any = self.dtype.fields
        config = {
            "clusters": self.clusters,
            "width": width,
            "cells": self.cells,
            "scale": scale,
            "replica": replica,
            "seed": self.seed,
            "automatic": self.automatic,  # the rate is 1/n
            # Our additions to the paper: constants that follow the data, the outlier guard, repair.
            **dict.fromkeys(("adapts", "guards", "repairs"), not settings.paper),
            "half_life": float(self.half_life),
            "window": self.window,
            "forgets": self.half_life <= usual_half_life,  # the past may be dropped at once
            "expects_drift": self.half_life < usual_half_life,  # ids wait where groups overlap too
            "spare_work": _SPARE_WORK[settings.scope],  # what a review may always spend on guesses
            **{f"{name}_at": offset for name, (_, offset) in parts.items()},
        }
        columns: Any = tuple((name, type(value)) for name, value in config.items())
        #: What kernels are told, as the only row.
        self.configs = np.array([tuple(config.values())], _config_type(columns))
        self._prototypes_at: int = parts["prototypes"][1]
        self._renewed, self._generations = np.empty((2, self.clusters), np.int64)

    def with_cells(self, cells: int) -> ModelType:
        return ModelType(self.settings, self.width, cells)

    def alone(self, row: Ints) -> Ints:
        """A copy of a model, as the only row of a table, placed where it is quickest to read."""
        return aligned(row[None], self._prototypes_at)

    def view(self, row: Ints) -> Struct:
        """The row's parts by name. They share its memory."""
        return row.view(self.dtype)[0]

    def blank(self) -> Ints:
        row = np.zeros(self.words, np.int64)
        model = self.view(row)
        model["head"]["stream"], model["head"]["error_budget"] = self.seed, -1.0
        model["sketch"]["reach"], model["drift"]["kept_window"] = np.inf, -1
        model["sketch"]["first_remote"] = model["first_cells"] = NO_CELL
        model["gain"] = 1.0
        return row

    def state(self, row: Ints, *, with_cells: bool = True) -> State:
        """The row's parts, less the room for cells that is not in use. They share its memory."""
        model = self.view(row)
        used = model["sketch"]["used"] * with_cells
        return {
            name: model[name][:used] if name in CELL_PARTS else model[name]
            for name in model.dtype.names
        }

    def assemble(self, state: State) -> Ints:
        """The inverse of `state`."""
        row = np.zeros(self.words, np.int64)
        model, used = row.view(self.dtype), len(state["means"])
        for name, part in state.items():
            fill(model[name][0, :used] if name in CELL_PARTS else model[name], part)
        model["sketch"]["used"] = used
        return row

    def regroup(self, row: Ints, window_over: bool = False) -> None:
        review.regroup(row, self.configs, window_over)

    def shrink(self, row: Ints, cells: int) -> None:
        review.shrink_sketch(row, self.configs, cells)

    def express(self, row: Ints, like: Struct) -> None:
        """Put a model into the units of another."""
        if self.standard:
            units.express(row, self.configs, like["offset"], like["gain"])

    def review(self, row: Ints, clock: int, key: Key, position: int = 0) -> list[Reassignment]:
        """`position` is how much of the batch has been learned from."""
        if self.standard:
            units.rescale(row, self.configs)
        count = review.review(row, self.configs, clock, self._renewed)
        if not count:
            return []
        centroids, generations = self._centroids(row), self._generations.tolist()
        renewed = self._renewed[:count].tolist()
        return [Reassignment(key, at, generations[at], centroids, position) for at in renewed]

    def _centroids(self, row: Ints) -> Floats:
        """In input units. It also notes the generations: a kernel is quicker at it than a view."""
        centroids = np.empty((self.clusters, self.width))
        units.publish(row, self.configs, centroids, self._generations)
        return centroids

    def describe(self, row: Ints, key: Key) -> SavedClusters:
        model, centroids = self.view(row), self._centroids(row)
        clusters = model["clusters"][: model["head"]["seeded"]]
        return SavedClusters(
            key=key_text(key),
            centroids=centroids[: len(clusters)].tolist(),
            weights=clusters["weight"].tolist(),
            radii=np.sqrt(clusters["variance"]).tolist(),
            generations=clusters["generation"].tolist(),
            samples=int(model["head"]["steps"]),
            extra={name: model[part].tolist() for name, part in self._extras.items()},
        )

    def restore(self, saved: SavedClusters) -> Ints:
        """A model that goes on from a saved one. Each cluster is remembered as one cell."""
        row, count = self.blank(), len(saved.centroids)
        if not count:
            return row
        model = self.view(row)
        head, clusters, cells = model["head"], model["clusters"][:count], model["cells"][:count]
        centroids = np.array(saved.centroids, np.float64)
        weights = np.array(saved.weights or [_GIVEN_WEIGHT] * count, np.float64)
        variances = np.square(saved.radii or [0.0] * count)
        shares = (weights + 1) / (weights + 1).sum()
        clusters["generation"] = saved.generations or 0
        model["fill"] = (shares[:, None] * centroids).sum(axis=0)
        for name, part in self._extras.items():
            if name in saved.extra:
                model[part] = read_array(saved.extra, name, (self.width,))
        if not (model["gain"] > 0).all():
            raise unusable("`gain` must be above 0")
        model["seen"] = min(weights.sum(), self.half_life)

        points = (centroids - model["offset"]) * model["gain"]
        model["prototypes"][:count] = model["anchors"][:count] = model["means"][:count] = points
        model["centre"] = (shares[:, None] * points).sum(axis=0)
        between = (shares[:, None] * (points - model["centre"]) ** 2).sum(axis=0)
        clusters["weight"] = cells["weight"] = weights
        clusters["variance"] = clusters["anchor_variance"] = variances
        cells["error"] = weights * variances
        if self.standard:
            # Each feature has variance 1, so what does not lie between clusters lies within them.
            within = np.maximum(1 - between, 1e-9) * (between > 0) + 1e-300
            model["errors"][:count] = cells["error"][:, None] * (within / within.sum())
        head["seeded"] = model["sketch"]["used"] = count
        head["steps"] = head["reviewed"] = saved.samples
        model["sketch"]["spread"] = np.sqrt(between.sum() + (shares * variances).sum())
        self.regroup(row)
        return row
