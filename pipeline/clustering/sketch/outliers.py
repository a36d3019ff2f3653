"""The outlier guard: a few samples far beyond all others are remembered, but move nothing."""

import numpy as np

from pipeline.clustering.sketch.cells import REMOTE, Sketch, most_remote_cells
from pipeline.native.jit import routine
from pipeline.native.vectors import move, separation, uniform
from pipeline.records import Floats, Structs

LONE = 2.5  # the weight of one or two samples
# Squared distances, in units of the median's.
_LONE_REACH = 25.0**2
_GROUP_REACH = 100.0**2
_GAP = 4.0**2  # a tail that thins out with no gap this wide is data, however long
# The shares of all weight from which remote samples count as data.
_GROUP_SHARE = 0.02
_SCATTER_SHARE = 0.1


@routine
def median(values: Floats, cells: Structs, floor: float) -> float:
    """Of the cells' values above `floor`, or `floor` if there are none.

    Cells count by the root of their weight: neither a stuck value nor scattered outliers prevail.
    """
    low, high, total = floor, np.inf, 0.0
    for index in range(len(values)):
        if values[index] > floor:
            total += np.sqrt(cells[index].weight)
    for draw in range(len(values)):
        pivot, index = high, int(uniform(0, draw) * len(values))
        for _ in range(len(values)):
            if low < values[index] < high:
                pivot = values[index]
                break
            index = index + 1 if index + 1 < len(values) else 0
        if pivot == high:
            break
        below = 0.0
        for index in range(len(values)):
            if floor < values[index] <= pivot:
                below += np.sqrt(cells[index].weight)
        if 2 * below >= total:
            high = pivot
        else:
            low = pivot
    return high if high < np.inf else floor


@routine
def find_reach(squared: Floats, cells: Structs, errors: Floats, typical: float) -> float:
    """The squared distance from the middle past which cells are too few and too far to count."""
    reach = _LONE_REACH * typical
    while typical > 0:
        edge, next_out, total, beyond, compact = 0.0, np.inf, 0.0, 0.0, 0.0
        for index in range(len(squared)):
            weight = cells[index].weight
            total += weight
            if squared[index] <= reach:
                edge = squared[index] if squared[index] > edge else edge
            else:
                next_out = squared[index] if squared[index] < next_out else next_out
                beyond += weight
                if weight > 1 and errors[index] < weight * _LONE_REACH * typical:
                    compact += weight
        few = compact < _GROUP_SHARE * total and beyond < _SCATTER_SHARE * total
        if _GAP * edge > reach:
            reach = _GAP * edge
        elif beyond < LONE or (few and next_out > _GROUP_REACH * typical):
            return reach
        else:
            reach = _GAP * next_out
    return np.inf


@routine
def _recentre(sketch: Sketch, squared: Floats, reach: float) -> float:
    """Centre the sketch on the cells within `reach`, and measure again. Returns their weight."""
    total = 0.0
    for index in range(len(squared)):
        weight = sketch.cells[index].weight
        if squared[index] <= reach and weight > 0:
            if total == 0:
                sketch.centre[:] = 0.0
            total += weight
            move(sketch.centre, sketch.means[index], weight / total)
    for index in range(len(squared)):
        squared[index] = separation(sketch.means[index], sketch.centre)
    return total


@routine
def mute_outliers(sketch: Sketch, weights: Floats, squared: Floats, errors: Floats) -> None:
    """Set each cell's weight, 0 for an outlier, and measure the rest: centre, spread and reach."""
    head, cells = sketch.head, sketch.cells
    for index in range(head.used):
        squared[index] = separation(sketch.means[index], sketch.centre)
        errors[index] = cells[index].error
    # The mean of the nearer half is a middle that no outlier can pull.
    _recentre(sketch, squared, median(squared, cells, -1.0))
    head.reach = find_reach(squared, cells, errors, median(squared, cells, 0.0))

    muted, muted_cells = 0.0, 0
    for index in range(head.used - 1, -1, -1):
        cell = cells[index]
        weights[index] = cell.weight if squared[index] <= head.reach else 0.0
        if squared[index] > head.reach:
            muted += cell.weight
            muted_cells += 1
            cell.owner = REMOTE
            if muted_cells > most_remote_cells(sketch):
                cell.weight = 0.0
    total = _recentre(sketch, squared, head.reach)
    scatter = 0.0
    for index in range(head.used):
        if weights[index] > 0:
            scatter += weights[index] * squared[index] + errors[index]
    head.spread = np.sqrt(scatter / total) if total > 0 else 0.0
    head.remote_budget = min(muted, _GROUP_SHARE / 4 * total)
