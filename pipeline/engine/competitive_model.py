"""One competitive model as Python sees it: how it is made, kept up, saved and restored."""

from functools import cached_property
from typing import Any

import numpy as np

from pipeline.algorithms import competitive, layout, repair, scaling, sketch
from pipeline.algorithms.layout import Record, Records
from pipeline.algorithms.primitives import aligned
from pipeline.engine.rates import FOREVER, parse_schedule
from pipeline.engine.saved import Model, key_text, read_array, unusable
from pipeline.engine.settings import ModelSettings
from pipeline.records import Floats, Ints, Key, Reassignment

_RULES = {"vq": layout.VQ, "rgcl": layout.RGCL, "srgcl": layout.SRGCL, "prcl": layout.PRCL}
_SCALES = {"none": layout.UNSCALED, "standard": layout.STANDARD, "unit": layout.UNIT}
_WINDOW_A_CLUSTER = 64
_GIVEN_WEIGHT = 100.0  # of a saved centroid that comes without one
_LARGE = 8_192  # numbers in the prototypes; past this a full sketch falls out of the CPU's cache
_SPARE_WORK = {"shared": 1e6, "key": 1e3}
FEWEST_CELLS = 16


def _default_cells(settings: ModelSettings, width: int) -> int:
    clusters = settings.n_clusters
    if settings.scope == "key":
        return max(24, 6 * clusters)
    return max(64, (6 if clusters * width > _LARGE else 12) * clusters)


class Blueprint:
    """What all of a learner's models have in common. A model itself is a row of words."""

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
        self._extras = {"mean": "fill"} | (
            {"offset": "offset", "gain": "gain"} if self.standard else {}
        )
        stages = parse_schedule(settings.learning_rate)
        self.automatic = not stages and not settings.paper
        self.schedule = np.array(stages or [(FOREVER, competitive.PAPER_RATE)], np.float64)
        self.seed = hash(settings.seed)  # any integer, as a word

        scale = _SCALES[settings.scale]
        self._type = layout.row_type(self.clusters, width, self.cells, scale)
        fields: Any = self._type.fields
        offsets = [fields[name][1] for name in layout.Model._fields]
        self.words = self._type.itemsize // 8
        #: The length of a row without its sketch.
        self.bare_words: int = fields["cells"][1] // 8
        values = (
            self.clusters, width, self.cells, _RULES[settings.algorithm], scale, settings.paper,
            self.automatic, replica, self.seed, self.half_life, self.window,
            self.half_life <= usual_half_life,
            self.half_life < usual_half_life, _SPARE_WORK[settings.scope], *offsets,
        )  # fmt: skip
        self.configs = np.array([values], layout.CONFIG)
        self._renewed = np.empty(self.clusters, np.int64)

    @cached_property
    def bare(self) -> Blueprint:
        """For rows that are cut off before their sketch."""
        return self.with_cells(0)

    @cached_property
    def _scratch(self) -> tuple[Ints, dict[str, Any]]:
        """A bare row and its parts. Copying into it is much quicker than taking a row apart."""
        words = np.zeros(self.bare_words, np.int64)
        model = self.bare.view(words)
        parts = {name: model[name] for name in ("prototypes", "gain", "offset")}
        return words, parts | {"generations": model["clusters"]["generation"]}

    def with_cells(self, cells: int) -> Blueprint:
        return Blueprint(self.settings, self.width, cells)

    def alone(self, row: Ints) -> Ints:
        """A copy of a model, as the only row of a table, placed where it is quickest to read."""
        return aligned(row[None], self.configs[0]["prototypes_at"])

    def view(self, row: Ints) -> Record:
        """The row's parts by name, as in `layout.Model`. They share its memory."""
        return row.view(self._type)[0]

    def views(self, rows: Ints) -> Records:
        return rows.view(self._type)[:, 0]

    def blank(self) -> Ints:
        row = np.zeros(self.words, np.int64)
        model = self.view(row)
        head = model["head"]
        head["stream"], head["reach"], head["kept_window"] = self.seed, np.inf, -1
        head["first_remote"] = model["clusters"]["first_cell"] = layout.NO_CELL
        head["error_budget"] = -1.0
        model["gain"] = 1.0
        return row

    def assemble(self, bare: Ints, sketches: list[Record]) -> Ints:
        """A row that starts as `bare` does, with all the cells of `sketches`, not yet listed."""
        row = np.zeros(self.words, np.int64)
        row[: self.bare_words] = bare[: self.bare_words]
        model, used = self.view(row), 0
        for part in sketches:
            count = part["head"]["used"]
            for name in ("cells", "means", "errors"):
                model[name][used : used + count] = part[name][:count]
            used += count
        model["head"]["used"] = used
        return row

    def regroup(self, row: Ints, window_over: bool = False) -> None:
        repair.regroup(row, self.configs, window_over)

    def shrink(self, row: Ints, cells: int) -> None:
        sketch.shrink(row, self.configs, cells)

    def express(self, row: Ints, like: Record) -> None:
        """Put a model into the units of another."""
        if self.standard:
            scaling.express(row, self.configs, like["offset"], like["gain"])

    def review(self, row: Ints, clock: int, key: Key) -> list[Reassignment]:
        if self.standard:
            offset, gain = np.empty((2, self.width))
            scaling.measure_columns(row, self.configs, offset, gain)
            scaling.express(row, self.configs, offset, gain)
        count = repair.review(row, self.configs, clock, self._renewed)
        if not count:
            return []
        words, parts = self._scratch
        words[:] = row[: self.bare_words]
        centroids, generations = in_input_units(parts), parts["generations"].tolist()
        renewed = self._renewed[:count].tolist()
        return [Reassignment(key, cluster, generations[cluster], centroids) for cluster in renewed]

    def distances(self, samples: Floats, rows: Ints, slots: Ints) -> Floats:
        distances = np.full((len(samples), self.clusters), np.inf)
        competitive.measure(samples, self.configs, rows, slots, np.empty(self.width), distances)
        return distances

    def describe(self, row: Ints, key: Key) -> Model:
        model = self.view(row)
        clusters = model["clusters"][: model["head"]["seeded"]]
        return Model(
            key=key_text(key),
            centroids=in_input_units(model)[: len(clusters)].tolist(),
            weights=clusters["weight"].tolist(),
            radii=np.sqrt(clusters["variance"]).tolist(),
            generations=clusters["generation"].tolist(),
            samples=int(model["head"]["steps"]),
            extra={name: model[part].tolist() for name, part in self._extras.items()},
        )

    def restore(self, saved: Model) -> Ints:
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
        head["seeded"] = head["used"] = count
        head["steps"] = head["reviewed"] = saved.samples
        head["frozen"] = self.settings.freeze
        head["spread"] = np.sqrt(between.sum() + (shares * variances).sum())
        self.regroup(row)
        return row


def in_input_units(models: Record) -> Floats:
    """The prototypes of one model, or of an array of them, whether seeded or not."""
    gain, offset = models["gain"][..., None, :], models["offset"][..., None, :]
    prototypes: Floats = models["prototypes"] / gain + offset
    return prototypes
