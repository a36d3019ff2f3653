"""Sustained RGCL: every prototype also decays a little at each step, which keeps it exploring."""

from pipeline.clustering.rules.rgcl import reinforcement
from pipeline.clustering.rules.step import Step
from pipeline.native.jit import inline
from pipeline.records import Floats

DECAY = 0.0001  # η


@inline
def update(prototypes: Floats, winner: int, sample: Floats, step: Step) -> None:
    rate, decay = step.rate * reinforcement(step), DECAY * step.damping
    for cluster in range(len(prototypes)):
        w, pull = prototypes[cluster], rate if cluster == winner else 0.0
        for i in range(len(sample)):
            w[i] += pull * (sample[i] - w[i]) - decay * (w[i] - step.centre[i])  # (6)
