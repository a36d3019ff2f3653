"""Reinforcement-guided competitive learning: a random reward sets the size of the winner's step."""

import math

from pipeline.clustering.rules.step import Step
from pipeline.native.jit import inline
from pipeline.native.vectors import move
from pipeline.records import Floats


@inline
def reinforcement(step: Step) -> float:
    """r·(y - p), where the winner is active (y = 1) with probability p, and rewarded if so."""
    odds = math.exp(-step.distance / step.scale) if step.distance > 0 else 1.0
    p = 2 * odds / (1 + odds)  # (3)
    return 1 - p if step.chance < p else p  # (4)


@inline
def update(prototypes: Floats, winner: int, sample: Floats, step: Step) -> None:
    move(prototypes[winner], sample, step.rate * reinforcement(step))  # (5)
