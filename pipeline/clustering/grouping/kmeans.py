"""k-means on weighted points, started from a given grouping: local moves, then merge-and-split."""

from typing import NamedTuple

import numpy as np

from pipeline.native.jit import macro, routine
from pipeline.native.vectors import copy, move, separation, squared_distance, uniform
from pipeline.records import Floats, Ints

_FEWEST_SWEEPS, _MOST_SWEEPS = 2, 4
_MOST_GUESSES = 6
_HOPELESS = 6.0  # a merge that costs this many times a split's gain is not tried
_MARGIN = 0.02  # of an average cluster's cost: the least that a merge-and-split must save
_SLIGHT = 0.2  # of an average cluster's weight: less is a tail, not a group
_APART = 4.5**2  # standard deviations between the centres of groups that stand apart


class Grouping(NamedTuple):
    owners: Ints  # of each point; it means nothing for a point without weight
    centres: Floats
    masses: Floats


class Search(NamedTuple):
    """Weighted points, and room to work on them."""

    points: Floats
    weights: Floats
    errors: Floats  # of the samples that each point stands for
    trial: Grouping
    moved: Ints  # when each centre last moved, in visits to points
    members: Ints
    sides: Ints
    halves: Floats
    gains: Floats  # of splitting each cluster
    losses: Floats  # of merging each cluster with its mate
    mates: Ints
    inner: Floats  # each cluster's sum of `errors`


@macro
def workspace(points: Floats, clusters: int) -> tuple[Search, Grouping]:
    """The caller is to fill in the weights, the errors and the grouping to start from."""
    numbers, indices = np.empty((2, len(points)), np.float64), np.empty((4, len(points)), np.int64)
    figures, labels = np.empty((5, clusters), np.float64), np.empty((2, clusters), np.int64)
    centres = np.empty((2 * clusters + 3, points.shape[1]), np.float64)
    trial = Grouping(indices[1], centres[clusters : 2 * clusters], figures[1])
    search = Search(
        points, numbers[0], numbers[1], trial, labels[0], indices[2], indices[3],
        centres[2 * clusters :], figures[2], figures[3], labels[1], figures[4],
    )  # fmt: skip
    return search, Grouping(indices[0], centres[:clusters], figures[0])


@routine
def _copy_grouping(destination: Grouping, source: Grouping) -> None:
    for index in range(len(source.owners)):
        destination.owners[index] = source.owners[index]
    for cluster in range(len(source.masses)):
        copy(destination.centres[cluster], source.centres[cluster])
        destination.masses[cluster] = source.masses[cluster]


@routine
def _recentre(search: Search, grouping: Grouping) -> None:
    """Put the centres that are marked as moved at the exact mean of their points."""
    owners, centres, masses = grouping
    for cluster in range(len(masses)):
        if search.moved[cluster]:
            masses[cluster] = 0.0
    for index in range(len(owners)):
        weight, owner = search.weights[index], owners[index]
        if weight > 0 and search.moved[owner]:
            if masses[owner] == 0:
                copy(centres[owner], search.points[index])
            masses[owner] += weight
            move(centres[owner], search.points[index], weight / masses[owner])


@routine
def _settle(search: Search, grouping: Grouping, sweeps: int) -> float:
    """Move single points while that lowers the cost (Hartigan's method). Returns the cost.

    On entry `search.moved` marks with the number of points each cluster whose points have changed.
    """
    points, weights, moved = search.points, search.weights, search.moved
    owners, centres, masses = grouping
    _recentre(search, grouping)
    count = len(points)
    visit = last_move = count
    for _ in range(sweeps):
        for index in range(count):
            visit += 1
            weight, owner, since = weights[index], owners[index], visit - count
            if weight == 0 or last_move < since or masses[owner] - weight < 1e-9 * weight:
                continue
            point, best = points[index], owner
            least = separation(point, centres[owner]) * masses[owner] / (masses[owner] - weight)
            everywhere = moved[owner] >= since
            for cluster in range(len(masses)):
                if (everywhere or moved[cluster] >= since) and cluster != owner:
                    mass = masses[cluster]
                    limit = least * (mass + weight) / mass
                    squared = squared_distance(point, centres[cluster], limit)
                    if squared < limit:
                        best, least = cluster, squared * mass / (mass + weight)
            if best != owner:
                masses[owner] -= weight
                move(centres[owner], point, -weight / masses[owner])
                if masses[best] == 0:
                    copy(centres[best], point)
                masses[best] += weight
                move(centres[best], point, weight / masses[best])
                owners[index] = best
                moved[owner] = moved[best] = last_move = visit
    _recentre(search, grouping)
    cost = 0.0
    for index in range(count):
        if weights[index] > 0:
            spread = weights[index] * separation(points[index], centres[owners[index]])
            cost += search.errors[index] + spread
    return cost


@routine
def _split(search: Search, owners: Ints, cluster: int, into: int, luck: float) -> float:
    """2-means within a cluster. One half gets the id `into`, which may be its own.

    The cut starts towards the costliest point, or with `luck` above 0 towards one that it picks.
    Returns the gain.
    """
    points, weights, members, sides = search.points, search.weights, search.members, search.sides
    halves = search.halves
    count, mass, centre = 0, 0.0, halves[2]
    centre[:] = 0.0
    for index in range(len(owners)):
        if owners[index] == cluster and weights[index] > 0:
            members[count] = index
            count += 1
            mass += weights[index]
            move(centre, points[index], weights[index] / mass)
    if count < 2:
        return 0.0
    seed, most = members[int(luck * count)], 0.0
    for member in range(count if luck == 0 else 0):
        cost = weights[members[member]] * separation(points[members[member]], centre)
        if cost > most:
            seed, most = members[member], cost

    best = 0.0
    # One cut goes through the centre; the other finds a small group far from it.
    for mirror in range(2):
        copy(halves[0], centre)
        copy(halves[1], points[seed])
        move(halves[0], halves[1], -1.0 * mirror)
        near = far = 0.0
        for turn in range(3):
            switched = turn == 0
            for member in range(count):
                point = points[members[member]]
                side = int(separation(point, halves[1]) < separation(point, halves[0]))
                switched |= side != sides[member]
                sides[member] = side
            if not switched:
                break
            near = far = 0.0
            for member in range(count):
                weight, side = weights[members[member]], sides[member]
                near, far = near + weight * (1 - side), far + weight * side
                move(halves[side], points[members[member]], weight / (far if side else near))
        gain = near * far / mass * separation(halves[0], halves[1])
        if gain > best:
            best = gain
            for member in range(count):
                owners[members[member]] = into if sides[member] else cluster
    return best


@routine
def _survey(search: Search, grouping: Grouping) -> None:
    """Price each cluster's cheapest merge, and its best split if it has moved."""
    owners, centres, masses = grouping
    losses, mates = search.losses, search.mates
    for cluster in range(len(masses)):
        if search.moved[cluster]:
            search.gains[cluster] = _split(search, owners, cluster, cluster, 0.0)
        losses[cluster], mates[cluster], search.inner[cluster] = np.inf, cluster, 0.0
        for other in range(cluster):
            both = masses[cluster] + masses[other]
            ward = masses[cluster] * masses[other] / both if both > 0 else 0.0
            loss = ward * separation(centres[cluster], centres[other])
            if loss < losses[cluster]:
                losses[cluster], mates[cluster] = loss, other
            if loss < losses[other]:
                losses[other], mates[other] = loss, cluster
    for index in range(len(owners)):
        if search.weights[index] > 0:
            search.inner[owners[index]] += search.errors[index]


@routine
def _choose(search: Search, attempt: int, stream: int) -> tuple[int, int, float]:
    """A cluster to dissolve, one to split, and its gain: the likeliest first, then by lot."""
    gains, losses, mates = search.gains, search.losses, search.mates
    count, chance = len(gains), 0.8 if attempt else 0.0
    dissolved, least = 0, np.inf
    for cluster in range(count):
        loss = losses[cluster] * (1 - chance * uniform(stream, cluster))
        if loss < least:
            dissolved, least = cluster, loss
    split, most, promise = mates[dissolved], 0.0, 0.0
    for cluster in range(count):
        gain = gains[cluster] * (1 - chance * uniform(stream, count + cluster))
        # Cutting the merged pair afresh mostly undoes the merge, but can be the only way out.
        merged = cluster == dissolved or cluster == mates[dissolved]
        if gain > most and (not merged or gain > least or attempt % 2):
            split, most, promise = mates[dissolved] if merged else cluster, gain, gains[cluster]
    return dissolved, split, promise


@routine
def improve(search: Search, grouping: Grouping, stream: int, effort: float) -> tuple[float, int]:
    """Lower the cost of `grouping` in place. Returns it, and the number of merge-and-splits.

    One that is sure to pay is always made. `effort` is how many in a row may be tried on a guess.
    """
    trial, moved = search.trial, search.moved
    count, clusters = len(search.points), len(moved)
    guesses = _MOST_GUESSES if effort > _MOST_GUESSES else int(effort)
    sweeps = _MOST_SWEEPS if guesses > 1 else _FEWEST_SWEEPS
    moved[:] = count
    cost = _settle(search, grouping, sweeps)
    _survey(search, grouping)
    moves = attempt = 0
    while clusters > 1 and (attempt == 0 or attempt < guesses) and moves < 2 * clusters:
        stream = int(uniform(stream, -1) * 2.0**53)
        dissolved, split, gain = _choose(search, attempt, stream)
        mate, luck = search.mates[dissolved], uniform(stream, -2) if attempt else 0.0
        attempt += 1
        loss, margin = search.losses[dissolved], cost * _MARGIN / clusters
        if loss >= (_HOPELESS * gain if guesses else gain - margin):
            continue
        _copy_grouping(trial, grouping)
        for index in range(count):
            if trial.owners[index] == dissolved:
                trial.owners[index] = mate
        _split(search, trial.owners, split, dissolved, luck)
        moved[:] = 0
        moved[dissolved] = moved[mate] = moved[split] = count
        trial_cost = _settle(search, trial, sweeps)
        if trial_cost < cost - margin:
            _copy_grouping(grouping, trial)
            _survey(search, grouping)
            cost, moves, attempt = trial_cost, moves + 1, 0
    return cost, moves


@routine
def distinctness(search: Search, grouping: Grouping) -> tuple[bool, float]:
    """After `improve`: are most clusters groups that stand apart from their nearest neighbours?

    Also returns how much of the cost was saved only by cutting through groups.
    """
    _, centres, masses = grouping
    total = apart = cuts = 0.0
    for cluster in range(len(masses)):
        total += masses[cluster]
    slight, groups = _SLIGHT * total / len(masses), 0
    for cluster in range(len(masses)):
        neighbour, least = cluster, np.inf
        for other in range(len(masses)):
            if other != cluster and masses[other] > slight:
                squared = separation(centres[cluster], centres[other])
                if squared < least:
                    neighbour, least = other, squared
        # The variance along the longest axis. Halving a normal group gains 2/π of it.
        within = (search.inner[cluster] + search.inner[neighbour]) / centres.shape[1]
        along = (search.gains[cluster] + search.gains[neighbour]) * np.pi / 2 + within
        if least * (masses[cluster] + masses[neighbour]) <= _APART * along:
            cuts += search.losses[cluster] / 2
        elif masses[cluster] > slight:
            apart += masses[cluster]
            groups += 1
    return 2 * apart > total and 2 * groups > len(masses), cuts
