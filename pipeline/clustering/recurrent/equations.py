"""Recurrent clustering (Young and Arel): clusters of each sample joined to the previous belief.

Equations 1, 2 and 4 of the paper are read as moving averages; `docs/papers.md` says why. Arrays
have the cluster as their last axis, so that the loops over clusters become vector instructions.
"""

from typing import NamedTuple

import numpy as np

from pipeline.features.moments import observe, track
from pipeline.native.jit import loop, routine
from pipeline.native.vectors import copy
from pipeline.records import Assignments, Flags, Floats, Ints
from pipeline.state.table import Routes

RETENTION = 0.99  # α, β and γ
FIRST_VARIANCE = 1e-3
LEAST_VARIANCE = 1e-6
_LEAST_DEVIATION = 1e-12
# After this many equal samples in a row a sensor is taken to be stuck, and learning waits for it.
_STUCK_RUN = 100
_AXES_AT_ONCE = 4  # their sums stay in registers

# Rows of `RecurrentModels.traits`, and fields of `RecurrentModels.progress`.
STARVATION, WINS, SQUARED_RADIUS = range(3)
STEPS, RUN = range(2)


class RecurrentModels(NamedTuple):
    """The first axis is the model. An observation is a sample, then a belief."""

    means: Floats  # μ: (models, observation, clusters)
    precisions: Floats  # 1/σ², of the same shape
    traits: Floats  # (models, 3, clusters)
    moments: Floats  # (models, MOMENTS, features): see features/moments.py
    progress: Ints  # (models, 2)
    generations: Ints  # (models, clusters); only an upgrade raises one


class Constants(NamedTuple):
    keyed: bool
    learns: bool
    learn_steps: int
    leak: float
    scaled: bool
    waits_while_stuck: bool


@routine
def _compare(
    observation: Floats, means: Floats, precisions: Floats, squares: Floats, deviations: Floats
) -> None:
    """To each cluster: the squared distance, and n of equation 5."""

    def add(first: int, count: int) -> None:
        for cluster in range(len(squares)):
            square, deviation = squares[cluster], deviations[cluster]
            for further in range(count):
                axis = np.uint64(first + further)  # unsigned, so it is not checked for wrapping
                error = observation[axis] - means[axis, cluster]
                square += error * error
                deviation += error * error * precisions[axis, cluster]
            squares[cluster], deviations[cluster] = square, deviation

    for cluster in range(len(squares)):
        squares[cluster] = deviations[cluster] = 0.0
    odd = len(observation) % _AXES_AT_ONCE
    for first in range(odd):
        add(first, 1)
    for first in range(odd, len(observation), _AXES_AT_ONCE):
        add(first, _AXES_AT_ONCE)


@routine
def _believe(deviations: Floats, leak: float, belief: Floats) -> None:
    """Equation 6, keeping a share `leak` of the previous belief. Overwrites `deviations`."""
    for cluster in range(len(belief)):
        deviations[cluster] = 1.0 / max(deviations[cluster], _LEAST_DEVIATION)
    total = 0.0
    for cluster in range(len(belief)):
        total += deviations[cluster]
    share = (1.0 - leak) / total
    for cluster in range(len(belief)):
        belief[cluster] = leak * belief[cluster] + share * deviations[cluster]


@routine
def _winner(squares: Floats, starvation: Floats, learning: bool) -> int:
    """Equation 3. Starvation is there to share out learning, so afterwards the nearest wins."""
    winner, least = 0, np.inf
    for cluster in range(len(squares)):
        cost = starvation[cluster] * np.sqrt(squares[cluster]) if learning else squares[cluster]
        if cost < least:
            winner, least = cluster, cost
    return winner


@routine
def _update(
    observation: Floats, means: Floats, precisions: Floats, traits: Floats, winner: int
) -> float:
    """Equations 1, 2 and 4. Returns the winner's new n."""
    square = deviation = 0.0
    for axis in range(len(observation)):
        error = observation[axis] - means[axis, winner]
        square += error * error
        means[axis, winner] += (1 - RETENTION) * error
        variance = RETENTION / precisions[axis, winner] + (1 - RETENTION) * error * error
        precisions[axis, winner] = 1.0 / max(variance, LEAST_VARIANCE)
        deviation += (observation[axis] - means[axis, winner]) ** 2 * precisions[axis, winner]
    for cluster in range(traits.shape[1]):
        traits[STARVATION, cluster] *= RETENTION
    traits[STARVATION, winner] += 1 - RETENTION

    traits[WINS, winner] += 1
    rate = max(1 / traits[WINS, winner], 1 - RETENTION)
    traits[SQUARED_RADIUS, winner] += rate * (square - traits[SQUARED_RADIUS, winner])
    return deviation


@routine
def _copy_plane(source: Floats, target: Floats) -> None:
    for row in range(source.shape[0]):
        copy(target[row], source[row])


@loop
def run(
    samples: Floats,
    routes: Routes,
    beliefs: Floats,
    models: RecurrentModels,
    templates: RecurrentModels,
    constants: Constants,
    scratch: Floats,
    results: Assignments,
    settled: Flags,
    observations: Floats,
) -> None:
    """Step through the samples, noting where learning had `settled`, and the last `observations`.

    A row's belief is at its slot, and so is its model if keyed. A new one copies its template.
    """
    (rows, width), (slots, origins, _), keyed = samples.shape, routes, constants.keyed
    observation, squares, deviations = scratch[0], scratch[1, width:], scratch[2, width:]
    for row in range(rows):
        belief = beliefs[slots[row]]
        model = slots[row] if keyed else 0
        means, precisions = models.means[model], models.precisions[model]
        traits, moments = models.traits[model], models.moments[model]
        progress = models.progress[model]
        if origins[row] >= 0:
            for cluster in range(len(belief)):
                belief[cluster] = 1 / len(belief)
            if keyed:
                template = origins[row]
                _copy_plane(templates.means[template], means)
                _copy_plane(templates.precisions[template], precisions)
                _copy_plane(templates.traits[template], traits)
                _copy_plane(templates.moments[template], moments)
                copy(progress, templates.progress[template])
                copy(models.generations[model], templates.generations[template])

        settled[row] = progress[STEPS] >= constants.learn_steps
        learning = constants.learns and not settled[row]
        if learning:
            may_learn = progress[RUN] < _STUCK_RUN or not constants.waits_while_stuck
            varied = track(samples[row], moments, may_learn)
            progress[RUN] = 0 if varied else progress[RUN] + 1
            learning = may_learn or varied
        observe(samples[row], moments, constants.scaled, observation)
        copy(observation[width:], belief)

        _compare(observation, means, precisions, squares, deviations)
        winner = _winner(squares, traits[STARVATION], learning)
        results.clusters[row], results.generations[row] = winner, models.generations[model, winner]
        results.squared_distances[row] = squares[winner]
        variance = max(traits[SQUARED_RADIUS, winner], LEAST_VARIANCE * len(observation))
        results.variances[row] = variance if traits[WINS, winner] > 1 else 0.0
        if learning:
            deviations[winner] = _update(observation, means, precisions, traits, winner)
            progress[STEPS] += 1
        _believe(deviations, constants.leak, belief)

        if len(results.beliefs):
            copy(results.beliefs[row], belief)
        kept = row - rows + len(observations)
        if kept >= 0:
            copy(observations[kept], observation)


@loop
def measure(
    observations: Floats, slots: Ints, models: RecurrentModels, scratch: Floats, out: Assignments
) -> None:
    """Each observation's squared distance to the nearest cluster of its model, and its belief."""
    for row in range(len(observations)):
        means, precisions = models.means[slots[row]], models.precisions[slots[row]]
        _compare(observations[row], means, precisions, scratch[0], scratch[1])
        out.squared_distances[row] = scratch[0, _winner(scratch[0], scratch[0], learning=False)]
        out.beliefs[row] = 0.0
        _believe(scratch[1], 0.0, out.beliefs[row])
