"""The review: now and then, cluster the sketch and correct the prototypes by it."""

import numpy as np

from pipeline.clustering.competitive.model import Model, carve
from pipeline.clustering.grouping.ids import match_ids, renew_generations
from pipeline.clustering.grouping.kmeans import Grouping, Search, distinctness, improve, workspace
from pipeline.clustering.sketch.cells import REMOTE, most_remote_cells, relink, reweigh, shrink
from pipeline.clustering.sketch.drift import close_window, open_window
from pipeline.clustering.sketch.outliers import mute_outliers
from pipeline.features.scaler import UNIT
from pipeline.native.jit import kernel, loop, macro, routine
from pipeline.native.vectors import copy, nearest, separation
from pipeline.records import Floats, Ints, Struct, Structs

_TRIGGER = 0.1  # the share of new error that calls for the next review
# The usual error of a sample is mostly not counted, the more so if the last review changed little.
_DISCOUNT, _DISCOUNT_STABLE = 0.5, 0.8
_STABLE = 0.01
_WORTH_FORGETTING = 0.1  # the share of the window's cost that forgetting the past must save
_WORTH_OVERRULING = 0.2  # the share of cost that repair must save to overrule a given rate


@macro
def _effort(config: Struct, cells: int, waited: int) -> float:
    """The guesses that a review can afford: more for a small model, or after a long wait."""
    sweep = cells * config.clusters * (config.width + 8)
    return waited / (8 * cells) + config.spare_work / sweep  # type: ignore[no-any-return]


@routine
def _assign(model: Model, search: Search, grouping: Grouping, afresh: bool) -> float:
    """Start from the model's own grouping of the cells, and return its cost."""
    cost, sketch = 0.0, model.sketch
    for cluster in range(len(grouping.masses)):
        copy(grouping.centres[cluster], model.prototypes[cluster])
    for index in range(len(grouping.owners)):
        cell = sketch.cells[index]
        owner, weight = cell.owner, search.weights[index]
        search.errors[index] = 0.0
        if weight > 0:
            if afresh or owner == REMOTE:
                owner, squared = nearest(sketch.means[index], model.prototypes, model.head.seeded)
            else:
                squared = separation(sketch.means[index], model.prototypes[owner])
            search.errors[index] = cell.error * weight / cell.weight
            cost += search.errors[index] + weight * squared
        grouping.owners[index] = owner
    return cost


@routine
def _leaps(model: Model, centres: Floats) -> bool:
    """Whether any prototype would move by more than its cluster's radius."""
    leaps, clusters = False, model.clusters
    for index in range(len(centres)):
        leaps |= separation(centres[index], model.prototypes[index]) > clusters[index].variance
    return leaps


@routine
def _adopt(model: Model, search: Search, grouping: Grouping) -> None:
    ids = search.mates
    match_ids(model.anchors, grouping.centres, ids, search.moved)
    for centre in range(len(ids)):
        copy(model.prototypes[ids[centre]], grouping.centres[centre])
    for index in range(len(grouping.owners)):
        if search.weights[index] > 0:
            grouping.owners[index] = ids[grouping.owners[index]]


@macro
def _forget_if_outdated(model: Model, search: Search, grouping: Grouping, effort: float) -> bool:
    """Keep only the window, if it holds a full set of groups that the model serves badly."""
    sketch, drift, cells = model.sketch, model.sketch.drift, model.sketch.cells
    if not drift.may_forget:
        return False
    now = _assign(model, search, grouping, True)
    cost, _ = improve(search, grouping, model.head.steps, effort)
    distinct, cuts = distinctness(search, grouping)
    if not distinct or cost + cuts >= now * (1 - _WORTH_FORGETTING):
        return False
    _adopt(model, search, grouping)
    for index in range(sketch.head.used):
        if search.weights[index] > 0:
            cells[index].owner = grouping.owners[index]
        if cells[index].weight > 0:
            reweigh(sketch, index, cells[index].recent / cells[index].weight)
    drift.kept_window = drift.window
    return True


@macro
def _repair(
    model: Model, config: Struct, search: Search, grouping: Grouping, effort: float, due: bool
) -> None:
    """Leaves the cells' owners in `grouping`. If the window was `due`, ids need not wait."""
    head, sketch, drift = model.head, model.sketch, model.sketch.drift
    now = _assign(model, search, grouping, not config.automatic)
    if not config.repairs or drift.holding or head.seeded < config.clusters:
        return
    cost, moves = improve(search, grouping, head.steps, effort)
    head.discount = _DISCOUNT_STABLE if cost > now * (1 - _STABLE) else _DISCOUNT
    if drift.window == 0 and effort >= 1:
        head.discount = 0.0
    if drift.patient and not due and (moves or _leaps(model, grouping.centres)):
        # A new group may have come in place of an old one. A fresh window will show which.
        drift.holding = True
        open_window(sketch)
    else:
        drift.distinct, cuts = distinctness(search, grouping)
        drift.spare = cuts > 0
        if config.automatic or moves or cost < now * (1 - _WORTH_OVERRULING):
            _adopt(model, search, grouping)
            return
    _assign(model, search, grouping, not config.automatic)


@routine
def _take_stock(model: Model, config: Struct, weights: Floats, owners: Ints) -> None:
    """Measure each cluster on its cells, and set the budget for the next review."""
    clusters, scaler, sketch, cost, total = model.clusters, model.scaler, model.sketch, 0.0, 0.0
    for index in range(len(clusters)):
        clusters[index].weight = clusters[index].variance = 0.0
    for index in range(len(weights)):
        cell, weight, owner = sketch.cells[index], weights[index], owners[index]
        if weight > 0:
            cell.owner = owner
            error = cell.error + weight * separation(sketch.means[index], model.prototypes[owner])
            clusters[owner].weight += weight
            clusters[owner].variance += error
            cost, total = cost + error, total + weight
    for index in range(len(clusters)):
        if clusters[index].weight > 0:
            clusters[index].variance /= clusters[index].weight
    model.head.error_budget = _TRIGGER * cost
    model.head.radius = np.sqrt(cost / total) if total > 0 else 0.0
    model.head.usual = model.head.discount * model.head.radius**2
    relink(sketch)
    if sketch.head.remote_cells and config.scale != UNIT:
        # An outlier may have entered the running mean before there was a reach to stop it.
        for feature in range(config.width):
            shift = sketch.centre[feature] / scaler.gain[feature]
            scaler.fill[feature] = scaler.offset[feature] + shift


@kernel
def review(row: Ints, configs: Structs, clock: int, renewed: Ints) -> int:
    """Age the sketch, mute outliers and repair. Counts the ids in `renewed`: given new groups."""
    config: Struct = configs[0]
    model = carve(row, config)
    head, sketch, drift, used = model.head, model.sketch, model.sketch.drift, model.sketch.head.used
    search, grouping = workspace(sketch.means[:used], config.clusters)
    weights, squared = search.weights, np.empty(used, np.float64)

    effort = _effort(config, used + 1, head.steps - head.reviewed)
    fading = 0.5 ** ((head.steps - head.reviewed) / config.half_life)
    head.reviewed = head.steps
    for index in range(used):
        reweigh(sketch, index, fading)
    mute_outliers(sketch, weights, squared, search.errors)

    due = drift.trial != 0
    if due:
        for index in range(used):
            weights[index] = sketch.cells[index].recent if weights[index] > 0 else 0.0
        if not _forget_if_outdated(model, search, grouping, effort):
            drift.patient = drift.patient and not drift.holding
        drift.trial = drift.holding = False
        open_window(sketch)
        mute_outliers(sketch, weights, squared, search.errors)
    _repair(model, config, search, grouping, effort, due)
    _take_stock(model, config, weights, grouping.owners)
    if not config.repairs or drift.holding or head.seeded < config.clusters:
        return 0
    return renew_generations(model.clusters, model.prototypes, model.anchors, clock, renewed)


@loop
def regroup(row: Ints, configs: Structs, window_over: bool) -> None:
    """List the cells by prototype, after either have come from elsewhere."""
    config: Struct = configs[0]
    model = carve(row, config)
    head, sketch = model.head, model.sketch
    room = most_remote_cells(sketch)
    for index in range(sketch.head.used):
        owner, squared = nearest(sketch.means[index], model.prototypes, head.seeded)
        remote = head.seeded > 0 and squared > sketch.head.reach and room > 0
        sketch.cells[index].owner = REMOTE if remote else owner
        room -= remote
    relink(sketch)
    if window_over:
        close_window(sketch, head.steps, config.forgets, config.expects_drift)


@kernel
def shrink_sketch(row: Ints, configs: Structs, cells: int) -> None:
    sketch = carve(row, configs[0]).sketch
    shrink(sketch, cells, np.empty(sketch.head.used), np.empty((3, sketch.head.used), np.int64))
