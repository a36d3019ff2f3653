"""A competitive model: one row of 64-bit words, and the named arrays that it is carved into."""

from typing import NamedTuple

import numpy as np

from pipeline.clustering.sketch.cells import CELL, SKETCH_HEAD, Sketch
from pipeline.clustering.sketch.drift import DRIFT
from pipeline.features.scaler import STANDARD, Scaler
from pipeline.native.jit import macro
from pipeline.native.vectors import part_of
from pipeline.records import Floats, Ints, Struct, Structs

HEAD = np.dtype(
    [
        ("steps", "i8"),  # samples learned from
        ("seeded", "i8"),  # clusters that have a prototype
        ("stream", "i8"),  # of random numbers
        ("radius", "f8"),  # the RMS distance to the nearest prototype
        ("misfits", "i8"),  # samples that lay beyond three radii
        ("reviewed", "i8"),  # the step of the last review
        ("error_budget", "f8"),  # the next one comes when this is spent
        ("discount", "f8"),
        ("usual", "f8"),  # the part of each sample's error that the budget is spared
    ]
)
CLUSTER = np.dtype(
    [
        ("weight", "f8"),
        ("variance", "f8"),  # the mean squared distance of its samples
        ("anchor_variance", "f8"),
        ("hits", "f8"),  # on a replica: samples won since the shared model was adopted
        ("generation", "i8"),
        ("assigned_at", "i8"),  # the clusterer's clock when the id was given to this group
    ]
)
CELL_PARTS = ("cells", "means", "errors")  # they come last, and have a row for each cell


class Model(NamedTuple):
    """Points are in the space that is clustered."""

    head: Struct
    clusters: Structs
    prototypes: Floats
    anchors: Floats  # where each id's group lay when last it was compact
    scaler: Scaler
    sketch: Sketch


def row_type(clusters: int, width: int, cells: int, scale: int) -> np.dtype[np.void]:
    return np.dtype(
        [
            *(("head", HEAD), ("sketch", SKETCH_HEAD), ("drift", DRIFT)),
            ("clusters", CLUSTER, (clusters,)),
            ("first_cells", "i8", (clusters,)),
            *((name, "f8", (clusters, width)) for name in ("prototypes", "anchors")),
            *((name, "f8", (width,)) for name in ("centre", *Scaler._fields)),
            ("cells", CELL, (cells,)),
            ("means", "f8", (cells, width)),
            ("errors", "f8", (cells, width if scale == STANDARD else 0)),
        ]
    )


@macro
def carve(row: Ints, config: Struct) -> Model:
    """`config` is a `ModelType`'s. It has each part's offset in bytes."""
    clusters, width, cells = config.clusters, config.width, config.cells
    error_width = width if config.scale == STANDARD else 0
    return Model(
        part_of(row, config.head_at, (1,), HEAD)[0],
        part_of(row, config.clusters_at, (clusters,), CLUSTER),
        part_of(row, config.prototypes_at, (clusters, width), np.float64),
        part_of(row, config.anchors_at, (clusters, width), np.float64),
        Scaler(
            part_of(row, config.offset_at, (width,), np.float64),
            part_of(row, config.gain_at, (width,), np.float64),
            part_of(row, config.fill_at, (width,), np.float64),
            part_of(row, config.seen_at, (width,), np.float64),
        ),
        Sketch(
            part_of(row, config.sketch_at, (1,), SKETCH_HEAD)[0],
            part_of(row, config.drift_at, (1,), DRIFT)[0],
            part_of(row, config.centre_at, (width,), np.float64),
            part_of(row, config.first_cells_at, (clusters,), np.int64),
            part_of(row, config.cells_at, (cells,), CELL),
            part_of(row, config.means_at, (cells, width), np.float64),
            part_of(row, config.errors_at, (cells, error_width), np.float64),
        ),
    )
