"""Keeps each id with its group of samples, and notices when it has passed to another."""

import numpy as np

from pipeline.native.jit import routine
from pipeline.native.vectors import copy, nearest, separation
from pipeline.records import Floats, Ints, Structs

_YOUNG = 10.0  # the weight below which a cluster's place and size are still guesses
_COMPACT = 1.25  # times the anchor's variance
_SWELLING = 1.02  # the most that this variance grows in a review


@routine
def _closest_free(point: Floats, others: Floats, partners: Ints) -> int:
    best, least = -1, np.inf
    for index in range(len(others)):
        if partners[index] < 0:
            squared = separation(point, others[index])
            if best < 0 or squared < least:
                best, least = index, squared
    return best


@routine
def match_ids(anchors: Floats, centres: Floats, ids: Ints, holders: Ints) -> None:
    """Give each centre an id, pairing centres and anchors that are each other's closest."""
    ids[:] = -1
    holders[:] = -1
    left = len(ids)
    while left:
        for centre in range(len(ids)):
            if ids[centre] < 0:
                anchor = _closest_free(centres[centre], anchors, holders)
                if _closest_free(anchors[anchor], centres, ids) == centre:
                    ids[centre], holders[anchor] = anchor, centre
                    left -= 1


@routine
def renew_generations(
    clusters: Structs, prototypes: Floats, anchors: Floats, clock: int, renewed: Ints
) -> int:
    """List in `renewed` the ids that have left their groups, and count them."""
    count = 0
    for index in range(len(clusters)):
        cluster, anchor = clusters[index], anchors[index]
        shift = separation(prototypes[index], anchor)
        usual = max(cluster.variance, cluster.anchor_variance)
        # Another id has taken over the old place, or this one has slid far from it.
        displaced = nearest(anchor, prototypes, len(clusters))[1] < shift
        left = displaced or (cluster.anchor_variance > 0 and shift > usual)
        if left:
            cluster.generation += 1
            cluster.assigned_at = clock
            renewed[count] = index
            count += 1
        # While a cluster straddles two groups its anchor stays with the first.
        if left or cluster.anchor_variance == 0:
            copy(anchor, prototypes[index])
            cluster.anchor_variance = cluster.variance if cluster.weight >= _YOUNG else 0.0
        elif cluster.variance <= _COMPACT * cluster.anchor_variance:
            copy(anchor, prototypes[index])
            cluster.anchor_variance = min(cluster.variance, _SWELLING * cluster.anchor_variance)
    return count
