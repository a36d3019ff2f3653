"""What happens for each sample: it is assigned, a rule moves the winner, the sketch takes it in."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import NamedTuple

import numpy as np

from pipeline.clustering.competitive.assignment import find_nearest, record
from pipeline.clustering.competitive.model import Model, carve
from pipeline.clustering.rules.step import PAPER_RATE, Step
from pipeline.clustering.sketch.cells import REMOTE, absorb
from pipeline.clustering.sketch.drift import close_window
from pipeline.features.scaler import prepare, track_mean
from pipeline.native.jit import inline, loop, routine
from pipeline.native.vectors import copy, separation, uniform
from pipeline.records import Assignments, Flags, Floats, Ints, Struct, Structs
from pipeline.state.table import Routes

_MISFIT, _STRAY = 3.0**2, 6.0**2  # in variances
_FEWEST_BETWEEN_REVIEWS = 8
# What the model of the last row needs before the loop can go on.
SHRINK, REVIEW = 1, 2


class Rewards(NamedTuple):
    """For a rule that chooses its winner."""

    slots: Ints  # of each row
    fresh: Flags
    values: Floats  # of each slot, for each cluster
    touched: Ints  # the clock just after a slot was last used


@routine
def _seed_if_new(model: Model, point: Floats, clock: int) -> None:
    cluster = model.head.seeded
    for other in range(cluster):
        if separation(point, model.prototypes[other]) == 0:
            return
    model.head.seeded += 1
    model.clusters[cluster].assigned_at = clock
    copy(model.prototypes[cluster], point)
    copy(model.anchors[cluster], point)


@inline
def _clear_outdated(rewards: Rewards, row: int, clusters: Structs, clock: int) -> None:
    """A reward does not follow an id to another group."""
    slot = rewards.slots[row]
    for cluster in range(len(clusters)):
        if rewards.fresh[row] or clusters[cluster].assigned_at >= rewards.touched[slot]:
            rewards.values[slot, cluster] = 0.0
    rewards.touched[slot] = clock + 1


@inline
def _next_step(
    model: Model, config: Struct, schedule: Floats, origin: Floats, winner: int, distance: float
) -> Step:
    head, spread = model.head, model.sketch.head.spread
    if config.automatic:
        rate = 0.0 if model.sketch.drift.holding else 1 / model.clusters[winner].weight
        # As weak beside the rate as the paper's, and never so strong as to pull a prototype out
        # of its group, however far that lies from the centre.
        damping = rate / PAPER_RATE / config.clusters * min(head.radius / spread, 1.0)
    else:
        stage = 0
        while head.steps > schedule[stage, 0]:
            stage += 1
        rate, damping = schedule[stage, 1], 1.0
    chance = uniform(head.stream, head.steps)
    if not config.adapts:
        return Step(rate, distance, chance, 1.0, origin, damping)
    if spread > 0:
        return Step(rate, distance, chance, spread, model.sketch.centre, damping)
    return Step(rate, distance, chance, distance, origin, 0.0)


@inline
def _account(model: Model, least: float, misfit: bool, remote: bool) -> None:
    """Count a sample against the budgets that call for the next review."""
    head, drift = model.head, model.sketch.drift
    head.steps += 1
    drift.window_samples += 1
    head.misfits += misfit
    if remote:
        model.sketch.head.remote_budget -= 1
    else:
        head.error_budget -= 2 * least if drift.changed else max(least - head.usual, 0.0)


@inline
def _needs(model: Model, config: Struct) -> int:
    head, sketch = model.head, model.sketch
    needs = SHRINK if sketch.head.used == config.cells else 0
    if config.replica:
        return needs
    if sketch.drift.window_samples >= config.window and config.repairs:
        close_window(sketch, head.steps, config.forgets, config.expects_drift)
    waited = head.steps - head.reviewed
    spent = head.error_budget < 0 or sketch.head.remote_budget < 0 or 4 * waited >= config.half_life
    rested = waited >= _FEWEST_BETWEEN_REVIEWS and waited >= head.seeded
    return needs | REVIEW if sketch.drift.trial or (spent and rested) else needs


@cache
def learning_loop(algorithm: str) -> Callable[..., tuple[int, int]]:
    """The loop, compiled around the rule of this name."""
    rule = import_module(f"pipeline.clustering.rules.{algorithm}")
    update, choose = rule.update, getattr(rule, "choose", None)

    def learn(
        samples: Floats,
        row: int,
        clock: int,
        configs: Structs,
        schedule: Floats,
        models: Ints,
        starts: Ints,
        routes: Routes,
        rewards: Rewards | None,
        results: Assignments,
        scratch: Floats,
    ) -> tuple[int, int]:
        """Learn from `row` on, until a model needs upkeep. Returns the next row, and which upkeep.

        `clock` counts the samples before this batch. A replica assigns by the shared model, which
        is the first of `starts`, so that all partitions agree; the rule moves its own copy.
        """
        config: Struct = configs[0]
        keyed, point, origin = len(routes.slots) > 0, scratch[0], scratch[1]
        while row < len(samples):
            slot = routes.slots[row] if keyed else 0
            model = carve(models[slot], config)
            head, sketch = model.head, model.sketch
            if keyed and routes.origins[row] >= 0:
                copy(models[slot], starts[routes.origins[row]])
                head.stream = config.seed ^ routes.hashes[row]
                for index in range(config.clusters):
                    model.clusters[index].assigned_at = clock + row
            served = carve(starts[0] if config.replica else models[slot], config)
            end = row + 1 if keyed else len(samples)
            while row < end:
                prepare(samples[row], served.scaler, config.scale, point)
                if head.seeded < config.clusters and not config.replica:
                    _seed_if_new(model, point, clock + row)
                closest, least = find_nearest(point, served, results.beliefs, row)
                winner, squared = closest, least
                if rewards is not None:
                    _clear_outdated(rewards, row, model.clusters, clock + row)
                    winner = choose(rewards.values[rewards.slots[row]], closest)  # type: ignore[misc]
                    if winner != closest:
                        squared = separation(point, served.prototypes[winner])
                record(results, row, served, winner, squared)

                remote, usual = least > sketch.head.reach, served.clusters[winner].variance
                _account(model, least, squared > _MISFIT * usual, remote)
                if not remote:
                    track_mean(samples[row], model.scaler, config.half_life)
                # On a settled stream, what lies far from every group is for the review to place.
                stray = sketch.drift.patient and config.automatic and squared > _STRAY * usual
                if not (config.guards and (remote or stray)):
                    cluster = model.clusters[winner]
                    cluster.hits += 1
                    cluster.weight += 1
                    cluster.variance += (squared - cluster.variance) / cluster.weight
                    step = _next_step(model, config, schedule, origin, winner, np.sqrt(squared))
                    update(model.prototypes[: head.seeded], winner, point, step)
                absorb(sketch, point, REMOTE if remote else closest)
                row += 1
                needs = _needs(model, config)
                if needs:
                    return row, needs
        return row, 0

    learn.__qualname__ = f"learn_by_{algorithm}"  # compiled code is linked by name
    return loop(learn)
