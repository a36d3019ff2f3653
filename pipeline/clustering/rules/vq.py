"""Vector quantisation: the nearest prototype (1) moves towards the sample."""

from pipeline.clustering.rules.step import Step
from pipeline.native.jit import inline
from pipeline.native.vectors import move
from pipeline.records import Floats


@inline
def update(prototypes: Floats, winner: int, sample: Floats, step: Step) -> None:
    move(prototypes[winner], sample, step.rate)  # (2)
