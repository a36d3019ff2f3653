"""The sketch: a bounded set of small cells that stands for all the samples remembered.

A cell is a mean, a weight and a squared error, as in BIRCH (Zhang, Ramakrishnan and Livny, 1996).
Each cluster keeps a list of its cells, so that a sample is compared with only a few.
"""

from typing import NamedTuple

import numpy as np

from pipeline.native.jit import inline, routine
from pipeline.native.vectors import copy, move, separation, squared_distance
from pipeline.records import Floats, Ints, Struct, Structs

NO_CELL = -1
REMOTE = -1  # the owner of a cell that holds outliers
_EAGER = 8.0  # how much sooner cells open while a stream is changing
_NEGLIGIBLE = 0.01  # of one sample's weight

SKETCH_HEAD = np.dtype(
    [
        ("used", "i8"),  # cells
        ("inner", "f8"),  # the error within them
        ("debt", "f8"),  # error absorbed since a cell was last opened
        ("spread", "f8"),  # the data's RMS radius; 0 until it is first measured
        ("reach", "f8"),  # the squared distance past which a sample is remote
        ("first_remote", "i8"),
        ("remote_cells", "i8"),
        ("remote_budget", "f8"),  # remote samples that may come before the reach is measured again
    ]
)
CELL = np.dtype(
    [
        ("weight", "f8"),
        ("error", "f8"),  # the sum of squared distances from its samples to its mean
        ("recent", "f8"),  # samples of the current window
        ("owner", "i4"),  # a cluster
        ("next", "i4"),  # the next cell of the same owner
    ]
)


class Sketch(NamedTuple):
    head: Struct
    drift: Struct  # see drift.py
    centre: Floats  # of the data
    first_cells: Ints  # of each owner
    cells: Structs
    means: Floats
    errors: Floats  # each cell's error by feature, kept only for standard scaling


@inline
def most_remote_cells(sketch: Sketch) -> int:
    return len(sketch.cells) // 8


@inline
def _changing(drift: Struct) -> bool:
    return bool(drift.settled and drift.changed | drift.holding)


@inline
def _link(sketch: Sketch, index: int) -> None:
    head, cell = sketch.head, sketch.cells[index]
    if cell.owner == REMOTE:
        cell.next, head.first_remote = head.first_remote, index
        head.remote_cells += 1
    else:
        cell.next, sketch.first_cells[cell.owner] = sketch.first_cells[cell.owner], index


@inline
def _pour(sketch: Sketch, index: int, point: Floats, weight: float, squared: float) -> float:
    """Add `weight` samples at `point` to a cell. Returns the rise in its error."""
    cell, mean, errors = sketch.cells[index], sketch.means[index], sketch.errors[index]
    share = weight / (cell.weight + weight)
    ward = cell.weight * share
    for feature in range(len(errors)):
        gap = point[feature] - mean[feature]
        errors[feature] += ward * gap * gap
    move(mean, point, share)
    cell.weight += weight
    cell.error += ward * squared
    return ward * squared  # type: ignore[no-any-return]


@inline
def absorb(sketch: Sketch, point: Floats, owner: int) -> None:
    """Put a sample into the nearest of its owner's cells, or into a new one."""
    head = sketch.head
    index = head.first_remote if owner == REMOTE else sketch.first_cells[owner]
    best, least = NO_CELL, np.inf
    while index != NO_CELL:
        squared = squared_distance(point, sketch.means[index], least)
        if squared < least:
            best, least = index, squared
        index = sketch.cells[index].next

    if owner == REMOTE:
        opens = least > (3 * head.spread) ** 2 and head.remote_cells < most_remote_cells(sketch)
    else:
        # A cell opens whenever one cell's share of error has come in, so new regions get theirs.
        head.debt += least * (_EAGER if _changing(sketch.drift) else 1.0)
        opens = least > 0 and head.debt * len(sketch.cells) > head.inner
    if opens and head.used < len(sketch.cells):
        best = head.used
        head.used += 1
        head.debt = 0.0
        cell = sketch.cells[best]
        cell.weight, cell.error, cell.recent, cell.owner = 1.0, 0.0, 1.0, owner
        copy(sketch.means[best], point)
        for feature in range(sketch.errors.shape[1]):
            sketch.errors[best, feature] = 0.0
        _link(sketch, best)
    elif best != NO_CELL:
        added = _pour(sketch, best, point, 1.0, least)
        sketch.cells[best].recent += 1
        if owner != REMOTE:
            head.inner += added


@routine
def reweigh(sketch: Sketch, index: int, factor: float) -> None:
    cell = sketch.cells[index]
    cell.weight *= factor
    cell.error *= factor
    for feature in range(sketch.errors.shape[1]):
        sketch.errors[index, feature] *= factor


@routine
def relink(sketch: Sketch) -> None:
    """Drop the cells that have no weight left, and list the others by owner."""
    head, cells = sketch.head, sketch.cells
    sketch.first_cells[:] = NO_CELL
    head.first_remote, head.remote_cells, head.inner = NO_CELL, 0, 0.0
    kept = 0
    for index in range(head.used):
        if cells[index].weight < _NEGLIGIBLE:
            continue
        if kept < index:
            cells[kept] = cells[index]
            copy(sketch.means[kept], sketch.means[index])
            copy(sketch.errors[kept], sketch.errors[index])
        _link(sketch, kept)
        if cells[kept].owner != REMOTE:
            head.inner += cells[kept].error
        kept += 1
    head.used = kept


@routine
def _find_mate(sketch: Sketch, index: int, mates: Ints, costs: Floats) -> None:
    """The cheapest merge by Ward's measure with a cell later in the same list."""
    cells = sketch.cells
    weight, other = cells[index].weight, cells[index].next
    costs[index] = np.inf
    while other != NO_CELL and cells[index].owner != REMOTE:
        if cells[other].weight > 0:
            ward = weight * cells[other].weight / (weight + cells[other].weight)
            # New groups are light beside the past, yet it is they that need the cells.
            ward = np.sqrt(ward) if _changing(sketch.drift) else ward
            cost = ward * separation(sketch.means[index], sketch.means[other])
            if cost < costs[index]:
                mates[index], costs[index] = other, cost
        other = cells[other].next


@routine
def shrink(sketch: Sketch, target: int, costs: Floats, scratch: Ints) -> None:
    """Merge the closest cells of the same owner until `target` are left."""
    cells, used = sketch.cells, sketch.head.used
    # Costs only grow as cells merge, so one is worked out again only if it comes up as the least.
    mates, priced, altered = scratch[0], scratch[1], scratch[2]
    for index in range(used):
        priced[index] = altered[index] = 0
        _find_mate(sketch, index, mates, costs)
    merges = 0
    while used - merges > target:
        index = 0
        for other in range(used):
            if costs[other] < costs[index]:
                index = other
        if costs[index] == np.inf:
            break
        mate = mates[index]
        if altered[index] > priced[index] or altered[mate] > priced[index]:
            _find_mate(sketch, index, mates, costs)
            priced[index] = merges
            continue
        squared = separation(sketch.means[index], sketch.means[mate])
        _pour(sketch, index, sketch.means[mate], cells[mate].weight, squared)
        cells[index].error += cells[mate].error
        cells[index].recent += cells[mate].recent
        for feature in range(sketch.errors.shape[1]):
            sketch.errors[index, feature] += sketch.errors[mate, feature]
        merges += 1
        cells[mate].weight, costs[mate] = 0.0, np.inf
        altered[index] = altered[mate] = merges
    relink(sketch)
