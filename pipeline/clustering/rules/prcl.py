"""Pursuit reinforcement competitive learning: the prototype most often nearest wins."""

from pipeline.clustering.rules.vq import update  # (10) is VQ's step
from pipeline.native.jit import inline
from pipeline.records import Floats

__all__ = ["choose", "update"]

REWARD_RATE = 0.1  # β


@inline
def choose(rewards: Floats, nearest: int) -> int:
    """`rewards` are this sample's own, or its key's. `nearest` is from (7)."""
    for cluster in range(len(rewards)):  # (8)
        rewards[cluster] *= 1 - REWARD_RATE
    rewards[nearest] += REWARD_RATE
    winner = nearest
    for cluster in range(len(rewards)):  # (9)
        if rewards[cluster] > rewards[winner]:
            winner = cluster
    return winner
